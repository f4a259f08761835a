"""The value of an expression that is made of constants, worked out without running any code."""

import ast
import dataclasses
import math
import operator
import posixpath
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

_LARGEST = 100_000
"""Of a text's or list's length and a number's bits, so that `9 ** 9 ** 9` cannot stall us."""
_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
}
_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (int, float, str, bool, len, min, max, dict)},
    **dict.fromkeys(("list", "tuple"), list),
    **dict.fromkeys(("range", "xrange"), range),
    **dict.fromkeys(("os.path.join", "path.join", "osp.join"), posixpath.join),
    "long": int,
    "sorted": sorted,
}
_METHODS = ("format", "join", "lower", "upper", "strip", "replace", "split", "keys", "items")
_NUMBERS = {
    f"{module}.{name}": value
    for module in ("math", "np", "numpy")
    for names, value in {
        "inf Inf infty Infinity PINF": math.inf,
        "NINF": -math.inf,
        "nan NaN": math.nan,
        "pi": math.pi,
        "e": math.e,
    }.items()
    for name in names.split()
} | {"sys.maxsize": sys.maxsize, "sys.maxint": sys.maxsize}


@dataclasses.dataclass(frozen=True)
class Unknown:
    """What only running the program would tell, or what is no data, such as `int` or a function."""

    node: ast.AST

    @property
    def source(self) -> str:
        return self.node.name if isinstance(self.node, ast.FunctionDef) else ast.unparse(self.node)


class _NotConstant(Exception):
    pass


class Evaluator:
    def __init__(self, names: Mapping[str, Any], floors_division: bool) -> None:
        self._names, self._floors_division = names, floors_division

    def value(self, node: ast.expr) -> Any:
        """Returns the value, in which tuples are lists, or an `Unknown`."""
        if isinstance(node, ast.Name | ast.Attribute):
            name = ast.unparse(node)
            return self._names.get(name, _NUMBERS.get(name, Unknown(node)))
        try:
            value = self._evaluate(node)
            return list(value) if isinstance(value, range) else value
        except (_NotConstant, ArithmeticError, LookupError, TypeError, ValueError, AttributeError):
            return Unknown(node)

    def _known(self, node: ast.expr) -> Any:
        value = self.value(node)
        if isinstance(value, Unknown):
            raise _NotConstant
        return value

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=bytes() as content):
                return content.decode()
            case ast.Constant(value=None | bool() | int() | float() | str() as constant):
                return constant
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return [self._known(item) for item in items]
            case ast.Dict(keys=keys, values=values) if None not in keys:
                pairs = zip(keys, values, strict=True)
                return {self._known(key): self.value(value) for key, value in pairs if key}
            case ast.Subscript(value=container, slice=key):
                return self._known(container)[self._known(key)]
            case ast.UnaryOp(op=sign, operand=operand):
                return _OPERATORS[type(sign)](self._known(operand))
            case ast.BinOp(left=left, op=sign, right=right):
                return self._binary(self._known(left), sign, self._known(right))
            case ast.IfExp(test=test, body=if_true, orelse=if_false):
                return self._known(if_true if self._known(test) else if_false)
            case ast.JoinedStr(values=pieces):
                return "".join(self._known(piece) for piece in pieces)
            case ast.FormattedValue(value=inner, conversion=-1, format_spec=None):
                return str(self._known(inner))
            case ast.Call():
                return _bounded(self._call(node))
        raise _NotConstant

    def _binary(self, left: Any, sign: ast.operator, right: Any) -> Any:
        are_whole = isinstance(left, int) and isinstance(right, int)
        match sign:
            case ast.Div() if are_whole and self._floors_division:
                return left // right
            case ast.Mod() if isinstance(left, str):
                return _template(left) % (tuple(right) if isinstance(right, list) else right)
            case ast.Pow() | ast.LShift() if are_whole and left.bit_length() * right > _LARGEST:
                raise _NotConstant
            case ast.Mult() if not are_whole:
                sizes = [len(x) if isinstance(x, str | list) else x for x in (left, right)]
                if str in map(type, (left, right)) or list in map(type, (left, right)):
                    _bounded(range(sizes[0] * sizes[1]))
        return _bounded(_OPERATORS[type(sign)](left, right))

    def _call(self, node: ast.Call) -> Any:
        arguments = [self._known(argument) for argument in node.args]
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in node.keywords}
        name = ast.unparse(node.func)
        if name != "dict" and any(isinstance(value, Unknown) for value in keywords.values()):
            raise _NotConstant
        if name in _FUNCTIONS and name not in self._names:
            return _FUNCTIONS[name](*arguments, **keywords)
        if not isinstance(node.func, ast.Attribute) or node.func.attr not in _METHODS:
            raise _NotConstant
        owner = self._known(node.func.value)
        method = getattr(_template(owner) if node.func.attr == "format" else owner, node.func.attr)
        result = method(*arguments, **keywords)
        if isinstance(owner, dict):
            return [list(item) if isinstance(item, tuple) else item for item in result]
        return result


def _template(text: str) -> str:
    """Checks a format string: it may have no attribute access and no huge width."""
    if re.search(r"\{[^}:]*[.\[]|[%{][^%{}\s]*(\d{5}|\*)", text):
        raise _NotConstant
    return text


def _bounded(value: Any) -> Any:
    size = len(value) if isinstance(value, str | list | range) else 0
    if isinstance(value, complex) or size > _LARGEST:
        raise _NotConstant
    if isinstance(value, int) and value.bit_length() > 1024:
        raise _NotConstant
    return value
