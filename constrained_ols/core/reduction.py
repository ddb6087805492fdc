"""The reduction transform: solve each independent equality for one coefficient.

Rank, conflict and "fixed" are decided from the constraints alone. An entry counts as zero when it
is tiny beside the terms that cancelled to make it, a test that no change of units can alter.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .linalg import EPSILON, Array

CANCELLED = 1e-12
ROUNDING = 8 * EPSILON  # Right-hand sides decide no rank, so they lose only what is plainly rounding.
IMBALANCE = 64.0


class ConflictError(Exception):
    """Some rows, numbered in ``rows``, cannot all hold."""

    def __init__(self, rows: Sequence[int]) -> None:
        self.rows = sorted(int(row) for row in rows)


@dataclass(frozen=True)
class Reduction:
    """Equalities in solved form, ``matrix @ beta = rhs`` with the identity in the ``pivots`` columns.

    Their solutions are ``beta = offset + basis @ beta[free]``. ``independent`` numbers the original
    rows that were kept: each one that does not follow from those before it.
    """

    matrix: Array
    rhs: Array
    pivots: Array
    independent: Array
    free: Array
    offset: Array
    basis: Array

    @classmethod
    def from_solved(cls, work: Array, pivots: Sequence[int] | Array, independent: Array) -> Reduction:
        """Build from ``[matrix | rhs]``."""
        matrix, rhs, columns = work[:, :-1], work[:, -1], np.asarray(pivots, dtype=np.intp)
        is_free = np.ones(matrix.shape[1], dtype=bool)
        is_free[columns] = False
        free = is_free.nonzero()[0]
        offset, basis = np.zeros(len(is_free)), np.zeros((len(is_free), len(free)))
        offset[columns] = rhs + 0.0
        basis[free, np.arange(len(free))] = 1.0
        basis[columns] = 0.0 - matrix[:, free]
        return cls(matrix, rhs, columns, independent, free, offset, basis)

    @property
    def rank(self) -> int:
        """The number of independent equalities."""
        return len(self.pivots)

    @cached_property
    def transform(self) -> Array:
        """The matrix that takes ``[1 | X | y]`` to ``[X @ basis | y - X @ offset]``."""
        matrix = np.zeros((len(self.offset) + 2, len(self.free) + 1))
        matrix[1:-1, :-1], matrix[1:-1, -1], matrix[-1, -1] = self.basis, -self.offset, 1.0
        return matrix

    @cached_property
    def fixed(self) -> Array:
        """Which coefficients the equalities pin to one value."""
        return ~np.any(self.basis, axis=1)

    def substitute(self, matrix: Array, rhs: Array) -> tuple[Array, Array]:
        """Rewrite other rows in terms of the free coefficients."""
        size = np.abs(matrix)
        return (
            without_noise(matrix @ self.basis, size @ np.abs(self.basis)),
            without_noise(rhs - matrix @ self.offset, np.abs(rhs) + size @ np.abs(self.offset)),
        )

    def balanced(self, norms: Array) -> Reduction:
        """The same equalities, solved so that no long column of X swamps a short one it is added to."""
        if not self.rank:
            return self
        norms = np.maximum(norms, 1e-150)
        work, pivots = None, self.pivots.copy()
        while True:
            matrix = self.matrix if work is None else work[:, :-1]
            excess = np.abs(matrix) * (norms[pivots, None] / norms)
            row, column = divmod(int(excess.argmax()), len(norms))
            if not excess[row, column] > IMBALANCE:
                return self if work is None else self.from_solved(work, pivots, self.independent)
            work = np.column_stack([self.matrix, self.rhs]) if work is None else work
            _pivot(work, np.abs(work), row, column)
            pivots[row] = column

    def solved_for(self, columns: Sequence[int]) -> Reduction | None:
        """The same equalities solved for ``columns``, or None if they can't be."""
        work, pivots = np.column_stack([self.matrix, self.rhs]), self.pivots.copy()
        for column in columns:
            if column not in pivots:
                strength = np.abs(work[:, column]) * ~np.isin(pivots, columns)
                if not strength.any():
                    return None
                _pivot(work, np.abs(work), int(strength.argmax()), column)
                pivots[strength.argmax()] = column
        return self.from_solved(work, pivots, self.independent)


