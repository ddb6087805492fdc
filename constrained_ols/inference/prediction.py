"""Predictions and their intervals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.linalg import Array
from ..core.reduction import without_noise
from ..core.wald import critical_value
from ..design.from_arrays import new_rows
from ..design.recipe import Recipe
from ..design.selection import aligned
from ..design.table import Table, is_partitioned
from ..errors import DataError, check_alpha
from .coefficients import Coefficients, interval


@dataclass(frozen=True, repr=False)
class Prediction:
    """Predicted means with their uncertainty. Rows that lack a value are NaN.

    With inequalities the variances are those of the fit with the equalities alone, and each
    interval also holds that fit's, so that it covers at least as often as it claims.
    """

    predicted_mean: Array
    var_pred_mean: Array
    var_resid: Any
    df: int
    use_t: bool
    row_labels: Any
    _equality_mean: Array

    @property
    def predicted(self) -> Array:
        """The predicted means."""
        return self.predicted_mean

    @property
    def se_mean(self) -> Array:
        """The standard error of each mean."""
        return np.sqrt(self.var_pred_mean)

    se = se_mean

    @property
    def se_obs(self) -> Array:
        """The standard error of a new observation about each prediction."""
        return np.sqrt(self.var_pred_mean + self.var_resid)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Intervals for the means, or with ``obs`` for new observations."""
        check_alpha(alpha)
        margin = critical_value(alpha, self.df, self.use_t) * (self.se_obs if obs else self.se_mean)
        return interval(self.predicted_mean, self._equality_mean, margin)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The means, their standard errors and both intervals."""
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper"]
        limits = [self.conf_int(obs, alpha) for obs in (False, True)]
        return pd.DataFrame(
            np.column_stack([self.predicted_mean, self.se_mean, *limits]), self.row_labels, names
        )

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def predict(result: Coefficients, exog: Any, transform: bool) -> Any:
    """The fitted value for each new row."""
    recipe, params = result._sample.recipe, result._final.solution.params
    if recipe and is_partitioned(exog):
        piece = partial(
            _predict_partition, replace(recipe, scope=replace(recipe.scope, partitioned=True)), params
        )
        return exog[recipe.variables].map_partitions(piece, meta=(None, float))
    matrix, index = new_rows(result._sample, exog, transform)
    return matrix @ params if index is None else pd.Series(matrix @ params, index)


def _predict_partition(recipe: Recipe, params: Array, part: pd.DataFrame) -> pd.Series:
    return pd.Series(recipe.build(Table.of(part)) @ params, part.index)


def get_prediction(
    result: Coefficients, exog: Any, transform: bool, weights: Any, row_labels: Any
) -> Prediction:
    """Predict at new rows, or at the fit's own."""
    if exog is None:
        rows = result._fitted.unchanged().rows("get_prediction() without new rows")
        matrix, index = rows.design(), result._sample.row_labels
        weights = rows.weights if weights is None else weights
    else:
        matrix, index = new_rows(result._sample, exog, transform)
    if np.ndim(weights) or isinstance(weights, str):
        own = Table({}, len(matrix) if index is None else index)
        table = Table.of(exog) if isinstance(weights, str) else own
        weights = aligned(table, slice(None), weights, "weights").to_numpy(float)
    if weights is not None and np.any((weights <= 0) | np.isinf(weights)):
        raise DataError("The weights of new observations must be positive and finite. Correct them.")
    estimate = result._equality
    reduction = estimate.solution.reduction
    # At a point that the constraints pin, the variance is exactly zero.
    free = without_noise(matrix @ reduction.basis, np.abs(matrix) @ np.abs(reduction.basis))
    variance = estimate.variances(free @ estimate.solution.loading[reduction.free])
    mean = matrix @ result._final.solution.params
    return Prediction(
        mean,
        np.where(np.isnan(mean), np.nan, variance),
        result.scale if weights is None else result.scale / weights,
        result.df_resid_inference,
        result.use_t,
        index if row_labels is None else row_labels,
        matrix @ estimate.solution.params,
    )
