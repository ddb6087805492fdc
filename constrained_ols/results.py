"""The result of a fit: everything that can be asked of it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

import pandas as pd

from .core.estimate import Fit
from .errors import IdentificationError, choose
from .fitting import fit_sample, read_covariance
from .inference import bootstrap, hypotheses, influence, nested, order, prediction, restriction
from .inference.goodness import Goodness
from .inference.outcome import HypothesisTest
from .report import summary
from .report.document import Document
from .report.plot_coefficients import plot_coefficients, plot_constraint
from .report.plot_fit import plot_fit
from .report.plot_residuals import plot_residuals
from .storage.writing import save

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ConstrainedResults(Goodness):
    """A fitted ``ConstrainedOLS``. Members have statsmodels' names, and all know the constraints."""

    def __repr__(self) -> str:
        return summary.one_line(self)

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _derived(self, fit: Fit) -> ConstrainedResults:
        return ConstrainedResults(self.model._with(fit.system), self._fitted.derived(fit))

    @cached_property
    def unrestricted(self) -> ConstrainedResults:
        """The same rows, weights and covariance, keeping only constraints that identify the model."""
        return self._derived(self._fit.unrestricted())

    @cached_property
    def without_inequalities(self) -> ConstrainedResults:
        """The same fit with the equalities alone."""
        return self._derived(self._fit.without_inequalities())

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any
    ) -> ConstrainedResults:
        """The same fit with another covariance, whose options are given as keywords."""
        sample, covariance = read_covariance(self._fitted.unchanged(), cov_type, cov_kwds)
        fitted = fit_sample(sample, self._fit.system, covariance, self.use_t if use_t is None else use_t)
        return ConstrainedResults(self.model, fitted)

    @cached_property
    def reduced_ols(self) -> Any:
        """A statsmodels result for the reduced regression, for its diagnostics such as RESET."""
        from statsmodels.regression.linear_model import OLS, WLS

        self._require_equalities("reduced_ols")
        rows, covariance = self._fitted.unchanged().rows("reduced_ols"), self._fit.covariance
        if not self._equality.solution.rank:
            raise IdentificationError(
                "Every coefficient is fixed, so no regression is left. Use resid directly."
            )
        data = self.model._reduced(self._equality.solution.reduction)
        model = (
            OLS(data.endog, data.exog) if rows.weights is None else WLS(data.endog, data.exog, rows.weights)
        )
        options: dict[str, Any] = {}
        if self._equality.reason:
            return model.fit()
        if covariance.kind == "HAC":
            options = {"maxlags": covariance.maxlags, "use_correction": covariance.correction}
        elif rows.clusters is not None:
            options = {
                "groups": rows.clusters[:, :2].squeeze().copy(),
                "use_correction": covariance.correction,
            }
        return model.fit(cov_type=covariance.kind, cov_kwds=options, use_t=self.use_t)

    def restriction_test(
        self, method: str = "F", *, reps: int = 9999, seed: Any = 0, progress: bool = True
    ) -> HypothesisTest:
        """Test the constraints against the unrestricted fit, with the fit's covariance.

        Classically, ``F = ((SSR_r - SSR_u) / d) / (SSR_u / (n - rank X))``, where d counts the
        constraints that are neither redundant nor needed to identify the model. With inequalities
        d counts those that bind, which keeps the test valid (Cox and Shi, 2023).

        Parameters
        ----------
        method
            ``"F"``, ``"wald"``, ``"lr"``, ``"lm"``, ``"fbar"`` (the mixture test of inequalities) or
            ``"bootstrap"`` (wild, by cluster if the fit is clustered).
        reps, seed, progress
            The bootstrap's draws, seed and progress bar. ``"fbar"`` uses the seed too.

        Examples
        --------
        >>> from constrained_ols import ConstrainedOLS, datasets
        >>> cars = datasets.load("cars")
        >>> model = ConstrainedOLS.from_formula("dist ~ speed", cars, constraints="Intercept = 0")
        >>> model.fit().restriction_test()
        <F(1, 48) = 6.766, p = 0.01232>
        """
        method = choose(method, ("F", "wald", "lr", "lm", "fbar", "bootstrap"), "method")
        if method == "fbar":
            return order.fbar_test(self._fit, seed)
        if method == "bootstrap":
            return bootstrap.bootstrap_test(self, reps, seed, progress)
        return restriction.restriction_test(self._fitted, method)

    def order_test(self, *, seed: Any = 0) -> HypothesisTest:
        """Test that every inequality binds (no effect), against the inequalities holding."""
        return order.order_test(self._fit, seed)

    def constraint_table(self) -> pd.DataFrame:
        """A row for each constraint, to show which ones the data resist.

        ``unrestricted`` and ``std_err`` are the left side's in the unrestricted fit, and ``pvalue``
        tests that row alone, one-sided for an inequality. SSR falls by ``2 * multiplier`` for each
        unit that ``target`` rises.
        """
        return restriction.constraint_table(self._fit, self.use_t)

    def t_test(self, r_matrix: Any, *, use_t: bool | None = None) -> Any:
        """Test each of some hypotheses, written as constraints are or as a matrix."""
        return hypotheses.t_test(self, r_matrix, self.use_t if use_t is None else use_t)

    def f_test(self, r_matrix: Any) -> HypothesisTest:
        """Test hypotheses jointly, on the degrees of freedom that the constraints leave them."""
        return hypotheses.joint_test(self, r_matrix, use_f=True)

    def wald_test(self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True) -> HypothesisTest:
        """``f_test``, or with ``use_f=False`` its chi-squared form. The statistic is always a scalar."""
        return hypotheses.joint_test(self, r_matrix, self.use_t if use_f is None else use_f)

    def compare_f_test(self, restricted: Any) -> tuple[float, float, int]:
        """The classical F, p-value and df against a fit, ours or statsmodels', nested in this one."""
        return nested.compare_f_test(self, restricted)

    def compare_lr_test(self, restricted: Any) -> tuple[float, float, int]:
        """The likelihood ratio, p-value and df against a fit nested in this one."""
        return nested.compare_lr_test(self, restricted)

    def predict(self, exog: Any = None, transform: bool = True) -> Any:
        """Fitted values for new rows, NaN where a row lacks a value.

        ``transform=False`` takes rows of the design rather than a formula's variables.
        """
        return self._per_row("fittedvalues") if exog is None else prediction.predict(self, exog, transform)

    def get_prediction(
        self, exog: Any = None, transform: bool = True, weights: Any = None, row_labels: Any = None
    ) -> prediction.Prediction:
        """Predictions with intervals for the mean and for a new observation, of weight 1 by default."""
        return prediction.get_prediction(self, exog, transform, weights, row_labels)

    def get_influence(self) -> influence.Influence:
        """Leverage, studentised residuals, Cook's distance, dffits and dfbetas."""
        self._require_equalities("get_influence()", "plot_residuals()")
        return influence.Influence(self)

    def outlier_test(
        self,
        method: str = "bonf",
        alpha: float = 0.05,
        labels: Any = None,
        order: bool = False,
        cutoff: float | None = None,
    ) -> Any:
        """Studentised residuals with p-values, corrected by a ``multipletests`` method."""
        self._require_equalities("outlier_test()", "plot_residuals()")
        return influence.outlier_test(self, method, alpha, labels, order, cutoff)

    def bootstrap(
        self, reps: int = 999, method: str = "wild", seed: Any = 0, *, progress: bool = True
    ) -> bootstrap.Bootstrap:
        """``"wild"`` or ``"pairs"`` draws of the coefficients, by cluster if the fit is clustered."""
        return bootstrap.bootstrap(self, reps, method, seed, progress)

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        slim: bool = False,
    ) -> Document:
        """The fit, its coefficients, its constraints and their test. ``slim`` omits the diagnostics."""
        return summary.summarize(self, yname, xname, title, alpha, slim)

    def plot_fit(
        self,
        variable: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """The data with the restricted and unrestricted curves and their bands, along one variable.

        Other variables stand at their values in ``at``, or else at their mean or commonest level,
        and the points are adjusted to match. Values in ``at`` for the variable itself set where the
        curves are drawn.
        """
        return plot_fit(self, self.unrestricted, variable, at or {}, alpha, ax)

    def plot_residuals(self) -> Figure:
        """Residuals against fitted values, a Q-Q plot, scale-location, and residuals against leverage."""
        return plot_residuals(self, self.without_inequalities)

    def plot_coefficients(
        self, names: Sequence[str] | None = None, *, alpha: float = 0.05, ax: Axes | None = None
    ) -> Figure:
        """Restricted beside unrestricted coefficients with their intervals, for all or the named ones."""
        return plot_coefficients(self, self.unrestricted, names, alpha, ax)

    def plot_constraint(
        self, x: str | None = None, y: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None
    ) -> Figure:
        """For two coefficients, the unrestricted confidence ellipse, the constraints and both estimates."""
        return plot_constraint(self, self.unrestricted, x, y, alpha, ax)

    def save(self, fname: str | os.PathLike[str] | IO[bytes], remove_data: bool = False) -> None:
        """Write the fit for ``load``. With ``remove_data``, the file leaves out the rows."""
        save(self, fname, remove_data)
