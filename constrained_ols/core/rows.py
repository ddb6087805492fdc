"""Rows of a regression, read a block at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import xxhash

from .linalg import Array
from .threads import parallel_map

BLOCK_CELLS = 2**18  # Two megabytes: a block and its scratch copy stay in cache.
MOST_SPANS = 16


class Block(NamedTuple):
    """Consecutive rows. The first ``lead`` repeat the end of the block before, for lags."""

    exog: Array
    endog: Array
    weights: Array | None
    clusters: Array | None
    start: int
    lead: int
    is_last: bool

    @property
    def place(self) -> slice:
        """Where the block's own rows stand among all rows."""
        return slice(self.start, self.start + len(self.endog) - self.lead)

    def weighted(self, values: Array) -> Array:
        """``values`` times the weights, which run along the last axis."""
        return values if self.weights is None else values * self.weights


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


def merge(first: Any, second: Any) -> Any:
    """Add the results of two blocks: lists item by item, anything else with ``+``."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, list):
        return [merge(*pair) for pair in zip(first, second, strict=True)]
    return first + second


@dataclass(frozen=True)
class Rows:
    """Rows held in memory.

    ``exog`` may be the caller's own array, of any real type; ``positions`` then picks the rows in
    use, so that dropping a row copies nothing. It may also be anything with a ``shape`` that gives
    rows when indexed. The other arrays hold only the rows in use.
    """

    exog: Any
    endog: Array
    weights: Array | None = None
    clusters: Array | None = None
    positions: Array | None = None

    def __len__(self) -> int:
        return len(self.endog)

    def design(self, which: Any = slice(None)) -> Array:
        """Chosen rows of X, as floats."""
        chosen = self.exog[which if self.positions is None else self.positions[which]]
        return chosen.astype(float, copy=False)

    def take(self, which: Any) -> Rows:
        """Chosen rows, as rows of their own."""
        weights = None if self.weights is None else self.weights[which]
        clusters = None if self.clusters is None else self.clusters[which]
        return Rows(self.design(which), self.endog[which], weights, clusters)

    def block(self, start: int, stop: int, lead: int = 0) -> Block:
        """Rows ``start`` to ``stop``, after up to ``lead`` earlier ones."""
        lead = min(lead, start)
        whole = start == lead and stop >= len(self.endog) and self.positions is None
        part = (
            self
            if whole and getattr(self.exog, "dtype", None) == np.float64
            else self.take(slice(start - lead, stop))
        )
        return Block(part.exog, part.endog, part.weights, part.clusters, start, lead, stop >= len(self))

    def fold(self, function: Callable[[Block], Any], least: int = 0, lead: int = 0) -> Any:
        """Apply ``function`` to blocks of at least ``least`` rows and merge the results in order.

        The tree of merges depends on the shape alone, so the number of threads changes no digit.
        """
        width = self.exog.shape[1] + 2
        size = max(BLOCK_CELLS // width, 2 * width, least, 2 * lead)
        blocks = -(-len(self.endog) // size)
        if blocks < 4:
            return self._span(function, size, lead, 0, max(blocks, 1))
        spans = min(2 * max(1, blocks // 8), MOST_SPANS)  # Few enough that their scratch is small beside X.
        edges = np.linspace(0, blocks, spans + 1).astype(int).tolist()
        with parallel_map() as mapped:
            return reduce(merge, mapped(partial(self._span, function, size, lead), edges[:-1], edges[1:]))

    def _span(self, function: Callable[[Block], Any], size: int, lead: int, low: int, high: int) -> Any:
        if high - low > 1:
            half = partial(self._span, function, size, lead)
            return merge(half(low, (low + high) // 2), half((low + high) // 2, high))
        with np.errstate(all="ignore"):  # Callers look for NaN and inf in the result.
            return function(self.block(low * size, high * size, lead))

    def per_row(self, function: Callable[[Block], Array], dtype: type = float) -> Array:
        """Join the values that ``function`` gives for the rows of each block."""
        out: Array = np.empty(len(self), dtype)

        def fill(block: Block) -> None:
            out[block.place] = function(block)

        self.fold(fill)
        return out

    def fingerprint(self) -> int:
        """A hash of X and y, to notice that their owner has changed them."""
        digest = xxhash.xxh3_64()
        for array in (self.exog, self.endog):
            if array.flags.forc:
                digest.update(array.ravel(order="K").data)
                continue
            step = max(1, BLOCK_CELLS // array[0].size)
            for start in range(0, len(array), step):
                digest.update(array[start : start + step].flatten(order="K").data)
        return digest.intdigest()
