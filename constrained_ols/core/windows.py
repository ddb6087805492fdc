"""The factors of many ranges of rows at once: groups, or rolling and expanding windows.

Rows are only ever merged into a factor, never taken out, so a row that has left a window leaves
no rounding error behind.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .factor import factorize
from .linalg import Array, triangular
from .rows import BLOCK_CELLS, Rows, augmented

TILE = 8


def range_tables(rows: Rows, starts: Array, stops: Array) -> Array:
    """The factor table of rows ``starts[i]:stops[i]``, for starts and stops that never decrease.

    Neighbouring windows share most of their rows. The shared core of each tile of windows is
    factored once, by the same method, and each window adds only its own few rows to it.
    """
    width = rows.exog.shape[1] + 2
    first = np.arange(0, len(starts), TILE)
    core_starts, core_stops = starts[np.minimum(first + TILE, len(starts)) - 1], stops[first]
    if len(starts) == 1 or (core_stops - core_starts).min() < 2 * width:
        return _separately(rows, starts, stops)
    tile = np.arange(len(starts)) // TILE
    before = core_starts[tile] - starts
    extra = before + stops - core_stops[tile]
    if extra.max() * width > BLOCK_CELLS:
        left, right = _separately(rows, starts, starts + before), _separately(rows, core_stops[tile], stops)
        added = np.concatenate([left, right], axis=1)
    else:
        offset = np.arange(extra.max())
        skip = (offset >= before[:, None]) * (core_stops - core_starts)[tile, None]
        added = _gathered(rows, starts[:, None] + offset + skip, offset < extra[:, None])
    cores = range_tables(rows, core_starts, core_stops)
    return triangular(np.concatenate([cores[tile], added], axis=1))


def padded_stacks(rows: Rows, starts: Array, stops: Array) -> Iterator[tuple[Array, Array]]:
    """Ranges of about the same length, as their numbers and a stack of their weighted ``[1 | X | y]``.

    Short ones are padded with zeros. Empty ranges, and those longer than a block, are left out.
    """
    width, lengths = rows.exog.shape[1] + 2, stops - starts
    fitting = (lengths > 0) & (lengths * width <= BLOCK_CELLS)
    classes = np.ceil(2 * np.log2(np.maximum(lengths, 1)))
    for size_class in np.unique(classes[fitting]):
        members = np.flatnonzero((classes == size_class) & fitting)
        offset = np.arange(lengths[members].max())
        step = BLOCK_CELLS // (len(offset) * width)
        for part in np.split(members, range(step, len(members), step)):
            yield part, _gathered(rows, starts[part, None] + offset, offset < lengths[part, None])


def _separately(rows: Rows, starts: Array, stops: Array) -> Array:
    """Factor each range from its own rows."""
    width = rows.exog.shape[1] + 2
    tables, left = np.zeros((len(starts), width, width)), stops > starts
    for members, stack in padded_stacks(rows, starts, stops):
        tables[members], left[members] = triangular(stack), False
    for number in np.flatnonzero(left):
        tables[number] = factorize(rows.take(slice(starts[number], stops[number]))).table
    return tables


def _gathered(rows: Rows, positions: Array, real: Array) -> Array:
    """A stack of weighted ``[1 | X | y]`` from a grid of row numbers, zero where not ``real``."""
    chosen = rows.take(np.where(real, positions, 0))
    table = augmented(chosen.exog, chosen.endog, chosen.weights)
    table[~real] = 0.0
    return table
