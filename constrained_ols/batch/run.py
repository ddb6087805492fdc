"""Fit many ranges of rows: regular ones as a stack, the others one at a time, by the same code."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..core.covariance import Covariance
from ..core.estimate import estimate, solve_both
from ..core.factor import factorize
from ..core.rows import Rows
from ..core.threads import cores, parallel_map
from ..core.wald import tested_part
from ..design.sample import Sample
from ..errors import ConstrainedOLSError, DataError, IdentificationError
from ..fitting import Fitted, read_covariance
from ..inference.coefficients import Coefficients
from ..inference.restriction import restriction_test
from ..problem import Problem
from ..progress import progress_bar
from .collection import FitCollection, Ledger
from .ranges import Ranges
from .stack import Plan, fit_stack

CELLS_PER_STACK = 2**17


def fit_ranges(
    model: Problem,
    ranges: Ranges,
    cov_type: str,
    cov_kwds: Mapping[str, Any] | None,
    use_t: bool,
    progress: bool,
) -> FitCollection:
    """Fit the model to each range."""
    sample, covariance = read_covariance(model.data, cov_type, cov_kwds)
    system, factor, plan = model._system, sample.factorize(), None
    if covariance.kind != "cluster" and not system.has_inequalities:
        with suppress(IdentificationError):  # Each range will then give its own reason.
            restricted, free, _ = solve_both(factor, system)
            plan = Plan(system, covariance, free.reduction, tested_part(free, restricted.reduction))
    rows = sample.rows().take(slice(None) if ranges.order is None else ranges.order)
    total = len(ranges.keys)
    ledger, left = Ledger.blank(total, len(system.names)), list(range(total))
    with progress_bar(total, ranges.noun, progress) as bar, cores():
        if plan:
            size = max(1, min(CELLS_PER_STACK // len(factor.table) ** 2, -(-total // 4)))
            stacks, left = np.split(np.arange(total), range(size, total, size)), []
            with parallel_map() as mapped:
                for stack, irregular in zip(
                    stacks, mapped(partial(fit_stack, plan, rows, ranges, ledger), stacks), strict=True
                ):
                    left += irregular
                    bar.update(len(stack) - len(irregular))
        for number in left:
            try:
                part = rows.take(slice(ranges.starts[number], ranges.stops[number]))
                _fit_one(model, sample, covariance, part, ledger, number)
            except ConstrainedOLSError as error:
                ledger.errors[number], ledger.reasons[number] = error.with_traceback(None), str(error)
            bar.update()
    fits = FitCollection(model, sample, covariance, use_t is None or bool(use_t), ranges, ledger)
    if fits.failures:
        key, reason = next(iter(fits.failures.items()))
        message = (
            f"{len(fits.failures):,} of {total:,} {ranges.noun}s could not be fitted, and are NaN; see "
            ".failures."
        )
        warnings.warn(f"{message} The first is {key!r}: {reason}", stacklevel=3)
    return fits


def _fit_one(
    model: Problem, sample: Sample, covariance: Covariance, rows: Rows, ledger: Ledger, number: int
) -> None:
    if not len(rows):
        raise DataError("Every row of this group has a missing value or zero weight. Fill in the gaps.")
    fit = estimate(rows, factorize(rows), model._system, covariance)
    fitted = Fitted(sample, fit, use_t=True)
    result, test = Coefficients(model, fitted), restriction_test(fitted, "F")
    coefficients = [fit.final.solution.params, fit.equality.solution.params, result._bse, result._tvalues]
    totals = [
        result.ssr,
        result.df_resid,
        result.df_resid_inference,
        test.statistic,
        test.pvalue,
        test.df_num,
        test.df_denom,
    ]
    ledger.enter(number, coefficients, totals, test.reason)
