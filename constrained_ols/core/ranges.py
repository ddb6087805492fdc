"""The smallest and largest value that the constraints allow each coefficient."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .linalg import Array
from .system import System


@lru_cache(maxsize=8)
def allowed_ranges(system: System) -> tuple[Array, Array]:
    """Lower and upper limits, infinite where there are none."""
    matrix, rhs, equal = system.oriented()
    used = np.count_nonzero(matrix, axis=1)
    coupling = used > 1
    # An equality is a pair of inequalities.
    both, limits = np.vstack([matrix, -matrix[equal]]), np.append(rhs, -rhs[equal])
    used = np.append(used, used[equal])
    lower, upper = np.full(matrix.shape[1], -np.inf), np.full(matrix.shape[1], np.inf)
    rows, columns = (both * (used == 1)[:, None]).nonzero()
    weights = both[rows, columns]
    np.maximum.at(lower, columns[weights > 0], (limits[rows] / weights)[weights > 0])
    np.minimum.at(upper, columns[weights < 0], (limits[rows] / weights)[weights < 0])
    _tighten(lower, upper, both[used > 1], limits[used > 1])
    if (matrix[coupling] != 0).sum(axis=0).max(initial=0) > 1:
        # A sweep back carries limits down a chain exactly, however far apart in size they are.
        _tighten(lower, upper, both[used > 1][::-1], limits[used > 1][::-1])
        _tighten(lower, upper, both[used > 1], limits[used > 1])
        _by_linear_programs(lower, upper, both[used > 0], limits[used > 0], matrix[coupling].any(axis=0))
    return np.minimum(lower, upper) + 0.0, upper + 0.0


def _tighten(lower: Array, upper: Array, matrix: Array, rhs: Array) -> None:
    """Apply what each row implies, given the limits so far. Exact if no two rows are linked."""
    for row, limit in zip(matrix, rhs, strict=True):
        columns = row.nonzero()[0]
        weights = row[columns]
        most = weights * np.where(weights > 0, upper[columns], lower[columns])
        before, after = np.append(0.0, most[:-1].cumsum()), np.append(most[:0:-1].cumsum()[::-1], 0.0)
        needed = limit - before - after
        size = abs(limit) + np.nan_to_num(np.abs(before) + np.abs(after), posinf=0.0)
        bound = np.where(np.abs(needed) <= 1e-15 * size, 0.0, needed) / weights
        lower[columns] = np.where(weights > 0, np.maximum(lower[columns], bound), lower[columns])
        upper[columns] = np.where(weights < 0, np.minimum(upper[columns], bound), upper[columns])


def _by_linear_programs(lower: Array, upper: Array, matrix: Array, rhs: Array, linked: Array) -> None:
    from scipy.optimize import linprog

    rows, columns = _geometric_scales(np.column_stack([matrix, rhs]))
    scaled, limits = matrix * rows[:, None] * columns[:-1], rhs * rows * columns[-1]
    for column in np.flatnonzero(linked):
        for sign, found in ((1.0, lower), (-1.0, upper)):
            cost = np.zeros(len(lower))
            cost[column] = sign
            answer = linprog(cost, A_ub=-scaled, b_ub=-limits, bounds=(None, None))
            if answer.success:  # Otherwise it is unbounded.
                value = answer.x[column] if abs(answer.x[column]) > 1e-12 else 0.0
                value *= columns[column] / columns[-1]
                if abs(value - found[column]) * columns[-1] / columns[column] < 1e-9:
                    continue  # The limit already known is the same, and exact.
                found[column] = sign * max(sign * found[column], sign * value)


def _geometric_scales(matrix: Array) -> tuple[Array, Array]:
    """Powers of two that bring the entries near 1, since the solver's tolerances are absolute."""
    present = matrix != 0
    logs = np.log2(np.abs(np.where(present, matrix, 1.0)))
    columns = np.zeros(matrix.shape[1])
    for _ in range(50):
        rows = -((logs + columns) * present).sum(axis=1) / np.maximum(present.sum(axis=1), 1)
        columns = -((logs + rows[:, None]) * present).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    return 2.0 ** rows.round(), 2.0 ** columns.round()
