"""Apply one operation to columns without misreading a missing value or overflowing an integer."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.linalg import Array
from .table import tidy

# These exist to deal with gaps.
FILL = frozenset(
    "fillna isna isnull notna notnull isnan isfinite nan_to_num combine_first ffill bfill interpolate".split()
)
# These look at neighbouring rows, so they must see the rows with gaps too.
ACROSS_ROWS = frozenset(
    "shift diff pct_change rolling expanding ewm groupby transform rank roll convolve gradient "
    "cumsum cumprod cummax cummin duplicated".split()
)
# These carry gaps along correctly unaided.
CARRY = frozenset(
    "replace fmax fmin to_numeric C all_levels I Q Mult getitem index name len size shape dtype loc iloc "
    "values to_numpy array asarray Categorical".split()
)
SEE_GAPS = FILL | ACROSS_ROWS | CARRY
# These pick among values by a condition. Only a gap in the condition leaves the choice unknown.
CHOOSE = frozenset({"where", "mask", "select"})
# These look their first column up in a table, which by chance may be as long as the data.
LOOK_UP = frozenset("isin map apply replace digitize interp polyval cut".split())
ARRAYS = (pd.Series, pd.DataFrame, np.ndarray, pd.Index, pd.api.extensions.ExtensionArray)
_FAILURES = (TypeError, ValueError, AttributeError)
MAY_OVERFLOW = frozenset("Mult Pow power square multiply pow mul prod cumprod apply map pipe".split())


@dataclass(frozen=True)
class Call:
    """A function with its arguments, some of which are columns on ``index``.

    If it ``takes_tables``, a flat array after the first argument is a table, such as knots, and no column.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    index: pd.Index
    takes_tables: bool = False

    def is_column(self, value: Any) -> bool:
        """Whether ``value`` has an entry for each row."""
        if not isinstance(value, ARRAYS) or value.shape[:1] != (len(self.index),):
            return False
        is_bare = value.ndim == 1 and not isinstance(value, pd.Series)
        return not (self.takes_tables and is_bare and value is not next(iter(self.args), None))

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

    def gaps(self) -> Array | None:
        """The rows in which some column is missing, or None if there are none."""
        found = None
        for column in self.columns():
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
        """Make the call."""
        return _tidied(self.function(*self.args, **self.kwargs))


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
    gaps = _condition(call).gaps() if name in CHOOSE else call.gaps()
    if gaps is None:
        return call.run()
    if opaque:
        return _opaque(call, gaps)
    try:
        return _with_gaps(call.complete(gaps).run(), gaps, call.index)
    except _FAILURES:
        if not gaps.all():
            raise
    # With no value at all there is no type either. Missing booleans pass through any later step.
    return pd.Series(pd.NA, call.index, dtype="boolean")


def _condition(call: Call) -> Call:
    """Just the condition of a choice: NumPy's first argument, or the second of a method."""
    position = int(call.function not in (np.where, np.select))
    named = {name: value for name, value in call.kwargs.items() if name.startswith("cond")}
    return replace(call, args=call.args[position : position + 1], kwargs=named)


def _opaque(call: Call, gaps: Array) -> Any:
    """Call a function of the user's. It has a say about gaps only if its code shows that it knows of them.

    Such a function gets pandas' own missing value, which a comparison passes on.
    """
    used = _names_used(call.function)
    if used & (FILL | ACROSS_ROWS):
        nullable = call.changed(lambda column: column.astype("Float64") if _is_float(column) else column)
        with suppress(*_FAILURES):
            result = nullable.run()
            if used & FILL or isinstance(result, pd.Series | pd.DataFrame):
                return result
    try:
        result = call.run()
    except _FAILURES:
        return _with_gaps(call.complete(gaps).run(), gaps, call.index)
    if used & FILL or not call.is_column(result):
        return result
    return _with_gaps(result[~gaps], gaps, call.index)


def _names_used(function: Any) -> set[str]:
    """The names in a function's code, and in that of the functions that it calls by name."""
    names: set[str] = set()
    waiting = [function]
    while waiting:
        function = inspect.unwrap(waiting.pop())
        function = getattr(function, "func", function)
        if inspect.isfunction(function):
            new = {*function.__code__.co_names, *function.__code__.co_freevars} - names
            names |= new
            visible = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
            waiting += [visible[name] for name in new if inspect.isfunction(visible.get(name))]
    return names


def _with_gaps(result: Any, gaps: Array, index: pd.Index) -> Any:
    """Spread a result for the complete rows over all rows."""
    if not isinstance(result, ARRAYS) or result.shape[:1] != ((~gaps).sum(),):
        return result
    source = np.where(gaps, -1, (~gaps).cumsum() - 1)
    if result.ndim > 1:
        values = pd.api.extensions.take(np.asarray(result, dtype=float), source, allow_fill=True)
        return pd.DataFrame(values, index, result.columns) if isinstance(result, pd.DataFrame) else values
    values = pd.Series(result).astype("boolean") if result.dtype == bool else pd.Series(result)
    spread = pd.Series(values.array.take(source, allow_fill=True), index=index)
    return spread if gaps.all() else tidy(spread)


def _tidied(value: Any) -> Any:
    return tidy(value) if isinstance(value, pd.Series) else value


def _is_integer(column: Any) -> bool:
    return column.ndim == 1 and column.dtype.kind in "iu"


def _is_float(column: Any) -> bool:
    return isinstance(column, pd.Series) and column.dtype.kind == "f"
