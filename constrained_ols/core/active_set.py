"""Least squares under inequalities, solved exactly on the small factor.

Least-distance programming guesses which rows bind. The guess is solved as equalities and checked
against the optimality conditions; where it fails, Goldfarb and Idnani's dual steps mend it. Every
answer is thus the solution of an equality problem, with no solver tolerance in it.

Rows here are ``matrix @ beta >= rhs``, or ``=`` where ``equal`` says so.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice

import numpy as np

from ..errors import IdentificationError
from .linalg import Array, column_norms, row_squares
from .reduction import ConflictError, combination, eliminate
from .solve import Solution, multipliers, solve

SLACK_ROUNDING = 1e-14
MOST_SUBSETS, MOST_SOLVES = 50_000, 500


@dataclass(frozen=True)
class Face:
    """The solution with ``rows`` held as equalities.

    ``pressure`` is, for every row, how hard the data push against it; at the optimum no
    inequality has a negative one. ``pulling`` marks those negative beyond rounding.
    """

    rows: list[int]
    solution: Solution
    pressure: Array
    pulling: Array


class _Problem:
    def __init__(self, table: Array, matrix: Array, rhs: Array, equal: Array) -> None:
        self.table, self.matrix, self.rhs, self.equal = table, matrix, rhs, equal
        self.norms = column_norms(table)
        self.start = self.face(np.flatnonzero(equal).tolist())
        self.whitened = matrix @ self.start.solution.loading
        self.lengths = np.sqrt(row_squares(self.whitened))

    def face(self, rows: list[int]) -> Face:
        try:
            reduction = eliminate(self.matrix[rows], self.rhs[rows])
        except ConflictError as conflict:
            raise ConflictError([rows[row] for row in conflict.rows]) from None
        solution = solve(self.table, reduction.balanced(self.norms[1:-1]), self.norms)
        values, errors = multipliers(self.table, self.matrix[rows], reduction.independent, solution)
        pressure, pulling = np.zeros(len(self.rhs)), np.zeros(len(self.rhs), dtype=bool)
        pressure[rows], pulling[rows] = -values, values > errors
        return Face([rows[row] for row in reduction.independent], solution, pressure, pulling & ~self.equal)

    def slack(self, face: Face) -> tuple[Array, Array]:
        """How far each row is from binding, and the rounding error in that."""
        params = face.solution.params
        size = np.abs(self.matrix) @ np.abs(params) + np.abs(self.rhs)
        return self.matrix @ params - self.rhs, SLACK_ROUNDING * size

    def guess(self) -> Face:
        """A face on which no inequality pulls, usually the optimal one."""
        from scipy.optimize import nnls

        slack, _ = self.slack(self.start)
        usable = np.flatnonzero(~self.equal & (self.lengths > 0))
        shortfall = -slack[usable] / self.lengths[usable]
        face = self.start
        if len(usable) and shortfall.max() > 0:
            normals = self.whitened[usable] / self.lengths[usable, None]
            stacked = np.vstack([normals.T, shortfall / shortfall.max()])
            with suppress(RuntimeError):  # A poor guess only costs dual steps.
                weights, _ = nnls(stacked, np.eye(len(stacked))[-1], maxiter=10 * len(usable) + 100)
                face = self.consistent(face.rows + usable[weights > 0].tolist())
        while face.pulling.any():
            face = self.face([row for row in face.rows if not face.pulling[row]])
        return face

    def consistent(self, rows: list[int]) -> Face:
        """The face of these rows, less any inequality that can't bind along with the others."""
        while True:
            try:
                return self.face(rows)
            except ConflictError as conflict:
                rows.remove(next(row for row in reversed(conflict.rows) if not self.equal[row]))

    def admit(self, face: Face, new: int) -> Face | None:
        """Make row ``new`` bind, releasing each row whose pressure falls to zero on the way.

        Returns None if the row already holds, but for rounding.
        """
        rows, pressure = list(face.rows), np.maximum(face.pressure, 0.0)
        while True:
            try:
                trial = self.face([*rows, new])
            except ConflictError:
                pivots = eliminate(self.matrix[rows], self.rhs[rows]).pivots
                change = np.zeros(len(self.rhs))
                change[rows] = -combination(self.matrix[rows][:, pivots], self.matrix[new, pivots])
                falling = np.flatnonzero((change < 0) & ~self.equal)
                if not len(falling):
                    raise
            else:
                if new not in trial.rows:
                    return None
                change = trial.pressure - pressure
                falling = np.array([row for row in rows if trial.pulling[row]])
                if not len(falling):
                    return trial
            reach = pressure[falling] / -change[falling]
            pressure = np.maximum(pressure + reach.min() * change, 0.0)
            rows.remove(falling[reach.argmin()])

    def optimum(self) -> tuple[Face, Array]:
        """The optimal face, and which inequalities bind on it."""
        face, excused = self.guess(), self.equal.copy()
        for _ in range(100 + 20 * len(self.rhs)):
            slack, rounding = self.slack(face)
            broken = (slack < -rounding) & ~excused
            broken[face.rows] = False
            if not broken.any():
                return self.settled(face, (slack <= rounding) & ~self.equal)
            candidates = np.flatnonzero(broken)
            worst = int(candidates[(slack[broken] / np.maximum(self.lengths[broken], 1e-150)).argmin()])
            admitted = self.admit(face, worst)
            if admitted is None:
                excused[worst] = True
            else:
                face, excused = admitted, self.equal.copy()
        raise IdentificationError(
            "The inequalities are too nearly dependent to tell which of them bind. "
            "Remove those that almost repeat others, or rescale the columns."
        )

    def settled(self, face: Face, binding: Array) -> tuple[Face, Array]:
        """Also hold the rows that are within the solution's own rounding error of binding."""
        binding[face.rows] = ~self.equal[face.rows]
        slack, rounding = self.slack(face)
        wobble = face.solution.noise * np.sqrt(row_squares(self.matrix @ face.solution.loading))
        touching = (slack <= rounding + wobble) & ~self.equal
        extra = [row for row in np.flatnonzero(touching).tolist() if row not in face.rows]
        if extra:
            with suppress(ConflictError):
                tighter = self.face(face.rows + extra)
                slack, rounding = self.slack(tighter)
                if (slack >= -rounding)[~self.equal].all():
                    return replace(tighter, pressure=face.pressure), binding | touching
        return face, binding


