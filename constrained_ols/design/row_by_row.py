"""The operations that give the same values on partitions as on the whole table."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..errors import DataError
from .expression import Site
from .gaps import Call

_ELEMENTWISE = frozenset(
    "C I all_levels abs round around clip where mask select between astype fillna combine_first "
    "isna isnull notna notnull nan_to_num to_numeric to_datetime to_numpy values copy "
    "column_stack sinc str dt eq ne lt le gt ge add sub mul div truediv floordiv mod pow radd "
    "rsub rmul rdiv".split()
)
# Elementwise in their first column. A second one would be searched as a whole.
_LOOKUPS = frozenset("isin map apply replace digitize interp polyval cut".split())


def require_row_by_row(code: str, site: Site, name: str, call: Call) -> None:
    """Raise unless each row of the result is known to depend on that row alone."""
    columns = sum(1 for _ in call.columns())
    if not columns or site.kind == "operator" or isinstance(call.function, np.vectorize):
        return
    if site.path[0] in ("str", "dt") and len(site.path) > 1:
        safe = name not in ("cat", "get_dummies")
    elif name == "cut":  # A number of bins would be spread over each partition's own range.
        safe = pd.api.types.is_list_like(
            call.kwargs.get("bins", call.args[-1] if len(call.args) < 2 else call.args[1])
        )
    else:
        ufunc = isinstance(call.function, np.ufunc) and call.function.signature is None
        safe = ufunc or (name in _ELEMENTWISE and "method" not in call.kwargs and "limit" not in call.kwargs)
        safe = safe or (name in _LOOKUPS and columns == 1)
    if not safe:
        raise across_partitions(code, site.name)


def across_partitions(code: str, what: str) -> DataError:
    """The error for an operation that might look beyond its own row."""
    return DataError(
        f"In {code!r}, {what!r} may depend on other rows, so it can't be evaluated a partition at a time. "
        "Compute it with Dask and assign it to a column first. center() and standardize() work as they are, "
        "and a function of one value works as x.map(function)."
    )
