"""Apply one operation to columns without misreading a missing value or overflowing an integer."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.linalg import Array
from .table import tidy

# The value in a row depends on other rows.
ACROSS_ROWS = frozenset(
    "shift diff pct_change ffill bfill interpolate rolling expanding ewm groupby transform rank "
    "roll convolve gradient cumsum cumprod cummax cummin duplicated arange len".split()
)
# These either exist to deal with gaps, or carry them along correctly unaided.
SEE_GAPS = ACROSS_ROWS | frozenset(
    "fillna isna isnull notna notnull isnan isfinite combine_first replace fmax fmin to_numeric C "
    "all_levels I Q Mult Pow index name size shape dtype loc iloc".split()
)
# These pick among values by a condition. Only a gap in the condition leaves the choice unknown.
CHOOSE = frozenset({"where", "mask", "select"})
MAY_OVERFLOW = frozenset("Mult Pow power square multiply pow mul prod cumprod apply map pipe".split())


@dataclass(frozen=True)
class Call:
    """A function with its arguments, some of which are columns on ``index``."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    index: pd.Index

    def is_column(self, value: Any) -> bool:
        """Whether ``value`` has an entry for each row."""
        if isinstance(value, np.ndarray):
            # Beside a real column, a flat array of the same length is a coincidence, such as knots.
            if value.ndim == 0 or (value.ndim == 1 and any(isinstance(arg, pd.Series) for arg in self.args)):
                return False
        elif not isinstance(value, pd.Series | pd.DataFrame):
            return False
        return len(value) == len(self.index)

    def columns(self) -> Iterator[Any]:
        """The arguments that are columns, also inside lists."""
        for value in (*self.args, *self.kwargs.values()):
            yield from filter(self.is_column, value if isinstance(value, list | tuple) else (value,))

    def changed(self, change: Callable[[Any], Any]) -> Call:
        """The same call with ``change`` made to each column."""
        visit = partial(self._visit, change)
        kwargs = {name: visit(value) for name, value in self.kwargs.items()}
        return replace(self, args=tuple(map(visit, self.args)), kwargs=kwargs)

    def _visit(self, change: Callable[[Any], Any], value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(self._visit(change, item) for item in value)
        return change(value) if self.is_column(value) else value

    def gaps(self, conditions_only: bool = False) -> Array | None:
        """The rows in which some column is missing, or None if there are none."""
        found = None
        for column in self.columns():
            if conditions_only and not _is_gappy_condition(column):
                continue
            absent = np.asarray(pd.isna(column))
            if absent.any():
                absent = np.any(absent, axis=1) if absent.ndim > 1 else absent
                found = absent if found is None else found | absent
        return found

    def complete(self, gaps: Array | None) -> Call:
        """The same call on the rows without gaps."""
        if gaps is None:
            return self
        return replace(self.changed(lambda column: _tidied(column[~gaps])), index=self.index[~gaps])

    def run(self) -> Any:
        """Make the call. A flat result with an entry for each row becomes a tidy column."""
        result = self.function(*self.args, **self.kwargs)
        flat = (
            isinstance(result, np.ndarray | pd.api.extensions.ExtensionArray | pd.Index) and result.ndim == 1
        )
        if flat and len(result) == len(self.index) and next(self.columns(), None) is not None:
            result = pd.Series(result, index=self.index, copy=False)
        return _tidied(result)


def apply(call: Call, name: str, opaque: bool) -> Any:
    """Make the call. ``opaque`` marks a function of the user's, whose ways with gaps are unknown."""
    call = call.changed(_tidied)
    if (opaque or name in MAY_OVERFLOW) and any(map(_is_integer, call.columns())):
        return _without_overflow(call, name, opaque)
    return _around_gaps(call, name, opaque)


def _without_overflow(call: Call, name: str, opaque: bool) -> Any:
    """Work in integers, as patsy does, unless floats give another answer."""
    wide = call.changed(lambda column: column.astype(float) if _is_integer(column) else column)
    try:
        whole = _around_gaps(call, name, opaque)
    except ValueError:  # NumPy refuses negative powers of integers.
        return _around_gaps(wide, name, opaque)
    with suppress(TypeError, ValueError, LookupError, AttributeError):  # It needs integers, or gives labels.
        real = _around_gaps(wide, name, opaque)
        if not np.allclose(whole, real, rtol=1e-9, atol=0, equal_nan=True):
            return real
    return whole


def _around_gaps(call: Call, name: str, opaque: bool) -> Any:
    told = name.startswith("nan") or "fill_value" in call.kwargs or "na" in call.kwargs
    if not opaque and (name in SEE_GAPS or told):
        return call.run()
    choosing = not opaque and name in CHOOSE
    gaps = call.gaps(conditions_only=choosing)
    if gaps is None:
        return call.run()
    if opaque:
        return _opaque(call, gaps)
    if gaps.all():
        return pd.Series(np.nan, index=call.index)
    return _with_gaps(call.complete(gaps).run(), gaps, call.index)


def _opaque(call: Call, gaps: Array) -> Any:
    """Give a user's function pandas' own missing value, which it can fill or pass on but not misread.

    One that refuses that value, or leaves pandas for NumPy, gets no say about the rows with gaps.
    """
    nullable = call.changed(lambda column: column.astype("Float64") if _is_float(column) else column)
    with suppress(TypeError, ValueError, AttributeError):
        result = nullable.function(*nullable.args, **nullable.kwargs)
        labelled = isinstance(result, pd.Series | pd.DataFrame)
        # Text has no missing value that a comparison passes on, so a plain True or False is suspect.
        if labelled and not (result.ndim == 1 and result.dtype in (np.bool_, np.int64)):
            return _tidied(result)
    try:
        result = call.run()
    except (TypeError, ValueError, AttributeError):
        return _with_gaps(call.complete(gaps).run(), gaps, call.index)
    return (
        _with_gaps(result[~gaps], gaps, call.index)
        if np.ndim(result) and len(result) == len(gaps)
        else result
    )


def _with_gaps(result: Any, gaps: Array, index: pd.Index) -> Any:
    """Spread a result for the complete rows over all rows."""
    if not isinstance(result, pd.Series | pd.DataFrame | np.ndarray) or result.shape[:1] != ((~gaps).sum(),):
        return result
    source = np.where(gaps, -1, (~gaps).cumsum() - 1)
    if result.ndim > 1:
        values = pd.api.extensions.take(np.asarray(result, dtype=float), source, allow_fill=True)
        return pd.DataFrame(values, index, result.columns) if isinstance(result, pd.DataFrame) else values
    values = pd.Series(result).astype("boolean") if result.dtype == bool else pd.Series(result)
    return tidy(pd.Series(values.array.take(source, allow_fill=True), index=index))


def _tidied(value: Any) -> Any:
    return tidy(value) if isinstance(value, pd.Series) else value


def _is_integer(column: Any) -> bool:
    return column.ndim == 1 and column.dtype.kind in "iu"


def _is_float(column: Any) -> bool:
    return isinstance(column, pd.Series) and column.dtype.kind == "f"


def _is_gappy_condition(column: Any) -> bool:
    return isinstance(column, pd.Series) and isinstance(column.dtype, pd.BooleanDtype)
