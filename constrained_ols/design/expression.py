"""A factor's Python code, compiled so that each call and comparison passes through a hook.

The hook is what lets a missing value stay missing, and a transform remember what it learned.
"""

from __future__ import annotations

import ast
import keyword
import operator
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from ..errors import DataError

HOOK = "<hook>"
CALLED = "()"  # Marks a name in call position, so that C(g) and a column named C can coexist.
_LENGTH = re.compile(r"len\(.*\)|.*\.(size|shape\[0\])")
ACCESSORS = ("str", "dt", "cat")
OPERATORS: dict[str, Callable[..., Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Mult": operator.mul,
    "Pow": operator.pow,
    "MatMult": operator.matmul,
    "getitem": operator.getitem,
}


class Site(NamedTuple):
    """One hooked place. Its first operand is the function, or the object whose ``path`` is called or read."""

    kind: str  # function, method, attribute or operator
    path: tuple[str, ...]
    names: frozenset[str]  # All that the operands mention.
    counts_rows: bool  # len(x) and the like, which as in np.arange(len(x)) must follow the data in hand.

    @property
    def name(self) -> str:
        """The function, method, attribute or operator."""
        return self.path[-1]


@dataclass
class Expression:
    """A compiled factor. One that is only a variable's name has no ``bytecode``."""

    code: str
    variables: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    bytecode: CodeType | None = None


@lru_cache(maxsize=4096)
def compile_factor(code: str) -> Expression:
    """Compile one factor. Saved fits refer to sites by number, so their order must never change."""
    if code.isidentifier() and not keyword.iskeyword(code):
        return Expression(code, [unicodedata.normalize("NFKC", code)])
    try:
        tree = ast.parse(code, mode="eval")
    except SyntaxError:
        raise DataError(
            f"Can't read {code!r} in the formula. Join terms with +, and write a name that has spaces or "
            f"symbols, or is a Python keyword, as Q({code!r})."
        ) from None
    expression = Expression(code)
    tree = _Rewriter(expression).visit(tree)
    if not isinstance(tree.body, ast.Name):
        expression.bytecode = compile(ast.fix_missing_locations(tree), "<formula>", "eval")
    return expression


class _Rewriter(ast.NodeTransformer):
    def __init__(self, expression: Expression) -> None:
        self.expression = expression
        self.in_arithmetic: set[ast.AST] = set()

    def hooked(
        self, node: ast.AST, kind: str, path: tuple[str, ...], operands: list[Any], keywords: Any = None
    ) -> ast.Call:
        number = ast.Constant(len(self.expression.sites))
        names = {getattr(part, "id", None) or getattr(part, "value", None) for part in ast.walk(node)}
        counts_rows = node not in self.in_arithmetic and bool(_LENGTH.fullmatch(ast.unparse(node)))
        self.expression.sites.append(
            Site(kind, path, frozenset(name for name in names if isinstance(name, str)), counts_rows)
        )
        arguments = [number, *map(self.visit, operands)]
        return ast.Call(ast.Name(HOOK, ast.Load()), arguments, list(map(self.visit, keywords or [])))

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Lambda | ast.comprehension | ast.NamedExpr):
            raise DataError(
                f"{self.expression.code!r} holds a lambda, comprehension or assignment, which formulas don't "
                "allow. Define a function first, or add the result to the data as a column."
            )
        return super().generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        names = self.expression.functions if node.id.endswith(CALLED) else self.expression.variables
        if node.id not in names:
            names.append(node.id)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if isinstance(function, ast.Attribute):
            owner, path = _split_path(function)
            return self.hooked(node, "method", path, [owner, *node.args], node.keywords)
        name = function.id if isinstance(function, ast.Name) else ""
        if name == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            quoted = str(node.args[0].value)
            if quoted not in ("None", "True", "False"):
                return self.visit(ast.Name(quoted, ast.Load()))
        callee = ast.Name(name + CALLED, ast.Load()) if name else function
        return self.hooked(node, "function", (name,), [callee, *node.args], node.keywords)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        owner = node.value
        if isinstance(owner, ast.Attribute) and owner.attr in ACCESSORS:
            return self.hooked(node, "method", (owner.attr, "__getitem__"), [owner.value, node.slice])
        return self.hooked(node, "operator", ("getitem",), [owner, node.slice])

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner, path = _split_path(node)
        return self.hooked(node, "attribute", path, [owner])

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1:
            raise DataError(
                f"Columns can't be compared in a chain in {self.expression.code!r}. Use x.between(a, b)."
            )
        return self.operator(node, node.ops[0], node.left, node.comparators[0])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.BitXor) and isinstance(node.right, ast.Constant):
            raise DataError(f"In {self.expression.code!r}, ^ is not a power. Write I(x**2).")
        self.in_arithmetic |= {node.left, node.right}
        return self.operator(node, node.op, node.left, node.right)

    def operator(self, node: ast.AST, sign: ast.AST, *operands: ast.expr) -> ast.AST:
        name = type(sign).__name__
        if name in OPERATORS:
            return self.hooked(node, "operator", (name,), list(operands))
        return self.generic_visit(node)


def _split_path(node: ast.Attribute) -> tuple[ast.expr, tuple[str, ...]]:
    """``g.str.upper`` acts on ``g``, not on ``g.str``."""
    if isinstance(node.value, ast.Attribute) and node.value.attr in ACCESSORS:
        return node.value.value, (node.value.attr, node.attr)
    return node.value, (node.attr,)
