"""Residual diagnostics as mergeable sums, so that partitioned data gets the same summary."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from .linalg import Array, ratio

STATISTICS = ("durbin_watson", "jarque_bera", "jarque_bera_pvalue", "skew", "kurtosis")


@dataclass(frozen=True)
class Moments:
    """Sums of the powers 0 to 4 of residuals less their rough mean, and of their squared steps."""

    powers: Array
    steps: float
    first: float
    last: float

    @classmethod
    def of(cls, resid: Array, origin: float, length: float) -> Moments:
        """Summarise consecutive residuals. ``length`` is that of them all; ``origin`` is near their mean."""
        resid = resid / length
        moved = resid - origin / length
        square, step = moved * moved, np.diff(resid)
        powers = np.array([len(resid), moved.sum(), square.sum(), square @ moved, square @ square])
        return cls(powers, float(step @ step), float(resid[0]), float(resid[-1]))

    def __add__(self, other: Moments) -> Moments:
        steps = self.steps + other.steps + (other.first - self.last) ** 2
        return Moments(self.powers + other.powers, steps, self.first, other.last)

    def statistics(self) -> dict[str, float]:
        """Durbin-Watson, Jarque-Bera with its p-value, skewness and kurtosis."""
        _, mean, second, third, fourth = self.powers / self.powers[0]
        variance = max(second - mean**2, 0.0)
        skew = ratio(third - 3 * mean * second + 2 * mean**3, variance**1.5)
        kurtosis = ratio(fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4, variance**2)
        jarque_bera = self.powers[0] / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4)
        values = self.steps, jarque_bera, special.chdtrc(2, jarque_bera), skew, kurtosis
        return dict(zip(STATISTICS, map(float, values), strict=True))
