"""The outcome of a test."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..core.estimate import Estimate
from ..core.wald import Departure, wald


@dataclass(frozen=True, repr=False)
class HypothesisTest:
    """A test statistic and its p-value. Where they are NaN, ``reason`` says why.

    ``distribution`` is what the p-value comes from: ``"F"``, ``"chi2"``, ``"F-bar"`` or
    ``"bootstrap"``. A chi-squared test has no ``df_denom``, which is then NaN.
    """

    statistic: float
    pvalue: float
    df_num: int
    df_denom: float
    distribution: str = "F"
    reason: str | None = None

    @property
    def fvalue(self) -> float:
        """The statistic, under statsmodels' name for an F."""
        if self.distribution == "chi2":
            raise AttributeError("A chi-squared test has no fvalue. Use statistic.")
        return self.statistic

    def __repr__(self) -> str:
        if self.reason:
            return f"<No test: {self.reason}>"
        df = f"{self.df_num}" if self.distribution == "chi2" else f"{self.df_num}, {self.df_denom}"
        name = "bootstrap F" if self.distribution == "bootstrap" else self.distribution
        return f"<{name}({df}) = {self.statistic:.4g}, p = {self.pvalue:.4g}>"


def chi2_test(statistic: float, df: int, reason: str | None = None) -> HypothesisTest:
    """Refer a statistic to chi-squared."""
    pvalue = float(special.chdtrc(df, statistic)) if df or reason else 1.0
    return HypothesisTest(float(statistic), pvalue, df, np.nan, "chi2", reason)


def f_test(statistic: float, df: int, df_denom: int, reason: str | None = None) -> HypothesisTest:
    """Refer a Wald statistic, divided by its degrees of freedom, to F."""
    if not df:
        return HypothesisTest(float(statistic), np.nan if reason else 1.0, 0, df_denom, "F", reason)
    value = float(statistic) / df
    return HypothesisTest(value, float(special.fdtrc(df, df_denom, value)), df, df_denom, "F", reason)


def wald_test(estimate: Estimate, measured: Departure, use_f: bool = True) -> HypothesisTest:
    """Test a measured departure under the estimate's covariance."""
    statistic, reason = wald(estimate, measured)
    if use_f:
        return f_test(statistic, measured.df, estimate.df_inference, reason)
    return chi2_test(statistic, measured.df, reason)