def solve_inequalities(table: Array, matrix: Array, rhs: Array, equal: Array) -> tuple[Face, Array]:
    """Minimise the factor's sum of squares. Returns the optimal face and the binding inequalities."""
    return _Problem(table, matrix, rhs, equal).optimum()


def on_bounds(params: Array, matrix: Array, rhs: Array) -> Array:
    """``params`` with each coefficient that one of these binding rows pins set exactly to its bound."""
    single = np.count_nonzero(matrix, axis=1) == 1
    rows, columns = matrix[single].nonzero()
    exact = params.copy()
    exact[columns] = rhs[single][rows] / matrix[single][rows, columns] + 0.0
    return exact


def check_feasible(matrix: Array, rhs: Array, equal: Array) -> None:
    """Raise ``ConflictError`` unless some coefficients satisfy every row. No data is involved."""
    if np.where(equal, rhs == 0, rhs <= 0).all():  # Zero satisfies most bounds and orderings.
        return
    size = np.abs(matrix)
    unit = (size / np.maximum(size.max(axis=1, keepdims=True), 1e-300)).max(axis=0)
    solve_inequalities(np.diag([0.0, *np.where(unit > 0, unit, 1.0), 0.0]), matrix, rhs, equal)


def smallest_conflict(matrix: Array, rhs: Array, equal: Array, known: list[int]) -> list[int]:
    """The fewest rows that cannot all hold, given some ``known`` ones of which none can be spared.

    The search is exponential, so on large systems it stops early and returns ``known``.
    """
    rising, falling = (
        (matrix > 0) | (matrix != 0) & equal[:, None],
        (matrix < 0) | (matrix != 0) & equal[:, None],
    )
    subsets = chain.from_iterable(combinations(range(len(rhs)), size) for size in range(1, len(known)))
    solves = 0
    for subset in map(list, islice(subsets, MOST_SUBSETS)):
        used = rising[subset].any(axis=0)
        # Rows can only conflict if each coefficient in them is pushed both ways, by different rows.
        if (used != falling[subset].any(axis=0)).any() or (
            np.count_nonzero(matrix[subset], axis=0) == 1
        ).any():
            continue
        solves += 1
        if solves > MOST_SOLVES:
            break
        try:
            check_feasible(
                np.column_stack([matrix[subset][:, used], np.zeros(len(subset))]), rhs[subset], equal[subset]
            )
        except ConflictError:
            return subset
    return known
