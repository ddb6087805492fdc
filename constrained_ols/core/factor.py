"""One pass over the rows to a small triangular factor, from which every fit is solved."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy.linalg import lapack

from .linalg import Array, column_norms, triangular
from .rows import Block, Rows

# Scaled cross products are wrong by about epsilon in each entry, and the norm of their inverse
# magnifies that. At this limit, a scaled condition number of about 200, they keep 11 to 12 digits.
CHOLESKY_INVERSE_LIMIT = 2e4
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


def augmented(exog: Array, endog: Array, weights: Array | None, shift: Any = None) -> Array:
    """Weighted ``[1 | X | y]``, less ``shift`` from X and y, laid out in memory as X is."""
    by_column = exog.ndim == 2 and exog.strides[0] < exog.strides[1]
    table = np.empty((*endog.shape, exog.shape[-1] + 2), order="F" if by_column else "C")
    table[..., 0] = 1.0
    if shift is None:
        table[..., 1:-1], table[..., -1] = exog, endog
    else:
        np.subtract(exog, shift[:-1], out=table[..., 1:-1])
        np.subtract(endog, shift[-1], out=table[..., -1])
    if weights is not None:
        table *= np.sqrt(weights)[..., None]
    return table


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
    factor = None
    if len(rows) * len(shift) >= CHOLESKY_LEAST_CELLS:
        factor = _by_cholesky(rows, shift)
    factor = factor or rows.fold(partial(_householder, shift), least=8 * len(shift))
    table = factor.table
    spread = None if rows.weights is None else column_norms(table[:, 1:])
    if math.isfinite(table[-1, -1]):
        table[0, 1:] += table[0, 0] * shift
    return factor, spread


def _householder(shift: Array, block: Block) -> Factor:
    return Factor(triangular(augmented(block.exog, block.endog, block.weights, shift)), len(block.endog))


def _cross_products(shift: Array, block: Block) -> Array:
    table = augmented(block.exog, block.endog, block.weights, shift)
    return table.T @ table


def _by_cholesky(rows: Rows, shift: Array) -> Factor | None:
    """The factor from cross products, or None where they would cost digits.

    Only X is judged. A near-perfect fit spoils the last entry alone, and the sum of squared
    residuals is always taken from the residuals themselves.
    """
    products = rows.fold(partial(_cross_products, shift))
    squares = products.diagonal()
    constant = (squares == 0) & (np.abs(np.append(0.0, shift)) > 1e-100)
    varying = np.flatnonzero(~constant[:-1])
    if not np.isfinite(products).all() or squares[~constant].min() < 1e-200:
        return None
    lengths = np.sqrt(squares[varying])
    scaled = products[np.ix_(varying, varying)] / np.outer(lengths, lengths)
    upper, failed = lapack.dpotrf(scaled)
    if failed:
        return None
    reciprocal, _ = lapack.dpocon(upper, 1.0)
    if reciprocal * CHOLESKY_INVERSE_LIMIT < 1:
        return None
    explained, _ = lapack.dtrtrs(upper, products[varying, -1] / lengths, trans=1)
    table = np.zeros_like(products)
    table[np.ix_(varying, varying)] = upper * lengths
    table[varying, -1] = explained
    table[-1, -1] = np.sqrt(max(squares[-1] - explained @ explained, 0.0))
    return Factor(table, len(rows), amplification=1 + reciprocal**-0.5)
