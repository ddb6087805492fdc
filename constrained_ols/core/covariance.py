"""Robust covariances, as sums over blocks.

Each is ``loading @ meat @ loading.T``. The meat is formed in the whitened basis, where X'WX = I,
so it is as well conditioned as the errors are, whatever the design.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import DataError, count
from .linalg import Array, row_squares, transpose
from .rows import Block

KINDS = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True)
class Covariance:
    """Which covariance to estimate.

    ``correction`` turns the small-sample factor of a cluster or HAC covariance on or off.
    ``groups`` names each way of clustering, and ``most_clusters`` only guides the block size.
    """

    kind: str = "nonrobust"
    maxlags: int = 0
    correction: bool = False
    groups: tuple[str, ...] = ()
    most_clusters: int = 0

    @property
    def robust(self) -> bool:
        """Whether it needs a meat."""
        return self.kind != "nonrobust"

    @property
    def blocking(self) -> dict[str, int]:
        """How ``fold`` must cut the rows."""
        return {"least": 4 * self.most_clusters, "lead": self.maxlags}


@dataclass(frozen=True)
class Meat:
    """A finished meat, the clusters in each way, and whether negative eigenvalues were zeroed."""

    matrix: Array
    clusters: tuple[int, ...] = ()
    clipped: bool = False


@dataclass(frozen=True)
class ClusterSums:
    """One row of ``sums`` for each of the sorted ``codes``."""

    codes: Array
    sums: Array

    @classmethod
    def of(cls, codes: Array, values: Array, multipliers: Array) -> ClusterSums:
        """Add up ``values * multipliers[:, None]`` by code."""
        from scipy.sparse import csc_array

        if len(codes) and codes.max() < 4 * len(codes):  # Counting is much quicker than sorting.
            seen = np.bincount(codes) > 0
            present, position = seen.nonzero()[0], (seen.cumsum() - 1)[codes]
        else:
            present, position = np.unique(codes, return_inverse=True)
        starts = np.arange(len(codes) + 1)
        return cls(present, csc_array((multipliers, position, starts), (len(present), len(codes))) @ values)

    def __add__(self, other: ClusterSums) -> ClusterSums:
        if np.array_equal(self.codes, other.codes):
            return ClusterSums(self.codes, self.sums + other.sums)
        codes = np.concatenate([self.codes, other.codes])
        return self.of(codes, np.concatenate([self.sums, other.sums]), np.ones(len(codes)))


def cluster_codes(ways: list[Array], sizes: list[int], complete: bool) -> Array:
    """The columns of codes that a pass needs: each way and, for two ways, their cells.

    When the codes are ``complete``, a row alone in its cell gets -1: it needs no sum of its own,
    which in a panel of firms and years would be a copy of X.
    """
    if len(ways) == 1:
        return ways[0][:, None]
    cells = ways[0].astype(np.int64) * sizes[1] + ways[1]
    if complete:
        _, cells, rows = np.unique(cells, return_inverse=True, return_counts=True)
        cells[rows[cells] == 1] = -1
    return np.array([*ways, cells]).T


def whiten(block: Block, loading: Array) -> Array:
    """``(X @ loading).T``: a column for each row, without weights."""
    return transpose(loading) @ transpose(block.exog)


def leverage(block: Block, whitened: Array) -> Array:
    """The diagonal of the hat matrix."""
    return block.weighted(row_squares(transpose(whitened)))


def leverage_factor(kind: str, hat: Array) -> Any:
    """What HC2 and HC3 divide each residual by."""
    return np.sqrt(1 - hat) if kind == "HC2" else 1 - hat


def block_meat(covariance: Covariance, block: Block, loading: Array, resid: Array) -> list[Any]:
    """One block's share of the meat: a matrix, a count of special rows, and any cluster sums."""
    scores = block.weighted(resid)
    if block.clusters is not None and covariance.kind == "cluster":
        return _block_clusters(block, block.clusters, loading, scores)
    whitened, saturated = whiten(block, loading), 0
    if covariance.kind in ("HC2", "HC3"):
        hat = leverage(block, whitened)
        saturated = (hat > FULL_LEVERAGE).sum(axis=-1)
        scores = scores / leverage_factor(covariance.kind, hat)
    whitened *= scores[..., None, :]
    if covariance.maxlags:
        whitened = _moving_sums(whitened, covariance.maxlags, block)
    return [whitened @ transpose(whitened), saturated]


