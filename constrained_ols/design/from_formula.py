"""A sample from a formula and a table in memory."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..core.linalg import Array
from ..core.rows import BLOCK_CELLS, Rows
from ..errors import DataError, listing
from .evaluate import Scope
from .formula import Formula, parse_formula
from .layout import lay_out
from .recipe import Recipe, response
from .sample import Sample
from .selection import Dropped, require_rows, select_rows
from .table import Table
from .values import Labels, Numbers, Survey, interpret


class Evaluated:
    """A formula's factors on one table or partition, and the rows that have them all."""

    def __init__(
        self, formula: Formula, scope: Scope, columns: dict[str, Any], table: Table, learning: bool
    ) -> None:
        code = formula.response
        self.response = response(code, scope.evaluate(code, columns, table, learning), table)
        self.factors: dict[str, Numbers | Labels] = {
            code: interpret(code, scope.evaluate(code, columns, table, learning), table)
            for code in dict.fromkeys(code for term in formula.terms for code in term)
        }
        self.gaps = {name: factor.gaps() for name, factor in ((code, self.response), *self.factors.items())}
        self.used: Any = slice(None)
        self.weights: Array | None = None
        self.dropped = Dropped()

    def select(self, table: Table, kept: Any, weights: Any, missing: str) -> Evaluated:
        """Choose the rows. The factors were evaluated on the ``kept`` rows of ``table``."""
        self.used, self.weights, self.dropped = select_rows(table, kept, self.gaps, weights, missing)
        return self

    def __len__(self) -> int:
        return len(self.response.values) - sum(self.dropped)

    def surveys(self) -> dict[str, Survey]:
        """What each factor is in the chosen rows."""
        return {code: factor.survey(self.used) for code, factor in self.factors.items()}

    def rows(self, recipe: Recipe, lazily: bool = False) -> Rows:
        """The chosen rows as numbers, sharing no memory with the table."""
        endog, exog = (
            self.response.take(self.used)[:, 0].copy(),
            recipe.matrix(self.factors, self.used, len(self)),
        )
        if not lazily or exog.shape[0] * exog.shape[1] <= 2 * BLOCK_CELLS:
            return Rows(exog[:], endog, self.weights)
        return Rows(exog.detached(), endog, self.weights)


def recipe_for(text: str, formula: Formula, scope: Scope, surveys: dict[str, Survey]) -> Recipe:
    """Lay out the design."""
    layout = lay_out(formula.terms, surveys)
    if not layout.vocabulary.names:
        raise DataError(f"The formula {text!r} has no columns. Add a term, or keep the intercept.")
    return Recipe(text, scope, layout)


def sample_from_formula(
    text: str, data: Any, weights: Any, subset: Any, missing: str, caller: patsy.EvalEnvironment
) -> Sample:
    """Evaluate the formula once, on all rows of the subset, then drop the incomplete ones."""
    formula, table = parse_formula(text), Table.of(data)
    scope, columns = Scope.bind(formula.factors, table, caller)
    kept: Any = slice(None)
    part = table
    if subset is not None:
        kept = _subset_positions(table, subset)
        index = table.index[kept]
        columns = {name: _on_rows(column, kept, index) for name, column in columns.items()}
        part = Table(columns, index, table.labelled)
    require_rows(len(part), Dropped(), {})
    evaluated = Evaluated(formula, scope, columns, part, learning=True).select(table, kept, weights, missing)
    require_rows(len(evaluated), evaluated.dropped, evaluated.gaps)
    recipe = recipe_for(text, formula, scope, evaluated.surveys())
    rows, vocabulary, used = evaluated.rows(recipe, lazily=True), recipe.layout.vocabulary, evaluated.used
    variables = recipe.variables_in(rows.exog)
    for name in recipe.variables:
        if name not in variables:
            variables[name] = _on_rows(columns[name], used).copy()
    return Sample(
        rows,
        vocabulary,
        formula.response,
        table,
        used if subset is None else kept[used],
        pd.Index(vocabulary.names),
        evaluated.dropped,
        weighted=weights is not None,
        recipe=recipe,
        variables=variables,
        subset=None if subset is None else kept,
    )


def _on_rows(column: Any, which: Any, index: pd.Index | None = None) -> Any:
    if isinstance(column, np.ndarray):
        return column[which]
    return column.iloc[which] if index is None else column.iloc[which].set_axis(index)


def _subset_positions(table: Table, subset: Any) -> Array:
    """Rows chosen by a mask or by labels, as ``data.loc[subset]`` chooses them."""
    if isinstance(subset, str) or not (isinstance(subset, slice) or pd.api.types.is_list_like(subset)):
        raise DataError("subset must be a mask, such as data.year > 2000, or a list of index labels.")
    if (
        not isinstance(subset, slice)
        and pd.api.types.infer_dtype(np.asarray(subset), skipna=True) == "boolean"
    ):
        return np.flatnonzero(table.conform(subset, "subset").fillna(False).to_numpy(bool))
    try:
        return pd.Series(np.arange(len(table)), table.index).loc[subset].to_numpy()
    except KeyError as error:
        raise DataError(f"subset names rows that the data's index lacks: {listing(error.args)}.") from None
