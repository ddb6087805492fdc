"""One pass over the rows to a small triangular factor, from which every fit is solved."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from .cholesky import cholesky_table
from .linalg import Array, column_norms, triangular
from .rows import Block, Rows, augmented

CHOLESKY_LEAST_CELLS = 50_000


class Source(Protocol):
    """Rows that can be passed over, in memory or in partitions."""

    def fold(self, function: Callable[[Block], Any], least: int = 0, lead: int = 0) -> Any:
        """Apply ``function`` to each block and merge the results in order."""


@dataclass(frozen=True)
class Factor:
    """The triangular R of weighted ``[1 | X | y] = QR``.

    The column of ones is not part of the model: it gives the centred sums of squares and shows
    whether a design spans a constant. ``amplification`` is how much more rounding error the
    factor carries than Householder QR would have left.
    """

    table: Array
    nobs: int
    log_weights: float = 0.0
    amplification: float = 1.0

    def __add__(self, other: Factor) -> Factor:
        return Factor(
            triangular(np.concatenate([self.table, other.table])),
            self.nobs + other.nobs,
            self.log_weights + other.log_weights,
            max(self.amplification, other.amplification),
        )

    def total_squares(self, centered: bool) -> float:
        """The weighted sum of squares of y, about its mean or about zero."""
        column = self.table[int(centered) :, -1]
        return float(column @ column)


def factorize(rows: Rows) -> Factor:
    """Factor the rows by the quickest route that their measured conditioning allows.

    Both routes work on columns less a typical value, which is put back exactly afterwards, so a
    timestamp's large mean costs no digits. NaN or inf in the rows comes out in the factor.
    """
    shift = _typical_row(rows)
    factor, spread = _shifted_factor(rows, shift)
    if rows.weights is None:
        return factor
    # Heavy rows may lie far from the typical row. The shift then adds error, so do without it.
    harmful = spread > 16 * column_norms(factor.table[:, 1:])
    if harmful.any():
        factor, _ = _shifted_factor(rows, np.where(harmful, 0.0, shift))
    return Factor(factor.table, factor.nobs, float(np.log(rows.weights).sum()), factor.amplification)


def _typical_row(rows: Rows) -> Array:
    """Medians of some rows. A median is a value of its column, so a constant shifts to exactly zero."""
    some = slice(None, None, max(1, len(rows) // max(15, rows.exog.shape[1] // 2)))
    sample = np.concatenate([rows.design(some), rows.endog[some, None]], axis=1)
    sample.sort(axis=0)
    return sample[len(sample) // 2]


def _shifted_factor(rows: Rows, shift: Array) -> tuple[Factor, Any]:
    quick = cholesky_table(rows, shift) if len(rows) * len(shift) >= CHOLESKY_LEAST_CELLS else None
    if quick:
        factor = Factor(quick[0], len(rows), amplification=quick[1])
    else:
        factor = rows.fold(partial(_householder, shift), least=8 * len(shift))
    table = factor.table
    spread = None if rows.weights is None else column_norms(table[:, 1:])
    if math.isfinite(table[-1, -1]):
        table[0, 1:] += table[0, 0] * shift
    return factor, spread


def _householder(shift: Array, block: Block) -> Factor:
    return Factor(triangular(augmented(block.exog, block.endog, block.weights, shift)), len(block.endog))
