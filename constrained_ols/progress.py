"""Progress bars that appear only once the work has proved long."""

from __future__ import annotations

from typing import Any

DELAY_SECONDS = 2.0


def progress_bar(total: int, unit: str, shown: bool, items: Any = None) -> Any:
    """A tqdm bar, for use in a ``with`` statement. Iterating it counts off ``items``."""
    from tqdm import tqdm

    return tqdm(items, total=total, unit=unit, delay=DELAY_SECONDS, disable=not shown, leave=False)
