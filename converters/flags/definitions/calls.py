"""The calls of argparse and `tf.app.flags` in a source, with their arguments worked out."""

import ast
import collections
import dataclasses
import re
from collections.abc import Iterable, MutableMapping
from typing import Any

from converters.flags.definitions.constants import Evaluator, Unknown
from converters.flags.definitions.python_source import PythonSource

_OF_INTEREST = re.compile(
    r"DEFINE_\w+|ArgumentParser|add_argument|add_subparsers|add_parser|set_defaults"
    r"|add_mutually_exclusive_group|parse_known_args|mark_flags?_as_required"
)
_MOST_ROUNDS = 500
_Names = MutableMapping[str, Any]


@dataclasses.dataclass(frozen=True)
class DefiningCall:
    name: str
    line: int
    arguments: list[Any]
    keywords: dict[str, Any]
    is_complete: bool
    """False if a `*` or `**` hides some of its arguments."""

    def argument(self, place: int, *names: str) -> Any:
        if place < len(self.arguments):
            return self.arguments[place]
        return next((self.keywords[name] for name in names if name in self.keywords), None)


def find_calls(source: PythonSource) -> list[DefiningCall]:
    """Lists the flag-defining calls in running order, through constant loops and helpers."""
    walker = _Walker(source)
    walker.run(source.tree.body, walker.globals)
    while waiting := [f for f in walker.functions if f not in walker.entered]:
        called = {
            _last_name(n.func) for f in waiting for n in ast.walk(f) if isinstance(n, ast.Call)
        }
        walker.enter(next((f for f in waiting if f.name not in called), waiting[0]), {})
    return walker.calls