def _block_clusters(block: Block, clusters: Array, loading: Array, scores: Array) -> list[Any]:
    sums = [ClusterSums.of(codes, block.exog, scores) for codes in clusters.T[:2]]
    if len(sums) == 1:
        return [0.0, 0, *sums]
    alone = clusters[:, 2] < 0
    whitened = whiten(block, loading) * (scores * alone) if alone.any() else np.zeros((loading.shape[1], 0))
    cells = ClusterSums.of(clusters[~alone, 2], block.exog[~alone], scores[~alone])
    return [whitened @ whitened.T, int(alone.sum()), *sums, cells]


def _moving_sums(scores: Array, lags: int, block: Block) -> Array:
    """Sums over each window of ``lags + 1`` rows that ends in this block or runs off the last.

    Two rows ``j`` apart share ``lags + 1 - j`` windows, which is Bartlett's weight. So one product
    of these sums gives the Newey-West meat, at any number of lags.
    """
    first, windows = lags - block.lead, scores.shape[-1] - block.lead + lags * block.is_last
    sums = np.zeros((*scores.shape[:-1], windows + lags))
    sums[..., first : first + scores.shape[-1]] = scores
    total, width = sums, 1
    for digit in f"{lags + 1:b}"[1:]:  # Doubling the window takes a few quick additions and loses no digits.
        total, width = total[..., :-width] + total[..., width:], 2 * width
        if digit == "1":
            total = total[..., :-1]
            total += sums[..., width:]
            width += 1
    return total


def small_sample_factor(covariance: Covariance, nobs: Any, df_resid: Any, clusters: int = 0) -> Any:
    """The multiplier that corrects a meat for its degrees of freedom."""
    if covariance.kind == "cluster" and covariance.correction:
        return clusters / (clusters - 1) * (nobs - 1) / df_resid
    return nobs / df_resid if covariance.kind == "HC1" or covariance.correction else 1.0


def scaled_meat(covariance: Covariance, total: Array, nobs: Any) -> Meat:
    """An HC or HAC meat, or a stack of them, from its sum over the rows."""
    return Meat(
        total * (small_sample_factor(covariance, nobs, nobs - total.shape[-1]) / (covariance.maxlags + 1))
    )


def finish_meat(covariance: Covariance, parts: list[Any], loading: Array, nobs: int) -> Meat:
    """Turn the merged shares of all blocks into the meat."""
    matrix, special, *sums = parts
    df_resid = nobs - loading.shape[1]
    if not sums:
        if special:
            raise DataError(
                f"{covariance.kind} divides by 1 - leverage, and leverage is 1 in {count(special, 'row')}, "
                "as when a category has a single row. Use HC1, or drop or merge those rows."
            )
        return scaled_meat(covariance, matrix, nobs)
    sizes = [len(way.codes) for way in sums]
    if min(sizes[:2]) < 2:
        raise DataError(
            f"Every row is in the same cluster of {covariance.groups[sizes.index(1)]!r}. "
            "Cluster by something that takes several values, or use HC1."
        )
    scores = [way.sums @ loading for way in sums]
    terms = [way.T @ way for way in scores]
    if len(sums) == 1:
        return Meat(terms[0] * small_sample_factor(covariance, nobs, df_resid, sizes[0]), (sizes[0],))
    terms[2], sizes[2] = -terms[2] - matrix, sizes[2] + special
    factors = [small_sample_factor(covariance, nobs, df_resid, size) for size in sizes]
    total = np.tensordot(factors, terms, axes=1)
    values, vectors = np.linalg.eigh(total)
    clipped = bool(values.min(initial=0.0) < -1e-12 * np.abs(values).max(initial=0.0))
    if clipped:
        total = (vectors * np.maximum(values, 0.0)) @ vectors.T
    return Meat(total, tuple(sizes[:2]), clipped)
