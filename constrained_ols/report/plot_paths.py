"""Coefficients across many fits."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..errors import ConstrainedOLSError, shorten
from .canvas import MOST_POINTS, RESTRICTED, literal, panels

_MOST_PANELS = 36
_MOST_TICKS = 12


def plot_paths(
    params: pd.DataFrame, lower: pd.DataFrame, upper: pd.DataFrame, title: str, joined: bool
) -> Any:
    """A panel for each column. Fits are ``joined`` into a line when their order means something."""
    number, keys = params.shape[1], params.index
    if number > _MOST_PANELS:
        raise ConstrainedOLSError(
            f"{number} panels are too many to read. Name at most {_MOST_PANELS} coefficients."
        )
    across = 1 if number <= 3 else 2 if number <= 10 else 4
    down = -(-number // across)
    figure, axes = panels(down, across, (7 + 1.6 * across, 0.9 + 1.9 * down), sharex=True, squeeze=False)
    keys = keys.to_timestamp() if isinstance(keys, pd.PeriodIndex) else keys
    on_a_scale = keys.dtype.kind in "iufM" and keys.is_monotonic_increasing
    x = keys.to_numpy() if on_a_scale else np.arange(len(keys))
    step = -(-len(x) // MOST_POINTS)
    for column, ax in enumerate(axes.flat[:number]):
        path, low, high = (table.iloc[:, column].to_numpy() for table in (params, lower, upper))
        if joined or (on_a_scale and len(x) > 60):
            edges = np.arange(0, len(x), step)  # Each drawn step keeps the extremes of the fits within it.
            band = np.fmin.reduceat(low, edges), np.fmax.reduceat(high, edges)
            ax.fill_between(x[edges], *band, color=RESTRICTED, alpha=0.2, linewidth=0)
            ax.plot(x, path, color=RESTRICTED, linewidth=1.2)
        else:
            ax.vlines(x, low, high, color=RESTRICTED, alpha=0.5)
            ax.plot(x, path, "o", color=RESTRICTED, markersize=3.5)
        ax.set_title(literal(shorten(str(params.columns[column]), 50)), fontsize="medium")
        if column >= number - across:
            ax.tick_params(labelbottom=True, axis="x", labelrotation=0 if keys.dtype.kind in "iuf" else 45)
            ax.set_xlabel(literal(", ".join(str(name) for name in keys.names if name is not None)))
        if not on_a_scale:
            ticks = x[:: -(-len(x) // (_MOST_TICKS * (3 if across == 1 else 1)))]
            ax.set_xticks(
                ticks,
                [
                    literal(shorten(", ".join(map(str, key)) if isinstance(key, tuple) else str(key), 30))
                    for key in keys[ticks].tolist()
                ],
            )
    for ax in axes.flat[number:]:
        ax.remove()
    figure.suptitle(title, fontsize="medium")
    return figure
