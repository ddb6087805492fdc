"""Wald statistics. Every F-test in the library is one, whatever the covariance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .estimate import Estimate
from .linalg import Array, row_squares, solve_upper, transpose, triangular
from .reduction import Reduction, eliminate
from .solve import Solution
from .threads import cores_for


@dataclass(frozen=True)
class Departure:
    """How far an estimate is from a hypothesis, in the whitened basis.

    ``directions`` has orthonormal rows, one for each degree of freedom, and ``gap`` is the distance
    along each. ``gap @ gap`` is the rise in SSR from imposing the hypothesis, with no cancellation.
    """

    gap: Array
    directions: Array

    @property
    def df(self) -> int:
        """The number of restrictions tested."""
        return self.gap.shape[-1]

    @property
    def extra_ssr(self) -> Any:
        """The rise in the sum of squared residuals."""
        return np.add.reduce(self.gap * self.gap, axis=-1)


def testable(solution: Solution, matrix: Array, rhs: Array) -> Reduction:
    """The independent part of a hypothesis that the solution's own constraints leave open.

    It is in terms of the free coefficients. Raises ``ConflictError`` if they contradict it.
    """
    return _well_posed(solution, *solution.reduction.substitute(matrix, rhs))


def row_space(solution: Solution, matrix: Array) -> Reduction:
    """Independent rows on the free coefficients that span what ``matrix`` does."""
    zeros = np.zeros(len(matrix))
    return _well_posed(solution, solution.reduction.substitute(matrix, zeros)[0], zeros)


def _well_posed(solution: Solution, matrix: Array, rhs: Array) -> Reduction:
    """Solved for their least certain coefficients, rows stay far from parallel in any units."""
    spread = np.sqrt(row_squares(solution.loading[solution.reduction.free]))
    return eliminate(matrix, rhs).balanced(1 / spread)


def tested_part(free: Solution, restricted: Reduction) -> Reduction:
    """What a restricted fit imposes beyond the free one."""
    return testable(free, restricted.matrix, restricted.rhs) if free.reduction.rank else restricted


def departure(solution: Solution, hypothesis: Reduction) -> Departure:
    """Measure a solution, or a stack of them, against a hypothesis on its free coefficients."""
    free = solution.reduction.free
    with cores_for(len(free), len(free)):
        rows = hypothesis.matrix @ solution.loading[..., free, :]
        miss = solution.params[..., free] @ hypothesis.matrix.T - hypothesis.rhs
        if not hypothesis.rank:
            return Departure(miss, rows)
        right = np.concatenate([miss[..., None], rows], axis=-1)
        whitened = solve_upper(triangular(transpose(rows)), right, transposed=True)
    return Departure(whitened[..., 0], whitened[..., 1:])


def restricted_meat(estimate: Estimate, directions: Array) -> tuple[Array, Array] | str:
    """The eigenvalues and vectors of a robust meat along ``directions``, or why it is singular there."""
    assert estimate.meat is not None
    matrix, clusters = estimate.meat.matrix, estimate.meat.clusters
    if clusters and len(directions) >= min(clusters):
        return f"{min(clusters)} clusters are too few to test {len(directions)} restrictions at once"
    values, vectors = np.linalg.eigh(np.nan_to_num(directions @ matrix @ transpose(directions)))
    singular = values[..., :1] <= 10 * estimate.negligible[..., None]
    if singular.all():
        return "the robust covariance of what is tested is singular"
    return np.where(singular, np.nan, values), vectors


def wald(estimate: Estimate, measured: Departure) -> tuple[Any, str | None]:
    """The Wald statistic under the estimate's covariance, or NaN and the reason."""
    if estimate.reason:
        return np.nan, estimate.reason
    if estimate.solution.params.ndim == 1 and estimate.is_exact:
        if measured.extra_ssr <= 4 * estimate.solution.noise**2:
            return np.nan, "the model fits exactly, with or without the restrictions"
        return np.inf, None
    if estimate.meat is None:
        return measured.extra_ssr / estimate.scale, None
    found = restricted_meat(estimate, measured.directions)
    if isinstance(found, str):
        return np.nan, found
    return ((measured.gap[..., None, :] @ found[1])[..., 0, :] ** 2 / found[0]).sum(axis=-1), None


def two_sided_p(statistic: Any, df: Any, use_t: bool) -> Any:
    """The p-value of a t or z statistic."""
    tail = -np.abs(statistic)
    return 2 * (special.stdtr(df, tail) if use_t else special.ndtr(tail))


def critical_value(alpha: float, df: Any, use_t: bool) -> Any:
    """The t or z multiple that makes a two-sided interval of level ``1 - alpha``."""
    return -(special.stdtrit(df, alpha / 2) if use_t else special.ndtri(alpha / 2))