class _Walker:
    def __init__(self, source: PythonSource) -> None:
        self._floors_division = source.floors_division
        self._definers = _definers(source.tree)
        self.globals: _Names = {}
        self.calls: list[DefiningCall] = []
        self.functions: list[ast.FunctionDef] = []
        self.entered: set[ast.FunctionDef] = set()
        self._running: list[ast.FunctionDef] = []

    def run(self, statements: Iterable[ast.stmt], names: _Names) -> None:
        for statement in statements:
            self._statement(statement, names)

    def enter(self, function: ast.FunctionDef, given: _Names) -> None:
        self.entered.add(function)
        if function in self._running:
            return
        parameters = [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]
        unknown = {parameter.arg: Unknown(ast.Name(parameter.arg)) for parameter in parameters}
        self._running.append(function)
        self.run(function.body, collections.ChainMap({**unknown, **given}, self.globals))
        self._running.pop()

    def _statement(self, node: ast.stmt, names: _Names) -> None:
        match node:
            case ast.FunctionDef():
                names[node.name] = Unknown(node)
                if node not in self.functions and node.name in self._definers:
                    self.functions.append(node)
            case ast.ClassDef():
                own: _Names = {}
                self.run(node.body, collections.ChainMap(own, names))
                names.update({f"{node.name}.{name}": value for name, value in own.items()})
            case ast.For():
                self._loop(node, names)
            case ast.With():
                self.run(node.body, names)
            case ast.If() if "__main__" in ast.unparse(node.test):
                self.run(node.body, names)
            case ast.If() | ast.While() | ast.Try():
                self._branches(node, names)
            case _:
                self._simple(node, names)

    def _simple(self, node: ast.stmt, names: _Names) -> None:
        for call in reversed([inner for inner in ast.walk(node) if isinstance(inner, ast.Call)]):
            self._call(call, names)
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    _bind(target, self._value(value, names), names)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                _bind(target, self._value(value, names), names)
            case ast.AugAssign(target=target, op=sign, value=value):
                _bind(target, self._value(ast.BinOp(target, sign, value), names), names)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name() as owner))):
                if isinstance(names.get(owner.id), list | dict):
                    _bind(owner, Unknown(owner), names)  # `append` or the like has changed it.

    def _branches(self, node: ast.If | ast.While | ast.For | ast.Try, names: _Names) -> None:
        """Walks each branch, and keeps only the names that every branch leaves the same."""
        ways = [node.body, node.orelse]
        if isinstance(node, ast.Try):
            ways = [node.body + node.orelse + node.finalbody, *(h.body for h in node.handlers)]
        changes: list[_Names] = [{} for _ in ways]
        for statements, changed in zip(ways, changes, strict=True):
            self.run(statements, collections.ChainMap(changed, names))
        for name in {name for changed in changes for name in changed}:
            values = [c.get(name, names.get(name)) for c in changes if name in c or name in names]
            is_same = all(value == values[0] for value in values)
            names[name] = values[0] if is_same else Unknown(ast.Name(name))

    def _loop(self, node: ast.For, names: _Names) -> None:
        items = self._value(node.iter, names)
        is_known = isinstance(items, list | dict) and len(items) <= _MOST_ROUNDS
        if not (is_known and _may_define(node, self._definers)):
            _bind(node.target, Unknown(node.iter), names)
            self._branches(node, names)
            return
        for item in items:
            _bind(node.target, item, names)
            self.run(node.body, names)

    def _call(self, node: ast.Call, names: _Names) -> None:
        target = self._value(node.func, names) if isinstance(node.func, ast.Name) else None
        callee = target.node if isinstance(target, Unknown) else node.func
        helper = next((f for f in self.functions if f is callee), None)
        name = _last_name(callee)
        if helper is None and not _OF_INTEREST.fullmatch(name):
            return
        call = self._evaluated(node, name, names)
        if helper is None:
            if call not in self.calls:
                self.calls.append(call)
        else:
            self.enter(helper, self._parameters(helper, call))

    def _evaluated(self, node: ast.Call, name: str, names: _Names) -> DefiningCall:
        arguments, keywords, is_complete = list[Any](), dict[str, Any](), True
        for argument in node.args:
            if not isinstance(argument, ast.Starred):
                arguments.append(self._value(argument, names))
            elif isinstance(unpacked := self._value(argument.value, names), list):
                arguments += unpacked
            else:
                is_complete = False
        for keyword in node.keywords:
            value = self._value(keyword.value, names)
            if keyword.arg or isinstance(value, dict):
                keywords |= {keyword.arg: value} if keyword.arg else value
            else:
                is_complete = False
        return DefiningCall(name, node.lineno, arguments, keywords, is_complete)

    def _parameters(self, function: ast.FunctionDef, call: DefiningCall) -> _Names:
        signature = function.args
        order = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        defaults = [self._value(default, self.globals) for default in signature.defaults]
        given = dict(zip(reversed(order), reversed(defaults), strict=False))
        given |= dict(zip(order, call.arguments, strict=False)) | call.keywords
        if signature.vararg:
            given[signature.vararg.arg] = call.arguments[len(order) :]
        if signature.kwarg:
            given[signature.kwarg.arg] = {n: v for n, v in call.keywords.items() if n not in order}
        return given if call.is_complete else {}

    def _value(self, node: ast.expr, names: _Names) -> Any:
        return Evaluator(names, self._floors_division).value(node)


def _bind(target: ast.expr, value: Any, names: _Names) -> None:
    match target:
        case ast.Name() | ast.Attribute():
            names[ast.unparse(target)] = value
        case ast.Subscript(value=container):
            _bind(container, Unknown(container), names)
        case ast.Tuple(elts=targets) | ast.List(elts=targets):
            fits = isinstance(value, list) and len(value) == len(targets)
            for place, inner in enumerate(targets):
                _bind(inner, value[place] if fits else Unknown(inner), names)


def _definers(tree: ast.Module) -> set[str]:
    """Returns the functions, and aliases such as `add = parser.add_argument`, that define flags."""
    nodes = list(ast.walk(tree))
    found = {name for name in map(_last_name, nodes) if _OF_INTEREST.fullmatch(name)}
    named: list[tuple[str, ast.AST]] = [
        (n.name, n) for n in nodes if isinstance(n, ast.FunctionDef)
    ]
    named += [
        (_last_name(node.targets[0]), node.value)
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Attribute)
    ]
    while more := {name for name, node in named if name not in found and _may_define(node, found)}:
        found |= more
    return found


def _may_define(node: ast.AST, definers: set[str]) -> bool:
    return any(name and name in definers for name in map(_last_name, ast.walk(node)))


def _last_name(node: ast.AST) -> str:
    """Returns the last part of a dotted name: `add_argument` for `parser.add_argument`."""
    return str(getattr(node, "attr", "") or getattr(node, "id", ""))
