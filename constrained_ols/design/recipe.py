"""A formula with all that it learned, able to build the design of any table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..core.linalg import Array
from ..errors import DataError
from .builtins import Categories
from .evaluate import Scope
from .expression import compile_factor
from .layout import Layout, LazyMatrix
from .table import Table
from .values import Labels, Numbers, interpret

Factors = Mapping[str, Numbers | Labels]


def response(code: str, value: Any, table: Table) -> Numbers:
    """The left of the formula, as one numeric column."""
    found = None if isinstance(value, Categories) else interpret(code, value, table, as_labels=False)
    if not isinstance(found, Numbers) or found.values.shape[1] != 1:
        raise DataError(f"The response {code!r} must be one numeric column. Fit each response on its own.")
    return found


def any_gaps(factors: Iterable[Numbers | Labels]) -> Array | None:
    """The rows in which some factor lacks a value, or None."""
    found = [gaps for factor in factors if (gaps := factor.gaps()) is not None]
    return reduce(np.logical_or, found) if found else None


@dataclass(frozen=True)
class Recipe:
    """How to turn a table into X."""

    text: str
    scope: Scope
    layout: Layout

    @property
    def codes(self) -> list[str]:
        """The factors on the right of the formula."""
        return [*self.layout.widths, *self.layout.levels]

    @property
    def variables(self) -> list[str]:
        """The columns that the right of the formula uses."""
        return self.scope.variables(self.codes)

    def variables_in(self, exog: Array | LazyMatrix) -> dict[str, Any]:
        """The variables that are columns of X as they stand, and so need no copy of their own."""
        found = {}
        for code, width in self.layout.widths.items():
            expression, column = compile_factor(code), self.layout.vocabulary.terms.get(code)
            if column and width == 1 and expression.bytecode is None:
                values = exog.values[code][:, 0] if isinstance(exog, LazyMatrix) else exog[:, column[0]]
                found[expression.variables[0]] = values
        return found

    def matrix(self, factors: Factors, kept: Any, rows: int) -> LazyMatrix:
        """X for the ``kept`` rows of evaluated factors. It shares their memory."""
        values = {}
        for code in self.codes:
            factor = factors[code]
            if isinstance(factor, Labels):
                values[code] = factor.take(kept, self.layout.levels[code])
                continue
            values[code] = factor.take(kept)
            if factor.values.shape[1] != self.layout.widths[code]:
                raise DataError(
                    f"{code!r} had {self.layout.widths[code]} columns in the fit, and must here too."
                )
        return LazyMatrix(self.layout, values, (rows, len(self.layout.vocabulary.names)))

    def factors(self, table: Table) -> dict[str, Numbers | Labels]:
        """Evaluate the right of the formula on a table, with what was learned before."""
        columns = {name: table[name] for name in self.variables}
        return {
            code: interpret(
                code, self.scope.evaluate(code, columns, table), table, code in self.layout.levels
            )
            for code in self.codes
        }

    def build(self, table: Table) -> Array:
        """X for every row of a table. Rows that lack a value are NaN."""
        if not len(table):
            return np.empty((0, len(self.layout.vocabulary.names)))
        factors = self.factors(table)
        gaps = any_gaps(factors.values())
        if gaps is None:
            return self.matrix(factors, slice(None), len(table))[:]
        matrix = np.full((len(table), len(self.layout.vocabulary.names)), np.nan)
        if not gaps.all():
            matrix[~gaps] = self.matrix(factors, ~gaps, int((~gaps).sum()))[:]
        return matrix
