"""The operations that give the same values on partitions as on the whole table."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..errors import DataError
from .expression import Site
from .gaps import LOOK_UP, Call

_SPELLED = {"getitem": "[...]", "MatMult": "@"}
_ELEMENTWISE = frozenset(
    "C I all_levels abs round around clip where mask select between astype fillna combine_first isna "
    "isnull notna notnull nan_to_num to_numeric to_numpy values copy column_stack sinc str dt eq ne lt le "
    "gt ge add sub mul div truediv floordiv mod pow radd "
    "rsub rmul rdiv".split()
)


def require_row_by_row(code: str, site: Site, name: str, call: Call) -> None:
    """Raise unless each row of the result is known to depend on that row alone."""
    if next(call.columns(), None) is not None and not _is_row_by_row(site, name, call):
        raise DataError(
            f"In {code!r}, {_SPELLED.get(name, site.name)!r} may depend on other rows, so it can't be "
            "evaluated a partition at a time. Compute it with Dask and assign it to a column first. "
            "center() and standardize() work as they are, and a function of one value works as "
            "x.map(function)."
        )


def _is_row_by_row(site: Site, name: str, call: Call) -> bool:
    if site.kind == "operator":
        return name not in _SPELLED or not call.is_column(call.args[name == "MatMult"])
    if site.path[0] in ("str", "dt") and len(site.path) > 1:
        return name not in ("cat", "get_dummies")
    if name == "cut":  # A number of bins would be spread over each partition's own range.
        return pd.api.types.is_list_like(call.kwargs.get("bins", call.args[1] if call.args[1:] else None))
    if name == "to_datetime":  # Each partition would guess a format of its own.
        return bool({"format", "unit"} & {*call.kwargs})
    if name in LOOK_UP:  # A second column would be searched as a whole.
        return len(list(call.columns())) == 1
    if isinstance(call.function, np.ufunc | np.vectorize):
        return call.function.signature is None
    return name in _ELEMENTWISE and not {"method", "limit"} & {*call.kwargs}
