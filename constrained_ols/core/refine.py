"""Residuals in extra precision, and iterative refinement of ill-conditioned solutions.

The extra 20 or so bits come from error-free splitting (Ozaki, Ogita, Oishi and Rump, 2012): the
leading bits of both operands are cut so short that BLAS multiplies and adds them exactly. That
needs no ``longdouble``, which is plain double on some platforms.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .factor import Source
from .linalg import Array
from .rows import Block
from .solve import Solution

DESIGN_BITS = 22
# Refine once rounding error is magnified this much. It is nearly free on few rows, so starts sooner.
LOSS_LIMIT = 1e6
FEW_ROWS_LOSS_LIMIT = 5e2
FEW_CELLS = 20_000


def needs_refining(solution: Solution, amplification: float = 1.0, limit: float = LOSS_LIMIT) -> Any:
    """Whether collinear columns or a near-perfect fit have cost more digits than ``limit`` allows."""
    cancelled = solution.size * amplification > limit * solution.ssr**0.5
    return cancelled | (solution.condition > limit)


def refined(source: Source, solution: Solution, nobs: int, amplification: float) -> Solution:
    """The solution, corrected from its own residuals if it needs that."""
    few = nobs * len(solution.params) <= FEW_CELLS
    if not needs_refining(solution, amplification, FEW_ROWS_LOSS_LIMIT if few else LOSS_LIMIT):
        return solution
    reduction, params = solution.reduction, solution.params
    inverse = solution.loading[reduction.free]
    for _ in range(4):
        gradient = source.fold(partial(_gradient, params))
        step = inverse @ (gradient @ reduction.basis @ inverse)
        free = params[reduction.free] + step
        params = reduction.offset + reduction.basis @ free
        # Each step shrinks the error by about condition * epsilon, so the next would change nothing.
        if (np.abs(step) * (solution.condition * amplification**2) <= 0.1 * np.abs(free)).all():
            break
    return replace(solution, params=params, precise=True)


def fitted_and_residuals(block: Block, solution: Solution) -> tuple[Array, Array]:
    """``X @ params`` and ``y - X @ params``, as precisely as the solution calls for."""
    if solution.precise:
        fitted, resid, _ = _precise_residuals(_split(block.exog), block.endog, solution.params)
        return fitted, resid
    fitted = block.exog @ solution.params
    return fitted, block.endog - fitted


def _leading(values: Array, exponent: Any, bits: int) -> Array:
    """Values below ``2**exponent``, rounded to multiples of ``2**(exponent - bits)``."""
    carrier = np.ldexp(1.5, exponent - bits + 52)
    rounded = values + carrier
    rounded -= carrier
    return rounded


def _exponent(values: Any) -> Any:
    return np.frexp(values)[1]


def _split(exog: Array) -> tuple[Array, Array, Array]:
    exog = np.asfortranarray(exog)
    largest = np.maximum(exog.max(axis=0), -exog.min(axis=0))
    head = _leading(exog, _exponent(largest), DESIGN_BITS)
    return head, exog - head, largest


def _spare_bits(terms: int) -> int:
    return 52 - DESIGN_BITS - terms.bit_length()


def _two_sum(first: Array, second: Array) -> tuple[Array, Array]:
    total = first + second
    part = total - first
    return total, (first - (total - part)) + (second - part)


def _precise_residuals(design: tuple[Array, Array, Array], endog: Array, params: Array) -> tuple[Array, ...]:
    """Fitted values, residuals, and what rounding took from the residuals."""
    head, tail, largest = design
    exponent = _exponent((largest * np.abs(params)).max()) + 1 - _exponent(largest)
    leading = _leading(params, exponent, _spare_bits(len(params)))
    exact, rest = head @ leading, head @ (params - leading) + tail @ params
    rough, error = _two_sum(endog, -exact)
    return exact + rest, *_two_sum(rough, error - rest)


def _gradient(params: Array, block: Block) -> Array:
    design = head, tail, _ = _split(block.exog)
    _, resid, lost = _precise_residuals(design, block.endog, params)
    resid, lost = block.weighted(resid), block.weighted(lost)
    leading = _leading(resid, _exponent(np.abs(resid).max()), _spare_bits(len(resid)))
    return leading @ head + ((resid - leading + lost) @ head + resid @ tail)
