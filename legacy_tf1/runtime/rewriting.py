"""Compiles the user's files in memory, with the few changes that a table of names cannot make."""

import ast
import builtins
import functools
import sys
import tokenize
from collections.abc import Callable, Collection, Mapping
from types import CodeType
from typing import Any

from legacy_tf1.runtime.python2 import semantics
from legacy_tf1.runtime.python2.translation import Python2Meaning, call
from lockstep_common.formats.python2 import modernised, parse

REMOVED_METHODS: Mapping[str, Callable[[Any], Any]] = {
    "tostring": lambda owner: owner.tobytes,
    "fromstring": lambda owner: owner.frombytes,
}
"""Methods that types written in C have lost, and what stands for each."""


def read_tree(file: str, is_python_2: bool) -> ast.Module:
    with tokenize.open(file) as source:
        text = source.read()
    return parse(modernised(text, file) if is_python_2 else text, file)


def compile_old(file: str, is_python_2: bool) -> CodeType:
    return _compiled(read_tree(file, is_python_2), file, is_python_2)


def _compiled(tree: ast.Module, file: str, is_python_2: bool, mode: str = "exec") -> CodeType:
    methods = {*REMOVED_METHODS, *(semantics.METHODS if is_python_2 else ())}
    tree = _OldCalls(methods).visit(Python2Meaning(tree).visit(tree) if is_python_2 else tree)
    whole = ast.Expression(tree.body[-1].value) if mode == "eval" else tree
    return compile(ast.fix_missing_locations(whole), file, mode, dont_inherit=True)


def _compile_text(text: Any, mode: str, divides_exactly: bool) -> Any:
    """Compiles what Python 2 code hands to `eval` or `exec`."""
    if not isinstance(text, str):
        return text
    tree = parse(modernised(text.strip() if mode == "eval" else text))
    tree.body[:0] = parse("from __future__ import division").body if divides_exactly else []
    return _compiled(tree, "<string>", True, mode)


def _execfile(file: str, *namespaces: Any) -> None:
    caller = sys._getframe(1)
    exec(compile_old(file, True), *namespaces or (caller.f_globals, caller.f_locals))


@functools.cache
def builtins_for(is_python_2: bool) -> Any:
    """Returns the built-in names for the user's modules, with those that the rewriting calls."""
    vars(builtins).update(
        _lockstep_method=_method, _lockstep_number=_number, _lockstep_format=_format
    )
    own = {"_lockstep_compile": _compile_text, "execfile": _execfile, **semantics.BUILTINS}
    vars(builtins).update({name: own[name] for name in own if name.startswith("_lockstep")})
    return _Builtins(vars(builtins) | own) if is_python_2 else builtins


class _Builtins(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return vars(builtins)[name]  # Added later, as gettext's `_` is.


class _OldCalls(ast.NodeTransformer):
    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr not in self._names or not isinstance(node.ctx, ast.Load):
            return node
        return call("_lockstep_method", node, node.value, ast.Constant(node.attr))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.BinOp(left=ast.Constant(value=str()), op=ast.Mod()):
                return call("_lockstep_format", node, node.left, node.right)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(func=ast.Name(id="float" | "int"), args=[value]):
                if not isinstance(value, ast.Starred):
                    node.args = [call("_lockstep_number", value, value)]
        return node


def _number(value: Any) -> Any:
    """Unwraps an array of one element, which NumPy once took for a number."""
    is_single = type(value).__module__ == "numpy" and getattr(value, "size", 0) == 1
    return value.item() if is_single else value


def _format(template: str, values: Any) -> str:
    try:
        return template % values
    except TypeError:
        return template % tuple(map(_number, values if isinstance(values, tuple) else (values,)))


def _method(owner: Any, name: str) -> Any:
    if name in semantics.METHODS:
        return semantics.method(owner, name)
    is_lost = not hasattr(owner, name) and hasattr(owner, "tobytes")
    return REMOVED_METHODS[name](owner) if is_lost else getattr(owner, name)
