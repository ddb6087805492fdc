"""Evaluate a formula's factors on a table."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..errors import DataError
from .ambiguity import check_column_not_numbers, check_distinct, is_text
from .builtins import BUILTINS, builtin_name, from_name, picklable
from .expression import CALLED, HOOK, OPERATORS, Expression, Site, compile_factor
from .gaps import ARRAYS, LOOK_UP, Call, apply
from .row_by_row import require_row_by_row
from .table import Table
from .values import label_codes, numbers

_LIBRARIES = ("numpy", "pandas", "scipy", "patsy", "builtins", "math", "constrained_ols")
_ABSENT = object()


@dataclass(frozen=True)
class Unavailable:
    """Stands in for something from the caller's namespace that a saved fit could not keep."""

    description: str


class UnlearnedError(Exception):
    """A transform was reached before it had seen every partition."""

    def __init__(self, site: int, transform: type, call: Call) -> None:
        self.site, self.transform, self.call = site, transform, call


@dataclass
class Scope:
    """Where a formula's names come from, and what its transforms have learned.

    ``columns`` must be in any table that the formula is evaluated on; ``namespace`` holds all else.
    ``learned`` maps a factor's code and a site in it to the attributes of a stateful transform,
    or to a summary such as ``x.mean()``, which predictions must reuse. A ``partitioned`` scope
    allows only operations that treat each row alone.
    """

    columns: list[str] = field(default_factory=list)
    namespace: dict[str, Any] = field(default_factory=dict)
    learned: dict[tuple[str, int], Any] = field(default_factory=dict)
    partitioned: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"namespace": {name: picklable(value) for name, value in self.namespace.items()}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            state, namespace={name: from_name(kept) for name, kept in state["namespace"].items()}
        )

    @classmethod
    def bind(
        cls, codes: Iterable[str], table: Table, caller: patsy.EvalEnvironment
    ) -> tuple[Scope, dict[str, Any]]:
        """Resolve each name as patsy does: the data, then the caller, then the built-in names.

        Also returns the values of the columns, some of which may be arrays of the caller's.
        """
        scope, values, outer = cls(), {}, caller.namespace
        for expression in map(compile_factor, codes):
            for name in expression.functions:
                scope.namespace[name] = _function(name.removesuffix(CALLED), outer)
            for name in expression.variables:
                if name in values:
                    continue
                if name in table:
                    values[name] = table[name]
                    continue
                value = outer.get(name, BUILTINS.get(name, getattr(builtins, name, _ABSENT)))
                bare = expression.bytecode is None
                if value is _ABSENT or (bare and not pd.api.types.is_list_like(value)):
                    raise table.unknown(name)
                arraylike = isinstance(value, np.ndarray | pd.Series | pd.DataFrame) and value.ndim
                if bare or (arraylike and len(value) == len(table)):
                    values[name] = table.conform(value, repr(name))
                else:
                    scope.namespace[name] = (
                        value.copy() if arraylike or type(value) in (list, dict) else value
                    )
        scope.columns = list(values)
        return scope, values

    def variables(self, codes: Iterable[str]) -> list[str]:
        """The columns that some factors use."""
        used = dict.fromkeys(name for code in codes for name in compile_factor(code).variables)
        return [name for name in used if name not in self.namespace]

    def evaluate(self, code: str, values: dict[str, Any], table: Table, learning: bool = False) -> Any:
        """One factor's value. Without ``learning``, a transform with no state raises ``UnlearnedError``."""
        expression = compile_factor(code)
        if expression.bytecode is None:
            return values[expression.variables[0]]
        names = {HOOK: partial(self._hook, expression, table.index, learning), "__builtins__": {}}
        for name in expression.variables + expression.functions:
            value = names[name] = values[name] if name in values else self.namespace[name]
            if is_text(value):
                names[name] = _without_blanks(value)
            elif isinstance(value, Unavailable):
                plain = name.removesuffix(CALLED)
                raise DataError(
                    f"{code!r} needs {plain!r}, {value.description}, which is not in the saved fit. "
                    f"Supply it: load(path, namespace={{{plain!r}: ...}})."
                )
        if "Q" + CALLED in names:
            names["Q" + CALLED] = table.__getitem__
        try:
            return eval(expression.bytecode, names)
        except (DataError, UnlearnedError):
            raise
        except Exception as error:
            for name in expression.variables:
                if is_text(values.get(name)):
                    check_column_not_numbers(name, values[name])
            if "outermost knots" in str(error):
                raise DataError(
                    f"{code!r} has no value beyond the range that it was fitted on. Widen that with "
                    "lower_bound= and upper_bound=, or use cr(), which extends as a line."
                ) from None
            raise DataError(f"Can't evaluate {code!r}: {type(error).__name__}: {error}") from error

    def _hook(
        self,
        expression: Expression,
        index: pd.Index,
        learning: bool,
        number: int,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        site, key = expression.sites[number], (expression.code, number)
        function, args, name = _resolve(site, args)
        transform = getattr(function, "__patsy_stateful_transform__", None)
        call = Call(
            function, args, kwargs, index, takes_tables=name in LOOK_UP or bool(transform and name != "te")
        )
        if transform:
            instance = transform()
            for column in call.columns() if name in BUILTINS else ():  # These would take text and dates too.
                numbers(str(getattr(column, "name", None) or expression.code), column, index).take(
                    slice(None)
                )
            if key not in self.learned:
                complete = call.complete(call.gaps())
                if not learning:
                    raise UnlearnedError(number, transform, complete)
                self.learn(key, transform, [(complete.args, complete.kwargs)])
            vars(instance).update(self.learned[key])
            return apply(replace(call, function=instance.transform), "", opaque=False)
        if key in self.learned:
            return self.learned[key]
        if self.partitioned:
            require_row_by_row(expression.code, site, name, call)
        if learning and name in ("Eq", "NotEq", "isin"):
            for column in filter(is_text, call.columns()):
                check_distinct(str(column.name), column.dropna().unique().tolist())
        result = apply(call, name, opaque=name == "")
        if (
            learning
            and not site.counts_rows
            and _is_summary(result, len(index))
            and site.names & {*self.columns}
        ):
            self.learned[key] = result
        return result

    def learn(self, key: tuple[str, int], transform: type, chunks: Iterable[tuple[Any, Any]]) -> None:
        """Show a stateful transform its arguments, a chunk of rows at a time, and keep its state."""
        instance = transform()
        for args, kwargs in chunks:
            instance.memorize_chunk(*args, **kwargs)
        instance.memorize_finish()
        self.learned[key] = vars(instance)


def _function(name: str, outer: Any) -> Any:
    for value in (outer.get(name), BUILTINS.get(name), getattr(builtins, name, None)):
        if callable(value):
            return BUILTINS.get(builtin_name(value) or "", value)
    advice = f"Did you mean np.{name}?" if hasattr(np, name) else "Define or import it first."
    raise DataError(f"The formula calls {name!r}, but there is no such function. {advice}")


def _resolve(site: Site, args: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...], str]:
    """The function at a site, its arguments, and its name; the name is empty for a user's own."""
    if site.kind == "operator":
        return OPERATORS[site.name], args, site.name
    if site.kind == "attribute":
        return lambda owner: reduce(getattr, site.path, owner), args, site.name
    if site.kind == "method" and isinstance(args[0], ARRAYS):
        return (
            lambda owner, *rest, **named: reduce(getattr, site.path, owner)(*rest, **named),
            args,
            site.name,
        )
    function = reduce(getattr, site.path, args[0]) if site.kind == "method" else args[0]
    if known := builtin_name(function):
        return BUILTINS[known], args[1:], known
    home = getattr(function, "__module__", None) or type(function).__module__
    from_library = home.partition(".")[0] in _LIBRARIES and not isinstance(function, np.vectorize)
    return function, args[1:], getattr(function, "__name__", site.name) if from_library else ""


def _is_summary(result: Any, rows: int) -> bool:
    """Whether columns were boiled down to a number or a few, as by ``x.mean()``."""
    return pd.api.types.is_scalar(result) or (isinstance(result, np.ndarray) and 2 * result.size < rows)


def _without_blanks(column: pd.Series) -> pd.Series:
    """Text with its blank labels missing, as they are when the column is used bare."""
    with suppress(TypeError):  # Lists are not labels, and have no blanks.
        absent = label_codes(column)[0] < 0
        return column.mask(absent) if absent.any() else column
    return column