def without_noise(values: Array, size: Array, tolerance: float = CANCELLED) -> Array:
    """Zero the values that are negligible beside the ``size`` of the terms summed to get them."""
    return np.where(np.abs(values) <= tolerance * size, 0.0, values)


def eliminate(matrix: Array, rhs: Array, rounding: float = ROUNDING) -> Reduction:
    """Gauss-Jordan elimination of ``matrix @ beta = rhs``, row by row in written order.

    Raises ``ConflictError``, naming rows of which none can be spared, if there is no solution.
    """
    work = np.concatenate([matrix, rhs[:, None]], axis=1)
    pivots: list[int] = []
    kept: list[int] = []
    if len(work):
        size = np.abs(work)
        relative = size[:, :-1] / np.maximum(size[:, :-1].max(axis=1, keepdims=True, initial=0.0), 1e-300)
        unit = np.maximum(relative.max(axis=0), 1e-300)
    for row in range(len(work)):
        strength = np.abs(work[row, :-1]) / unit
        best = strength.max(initial=0.0)
        if best > 0:
            # Among equals take the first, so that the intercept goes whenever it is constrained.
            pivots.append(int((strength >= 0.99 * best).argmax()))
            kept.append(row)
            _pivot(work, size, row, pivots[-1], rounding)
        elif abs(work[row, -1]) > CANCELLED * size[row, -1]:
            weights = combination(matrix[kept][:, pivots], matrix[row, pivots])
            raise ConflictError([*np.array(kept)[weights != 0], row])
    independent = np.array(kept, dtype=np.intp)
    return Reduction.from_solved(work[independent], pivots, independent)


def combination(rows: Array, target: Array) -> Array:
    """The weights with ``weights @ rows = target``, exactly zero for the rows that play no part."""
    return eliminate(rows.T, target, rounding=CANCELLED).offset


def _pivot(work: Array, size: Array, row: int, column: int, rounding: float = ROUNDING) -> None:
    """Solve ``row`` for ``column`` and clear that column from the other rows, in place.

    ``size`` follows the largest term that has gone into each entry.
    """
    pivot = work[row, column]
    work[row] /= pivot
    size[row] /= abs(pivot)
    others = work[:, column].nonzero()[0]
    if len(others) == 1:
        return
    involved = size[row] != 0
    involved[-1] = True
    if 2 * len(others) * np.count_nonzero(involved) > work.size:
        _subtract(work, size, row, column, rounding)
        return
    cells = np.ix_(others, involved)
    part, part_size = work[cells], size[cells]
    _subtract(part, part_size, int(others.searchsorted(row)), np.count_nonzero(involved[:column]), rounding)
    work[cells], size[cells] = part, part_size


def _subtract(work: Array, size: Array, row: int, column: Any, rounding: float) -> None:
    multiplier, multiplier_size = work[:, column, None].copy(), size[:, column, None].copy()
    multiplier[row] = multiplier_size[row] = 0.0
    scratch = multiplier * work[row]
    work -= scratch
    np.maximum(size, np.multiply(np.abs(multiplier), size[row], out=scratch), out=size)
    np.maximum(size, np.multiply(multiplier_size, np.abs(work[row]), out=scratch), out=size)
    np.abs(work, out=scratch)
    scratch[:, -1] *= CANCELLED / rounding
    scratch *= 1 / CANCELLED
    noise = scratch <= size
    noise[row] = False
    np.putmask(work, noise, 0.0)
    noise[:, -1] = False
    np.putmask(size, noise, 0.0)
