"""The columns of a design. patsy chooses their order, names and contrasts; NumPy fills them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import patsy

from ..constraints.vocabulary import Vocabulary
from ..core.linalg import Array
from ..errors import DataError, shorten
from .formula import MOST_COLUMNS, Term
from .values import Survey


class Part(NamedTuple):
    """Adjacent columns: the products of some factors, each category coded by its contrast matrix."""

    factors: tuple[str, ...]
    contrasts: Mapping[str, Array]
    width: int


@dataclass(frozen=True)
class Layout:
    """A design's columns, and each factor's ``levels`` or numeric ``widths``."""

    vocabulary: Vocabulary
    parts: tuple[Part, ...]
    levels: Mapping[str, tuple[Any, ...]]
    widths: Mapping[str, int]

    def fill(self, values: Mapping[str, Array], rows: int) -> Array:
        """X, from the numbers or level codes of each factor."""
        matrix = np.zeros((len(self.vocabulary.names), rows))
        start = 0
        for part in self.parts:
            _fill_part(part, values, matrix[start : start + part.width])
            start += part.width
        return matrix.T


def _fill_part(part: Part, values: Mapping[str, Array], out: Array) -> None:
    """Write the part's columns into the rows of ``out``, which is zero."""
    if not part.factors:
        out[:] = 1.0
    elif not part.contrasts and len(part.factors) == 1:
        out[:] = values[part.factors[0]].T
    elif part.width and all(map(_is_dummy_coding, part.contrasts.values())) and _one_cell_a_row(part, values):
        _scatter(part, values, out)
    elif part.width:
        product = np.ones((1, 1))
        for code in part.factors:  # The first factor varies fastest.
            columns = part.contrasts[code].T[:, values[code]] if code in part.contrasts else values[code].T
            product = (columns[:, None] * product).reshape(len(columns) * len(product), -1)
        out[:] = product


def _is_dummy_coding(contrast: Array) -> bool:
    return np.count_nonzero(contrast, axis=1).max() <= 1


def _one_cell_a_row(part: Part, values: Mapping[str, Array]) -> bool:
    return all(code in part.contrasts or values[code].shape[1] == 1 for code in part.factors)


def _scatter(part: Part, values: Mapping[str, Array], out: Array) -> None:
    """Write only the one cell in each row that can differ from zero."""
    column: Any = 0
    cell: Any = 1.0
    stride = 1
    for code in part.factors:
        if code in part.contrasts:
            contrast = part.contrasts[code]
            column = column + (stride * (contrast != 0).argmax(axis=1))[values[code]]
            cell = cell * contrast.sum(axis=1)[values[code]]
            stride *= contrast.shape[1]
        else:
            cell = cell * values[code][:, 0]
    out.reshape(-1)[column * out.shape[1] + np.arange(out.shape[1])] = cell


class _Stub:
    """A factor, by patsy's factor protocol, that shows patsy its levels or width and no rows."""

    origin = None

    def __init__(self, code: str, value: Any) -> None:
        self.code, self.value = code, value

    def name(self) -> str:
        return self.code

    def memorize_passes_needed(self, state: Any, eval_env: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        return self.value


def lay_out(terms: tuple[Term, ...], surveys: Mapping[str, Survey]) -> Layout:
    """Decide the columns for these terms."""
    used = {code: surveys[code] for term in terms for code in term}
    levels = {code: survey.levels() for code, survey in used.items() if survey.counts is not None}
    widths = {code: survey.width for code, survey in used.items() if code not in levels}
    # Contrast matrices grow with the square of the levels, so count before patsy builds any.
    least = [math.prod(widths.get(code) or len(levels[code]) - 1 for code in term) for term in terms]
    _check_width(dict(zip(map(":".join, terms), least, strict=True)))
    stubs = {code: _Stub(code, np.empty((0, width))) for code, width in widths.items()}
    for code, known in levels.items():
        stubs[code] = _Stub(code, patsy.builtins.C((), used[code].contrast, known))
    termlist = [patsy.Term([stubs[code] for code in term]) for term in terms]
    try:
        (info,) = patsy.design_matrix_builders([termlist], lambda: [{}], patsy.EvalEnvironment([]))
    except (patsy.PatsyError, ValueError, AssertionError) as error:
        raise DataError(
            f"Can't code the formula's categories, with levels {shorten(str(levels))}: {error}"
        ) from None
    parts, contrast_coded = [], []
    for term, subterms in info.term_codings.items():
        for subterm in subterms:
            contrasts = {
                stub.code: np.asarray(coded.matrix, float)
                for stub, coded in subterm.contrast_matrices.items()
            }
            parts.append(Part(tuple(stub.code for stub in subterm.factors), contrasts, subterm.num_columns))
            for code, matrix in contrasts.items():
                if len(matrix) != len(levels[code]):
                    raise DataError(
                        f"The contrast of {code!r} needs a row for each of its {len(levels[code])} levels."
                    )
                if matrix.shape[1] < len(matrix):
                    contrast_coded.append(term.name())
    columns = {name: tuple(range(span.start, span.stop)) for name, span in info.term_name_slices.items()}
    _check_width({name: len(span) for name, span in columns.items()})
    vocabulary = Vocabulary(
        tuple(info.column_names), 0 if () in terms else None, columns, tuple(dict.fromkeys(contrast_coded))
    )
    return Layout(vocabulary, tuple(parts), levels, widths)


def _check_width(widths: Mapping[str, int]) -> None:
    if sum(widths.values()) > MOST_COLUMNS:
        widest = max(widths, key=widths.__getitem__)
        raise DataError(
            f"The design would have at least {sum(widths.values()):,} columns, {widths[widest]:,} of "
            "them from "
            f"{widest!r}; the limit is {MOST_COLUMNS:,}. Merge levels, or leave out ids and interactions."
        )
