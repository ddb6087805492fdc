"""Keep what a formula took from its caller, in a form that another interpreter can read.

Installed code is kept by name, and the user's own functions as source text: bytecode would not
survive a new version of Python.
"""

from __future__ import annotations

import ast
import inspect
import pickle
import site
import sys
import sysconfig
import types
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..design.builtins import by_name, from_name
from ..design.evaluate import Unavailable
from .archive import encode

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_PLAIN = (type(None), bool, int, float, str, list, tuple, dict)
_DATA = (np.ndarray, np.generic, pd.Series, pd.DataFrame, pd.Index, pd.Timestamp, pd.Timedelta, pd.Period)


def describe(value: Any, inside: tuple[Any, ...] = ()) -> list[Any]:
    """A recipe for ``value``: its kind, then what that kind needs. ``inside`` are its callers."""
    if named := by_name(value):
        return named
    if isinstance(value, Unavailable):
        return ["unavailable", value.description]
    with suppress(
        OSError, TypeError, ValueError, AttributeError, SyntaxError, RuntimeError, pickle.PicklingError
    ):
        if isinstance(value, types.FunctionType) and not _is_installed(value):
            return _describe_function(value, inside)
        is_data = type(value) in _PLAIN or isinstance(value, _DATA)
        recipe = ["value", value] if is_data else ["pickle", pickle.dumps(value, protocol=4).hex()]
        # What is pickled by a name in __main__ would not be there for another process.
        if b"__main__".hex() not in str(encode(recipe, [])):
            return recipe
    return ["unavailable", f"a {type(value).__name__}"]


def rebuild(recipe: list[Any]) -> Any:
    """The value again, or a marker that raises if a prediction needs it."""
    kind, *parts = recipe
    if kind == "function":
        return _rebuild_function(*parts)
    if kind == "unavailable":
        return Unavailable(parts[0])
    try:
        return pickle.loads(bytes.fromhex(parts[0])) if kind == "pickle" else from_name(recipe)
    except (ImportError, AttributeError) as error:
        return Unavailable(f"something that is not installed here ({error})")


def _is_installed(function: types.FunctionType) -> bool:
    home = sys.modules.get(function.__module__)
    importable = getattr(home, function.__qualname__, None) is function
    return (
        importable
        and function.__module__ != "__main__"
        and str(getattr(home, "__file__", "")).startswith(_INSTALLED)
    )


def _describe_function(function: types.FunctionType, inside: tuple[Any, ...]) -> list[Any]:
    if hasattr(function, "_saved_as"):  # It was itself loaded, so it has no file to read.
        return list(function._saved_as)
    if function in inside or hasattr(function, "__wrapped__"):
        raise ValueError("recursive or decorated")
    code = function.__code__
    lines, _ = inspect.findsource(code)
    found = [
        node
        for node in ast.walk(ast.parse("".join(lines)))
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and node.lineno == code.co_firstlineno
        and getattr(node, "name", "<lambda>") == code.co_name
    ]
    (node,) = found  # Two lambdas on one line can't be told apart.
    # Defaults are kept as values, and annotations might name what is not kept.
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for part in ast.walk(node):
        for attribute in ("returns", "annotation") if isinstance(part, ast.FunctionDef | ast.arg) else ():
            setattr(part, attribute, None)
    visible = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)} - {
        *code.co_varnames,
        *code.co_cellvars,
    }
    used = {name: describe(visible[name], (*inside, function)) for name in sorted(names) if name in visible}
    defaults = [describe(value, (*inside, function)) for value in function.__defaults__ or ()]
    named = {
        name: describe(value, (*inside, function)) for name, value in (function.__kwdefaults__ or {}).items()
    }
    if any(recipe[0] == "unavailable" for recipe in (*used.values(), *defaults, *named.values())):
        raise ValueError("it uses something that can't be kept")
    source = ast.unparse(node) if isinstance(node, ast.FunctionDef) else f"function = {ast.unparse(node)}"
    return ["function", source, getattr(node, "name", "function"), used, defaults, named]


def _rebuild_function(
    source: str, name: str, used: dict[str, Any], defaults: list[Any], named: dict[str, Any]
) -> Any:
    space = {key: rebuild(recipe) for key, recipe in used.items()}
    lacking = next((value for value in space.values() if isinstance(value, Unavailable)), None)
    if lacking:
        return lacking
    own: dict[str, Any] = {}
    exec(source, space | {"__name__": "__main__"}, own)
    function = own[name]
    function.__defaults__ = tuple(map(rebuild, defaults))
    function.__kwdefaults__ = {key: rebuild(recipe) for key, recipe in named.items()}
    function._saved_as = ["function", source, name, used, defaults, named]
    return function
