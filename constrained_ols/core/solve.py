"""Least squares under equalities, from one factor or from a stack of factors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import qr

from .linalg import EPSILON, Array, column_norms, solve_upper, triangular
from .reduction import Reduction, without_noise

# Rounding leaves an exactly singular design above 1e14. NIST's Filip, which is sound, is near 1e10.
SINGULAR_CONDITION = 2e12


@dataclass(frozen=True)
class Solution:
    """A least-squares solution. Its arrays have a leading axis if the factors had one.

    Attributes
    ----------
    root
        The triangular factor of the reduced design.
    loading
        ``basis @ inv(root)``. The weighted columns of ``X @ loading`` are orthonormal ("whitened"),
        and the classical covariance is ``scale * loading @ loading.T``.
    condition
        The condition number of the reduced design with its columns scaled to unit length.
    size
        The length of the terms that cancel to leave the residuals; rounding error scales with it.
    precise
        Whether the solution was refined, and its residuals need extra precision too.
    """

    reduction: Reduction
    params: Array
    root: Array
    loading: Array
    ssr: Any
    condition: Any
    size: Any
    precise: bool = False

    @property
    def identified(self) -> Any:
        """Whether the reduced design has full rank."""
        return self.condition < SINGULAR_CONDITION

    @property
    def rank(self) -> int:
        """The number of free coefficients, p."""
        return len(self.reduction.free)

    @property
    def noise(self) -> Any:
        """The length of residuals that are nothing but rounding error."""
        return 4 * EPSILON * self.size


def solve(table: Array, reduction: Reduction, norms: Array | None = None) -> Solution:
    """Regress the last column of a factor's ``table`` on X, subject to the reduced equalities.

    ``norms`` are the column lengths of the table, for a caller that has them.
    """
    norms = column_norms(table) if norms is None else norms
    basis, rank = reduction.basis, len(reduction.free)
    upper = triangular(table @ reduction.transform if reduction.rank else table[..., 1:].copy())
    root = upper[..., :rank, :rank]
    right = np.zeros((*upper.shape[:-2], rank, rank + 1))  # The identity, then the response.
    right.reshape(*upper.shape[:-2], rank * (rank + 1))[..., :: rank + 2] = 1.0
    right[..., -1] = upper[..., :rank, -1]
    with np.errstate(all="ignore"):  # A singular design gives inf or NaN, and so is not identified.
        mapped = solved = solve_upper(root, right)
        params, lengths = solved[..., -1], norms[..., 1:-1]
        if reduction.rank:
            # Judge a reduced column against its parts, so that one that cancelled to noise has no rank.
            mapped, lengths = basis @ solved, lengths @ np.abs(basis)
            params = mapped[..., -1] + reduction.offset
        scaled = solved[..., :-1] * lengths[..., None]
        condition = np.sqrt(np.add.reduce(scaled * scaled, axis=(-2, -1)))
        size = np.add.reduce(np.abs(params * norms[..., 1:-1]), axis=-1) + norms[..., -1]
    return Solution(reduction, params, root, mapped[..., :-1], upper[..., -1, -1][()] ** 2, condition, size)


def lies_in_span(table: Array, reduction: Reduction, vector: Array) -> bool:
    """Whether ``vector``, in the factor's coordinates, is a combination of the reduced columns."""
    work = np.column_stack([reduction.matrix, np.zeros(reduction.rank)])
    homogeneous = Reduction.from_solved(work, reduction.pivots, reduction.independent)
    found = solve(np.column_stack([table[:, :-1], vector]), homogeneous)
    return bool(np.sqrt(found.ssr) * SINGULAR_CONDITION <= found.size)


def null_space(table: Array, reduction: Reduction) -> Array:
    """Directions, one a row, along which the coefficients can move without changing the fit."""
    design = table[:, 1:-1]
    lengths = column_norms(design) @ np.abs(reduction.basis)
    lengths[lengths == 0] = 1.0
    _, values, vectors = np.linalg.svd(design @ reduction.basis / lengths, full_matrices=False)
    nullity = max(1, int((values * SINGULAR_CONDITION < np.sqrt(len(values))).sum()))
    # The SVD mixes the directions and leaves noise where there should be zeros. Unmix, then clean.
    separate = _unmixed(vectors[-nullity:])
    smallest_kept = values[-nullity - 1] if nullity < len(values) else 1.0
    separate[np.abs(separate) < min(1e-6, 1e3 * EPSILON / smallest_kept)] = 0.0
    free = separate / lengths
    return without_noise(free @ reduction.basis.T, np.abs(free) @ np.abs(reduction.basis.T), 1e-9)


def _unmixed(vectors: Array) -> Array:
    """Recombine orthonormal rows so that each is 1 in a column where the others are 0."""
    chosen = qr(vectors, mode="r", pivoting=True)[1][: len(vectors)]
    return np.linalg.solve(vectors[:, chosen], vectors)


def first_identifying(matrix: Array, directions: Array) -> Array:
    """The first rows of ``matrix`` that between them stop every movement along ``directions``."""
    effect = without_noise(matrix @ directions.T, np.abs(matrix) @ np.abs(directions.T), 1e-9)
    kept: list[int] = []
    for row in range(len(effect)):
        if effect[row].any():
            kept.append(row)
            column = np.abs(effect[row]).argmax()
            removed = effect[:, column, None] * (effect[row] / effect[row, column])
            effect = without_noise(effect - removed, np.abs(removed), 1e-9)
    return np.array(kept, dtype=np.intp)


def multipliers(table: Array, matrix: Array, kept: Array, solution: Solution) -> tuple[Array, Array]:
    """The lambda of ``matrix.T @ lambda = X'W(y - X beta)``, and a bound on its rounding error.

    ``solution`` holds the ``kept`` rows of ``matrix``, which are independent. The others get zero.
    """
    reduction = solution.reduction
    values, errors = np.zeros(len(matrix)), np.zeros(len(matrix))
    pinned = table[:, 1 + reduction.pivots]
    # Column i moves the solved-for coefficients so that row i rises by one and the others hold.
    moves = _inverse(matrix[np.ix_(kept, reduction.pivots)])
    values[kept] = (table[:, -1] - table[:, 1:-1] @ solution.params) @ pinned @ moves
    errors[kept] = 4 * solution.noise * (column_norms(pinned) @ np.abs(moves))
    return values, errors


def _inverse(square: Array) -> Array:
    scale = np.abs(square).max(axis=1, initial=0.0)
    return np.linalg.inv(square / scale[:, None]) / scale


@lru_cache(maxsize=1)
def no_equalities(width: int) -> Reduction:
    """The reduction that leaves every coefficient free."""
    none = np.empty(0, dtype=np.intp)
    return Reduction(
        np.empty((0, width)), np.empty(0), none, none, np.arange(width), np.zeros(width), np.eye(width)
    )
