"""Fit many ranges of rows: regular ones as a stack, the others one at a time, by the same code."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from ..core.covariance import Covariance
from ..core.estimate import Estimate, estimate, solve_both
from ..core.factor import factorize
from ..core.linalg import Array, column_norms
from ..core.reduction import Reduction
from ..core.refine import needs_refining
from ..core.rows import Rows
from ..core.solve import no_equalities, solve
from ..core.system import System
from ..core.threads import parallel_map
from ..core.wald import departure, tested_part, wald
from ..core.windows import range_tables
from ..design.sample import Sample
from ..errors import ConstrainedOLSError, DataError, IdentificationError
from ..fitting import Fitted, read_covariance
from ..inference.coefficients import Coefficients, t_statistics
from ..inference.restriction import restriction_test, why_untestable
from ..problem import Problem
from ..progress import progress_bar
from .collection import FitCollection, Ledger
from .ranges import Ranges

CELLS_PER_STACK = 2**17


@dataclass(frozen=True)
class _Plan:
    """What the whole sample shows of the design, and each regular range shares."""

    system: System
    free: Reduction
    tested: Reduction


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
    if not covariance.robust and not system.has_inequalities:
        with suppress(IdentificationError):  # Each range will then give its own reason.
            restricted, free, _ = solve_both(factor, system)
            plan = _Plan(system, free.reduction, tested_part(free, restricted.reduction))
    rows = sample.rows() if ranges.order is None else sample.rows().take(ranges.order)
    total = len(ranges.keys)
    ledger, left = Ledger.blank(total, len(system.names)), list(range(total))
    with progress_bar(total, ranges.noun, progress) as bar:
        if plan:
            size = max(1, min(CELLS_PER_STACK // len(factor.table) ** 2, -(-total // 4)))
            stacks, left = np.split(np.arange(total), range(size, total, size)), []
            with parallel_map() as mapped:
                for stack, irregular in zip(
                    stacks, mapped(partial(_fit_stack, plan, rows, ranges, ledger), stacks), strict=True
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


def _fit_stack(plan: _Plan, rows: Rows, ranges: Ranges, ledger: Ledger, numbers: Array) -> list[int]:
    """Enter the regular fits among ``numbers``. Returns the singular, tiny and ill-conditioned ones."""
    starts, stops = ranges.starts[numbers], ranges.stops[numbers]
    tables, nobs = range_tables(rows, starts, stops), stops - starts
    norms = column_norms(tables)
    # Pivots follow these ranges' own scales, which one wild row elsewhere can't distort.
    reduction = plan.system.reduction.balanced(np.median(norms[:, 1:-1], axis=0))
    with np.errstate(all="ignore"):
        restricted = solve(tables, reduction, norms)
        free = solve(tables, plan.free, norms) if plan.tested.rank else restricted
        regular = nobs > free.rank
        for solution in (restricted, free):
            regular &= solution.identified & ~needs_refining(solution)
        if plan.free.rank:  # A constraint only identifies where the design is as singular as the whole.
            regular &= ~solve(tables, no_equalities(len(plan.system.names)), norms).identified
        own, other = (
            Estimate(solution, solution.ssr, nobs - solution.rank) for solution in (restricted, free)
        )
        bse = np.sqrt(own.variances(restricted.loading))
        df, statistic = plan.tested.rank, np.full(len(numbers), np.nan)
        if df:
            statistic = wald(other, departure(free, plan.tested if plan.free.rank else reduction))[0] / df
        coefficients = [restricted.params, restricted.params, bse, t_statistics(own, restricted.params, bse)]
        test = [
            statistic,
            special.fdtrc(df, other.df_resid, statistic),
            np.full(len(numbers), df),
            other.df_resid,
        ]
    totals = [own.ssr, own.df_resid, own.df_resid, *test]
    reason = None if df else why_untestable(plan.system)
    ledger.enter(
        numbers[regular], [part[regular] for part in coefficients], [part[regular] for part in totals], reason
    )
    return numbers[~regular].tolist()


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
