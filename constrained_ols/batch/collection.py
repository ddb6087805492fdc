"""The results of many fits of one model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.covariance import Covariance
from ..core.linalg import Array
from ..core.wald import critical_value, two_sided_p
from ..design.sample import Sample
from ..errors import ConstrainedOLSError, check_alpha, count, listing
from ..fitting import fit_sample
from ..inference.coefficients import confidence_limits
from ..problem import Problem
from ..report.document import html_block
from ..report.plot_paths import plot_paths
from ..results import ConstrainedResults
from .ranges import Ranges

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Ledger:
    """A row for each fit, NaN until it is filled in."""

    coefficients: Array  # params, the same with the equalities alone, bse and t
    totals: Array  # ssr, df_resid, df_inference, and the test's statistic, pvalue, df_num and df_denom
    reasons: Array  # why there is no test
    errors: dict[int, ConstrainedOLSError]

    @classmethod
    def blank(cls, fits: int, width: int) -> Ledger:
        """An unfilled ledger."""
        return cls(np.full((4, fits, width), np.nan), np.full((7, fits), np.nan), np.full(fits, None), {})

    def enter(
        self, where: Any, coefficients: Sequence[Any], totals: Sequence[Any], reason: str | None
    ) -> None:
        """Fill in one fit, or several."""
        for table, values in ((self.coefficients, coefficients), (self.totals, totals)):
            for layer, value in zip(table, values, strict=True):
                layer[where] = value
        self.reasons[where] = reason


class FitCollection:
    """Many fits. Each table has a row for each fit, and ``fits[key]`` is one full result.

    A fit that could not be made is a row of NaN, with its reason in ``failures``.
    """

    def __init__(
        self,
        model: Problem,
        sample: Sample,
        covariance: Covariance,
        use_t: bool,
        ranges: Ranges,
        ledger: Ledger,
    ) -> None:
        self.model, self.use_t, self.cov_type = model, use_t, covariance.kind
        self._sample, self._covariance, self._ranges, self._ledger = sample, covariance, ranges, ledger
        self._fingerprint = sample.fingerprint()

    def keys(self) -> pd.Index:
        """The label of each fit."""
        return self._ranges.keys

    def __len__(self) -> int:
        return len(self.keys())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __getitem__(self, key: Any) -> ConstrainedResults:
        numbers = np.ravel(np.arange(len(self))[self.keys().get_loc(key) if key in self.keys() else []])
        if len(numbers) != 1:
            raise KeyError(
                f"{key!r} does not name exactly one fit. The keys are {listing(self.keys()[:6].tolist(), 5)}."
            )
        if numbers[0] in self._ledger.errors:
            raise self._ledger.errors[numbers[0]]
        sample = self._sample.unchanged_since(self._fingerprint).take(self._ranges.rows_of(numbers[0]))
        fitted = fit_sample(sample, self.model._system, self._covariance, self.use_t)
        return ConstrainedResults(self.model._with(sample=sample), fitted)

    def _frame(self, values: Array) -> pd.DataFrame:
        names = self.model.exog_names if self._sample.columns is None else self._sample.columns
        return pd.DataFrame(values, self.keys(), names, copy=True)

    @cached_property
    def params(self) -> pd.DataFrame:
        """The coefficients."""
        return self._frame(self._ledger.coefficients[0])

    @cached_property
    def bse(self) -> pd.DataFrame:
        """The standard errors."""
        return self._frame(self._ledger.coefficients[2])

    @cached_property
    def tvalues(self) -> pd.DataFrame:
        """The t statistics."""
        return self._frame(self._ledger.coefficients[3])

    @cached_property
    def pvalues(self) -> pd.DataFrame:
        """The two-sided p-values."""
        return self._frame(
            two_sided_p(self._ledger.coefficients[3], self._ledger.totals[2, :, None], self.use_t)
        )

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits, under the column groups ``lower`` and ``upper``."""
        check_alpha(alpha)
        params, equality, bse, _ = self._ledger.coefficients
        df, position = np.unique(self._ledger.totals[2], return_inverse=True)
        critical = np.broadcast_to(critical_value(alpha, df, self.use_t), df.shape)[position, None]
        limits = confidence_limits(self.model._system, equality, params, bse, critical)
        return pd.concat({"lower": self._frame(limits[..., 0]), "upper": self._frame(limits[..., 1])}, axis=1)

    @cached_property
    def nobs(self) -> pd.Series:
        """The number of rows in each fit."""
        return pd.Series(self._ranges.stops - self._ranges.starts, self.keys(), name="nobs")

    @cached_property
    def ssr(self) -> pd.Series:
        """The sums of squared residuals."""
        return pd.Series(self._ledger.totals[0], self.keys(), name="ssr", copy=True)

    @cached_property
    def df_resid(self) -> pd.Series:
        """The residual degrees of freedom."""
        return pd.Series(self._ledger.totals[1], self.keys(), name="df_resid", copy=True)

    @cached_property
    def restriction_tests(self) -> pd.DataFrame:
        """Each fit's F-test: statistic, pvalue, df_num, df_denom, and the reason for a NaN."""
        table = pd.DataFrame(
            self._ledger.totals[3:].T, self.keys(), ["statistic", "pvalue", "df_num", "df_denom"]
        )
        return table.assign(reason=self._ledger.reasons)

    @cached_property
    def failures(self) -> dict[Any, str]:
        """The reason for each fit that could not be made, by key."""
        numbers = sorted(self._ledger.errors)
        return dict(
            zip(self.keys()[numbers].tolist(), (str(self._ledger.errors[n]) for n in numbers), strict=True)
        )

    def summary_frame(self) -> pd.DataFrame:
        """The coefficients, their standard errors, the rows used and the restriction test."""
        test = self.restriction_tests[["statistic", "pvalue"]]
        parts = {
            "coef": self.params,
            "std_err": self.bse,
            "fit": self.nobs.to_frame(),
            "restriction_test": test,
        }
        return pd.concat(parts, axis=1)

    def plot(self, names: Sequence[str] | None = None, *, alpha: float = 0.05) -> Figure:
        """A panel for each coefficient, or each named one, with its path and confidence band."""
        columns, limits = self._sample.vocabulary.columns(names), self.conf_int(alpha)
        params, lower, upper = [
            table.iloc[:, columns] for table in (self.params, limits["lower"], limits["upper"])
        ]
        return plot_paths(
            params,
            lower,
            upper,
            title=f"{self._heading()}, with {1 - alpha:.0%} intervals",
            joined=self._ranges.noun == "window",
        )

    def _heading(self) -> str:
        failed = f", {len(self._ledger.errors):,} failed" if self._ledger.errors else ""
        return f"Fits of {count(len(self), self._ranges.noun)}{failed}"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.summary_frame()!r}"

    def _repr_html_(self) -> str:
        table = self.summary_frame().to_html(max_rows=12, max_cols=24, float_format="{:.4g}".format, border=0)
        return html_block(self._heading(), [table])
