"""Compiles the user's files in memory, with the few changes that a table of names cannot make."""

import ast
import builtins
import functools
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
    tree = read_tree(file, is_python_2)
    methods = {*REMOVED_METHODS, *(semantics.METHODS if is_python_2 else ())}
    tree = _OldMethods(methods).visit(Python2Meaning(tree).visit(tree) if is_python_2 else tree)
    return compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)


@functools.cache
def builtins_for(is_python_2: bool) -> Any:
    """Returns the built-in names for the user's modules, with those that the rewriting calls."""
    vars(builtins)["_lockstep_method"] = _method
    return _Builtins(vars(builtins) | semantics.BUILTINS) if is_python_2 else builtins


class _Builtins(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return vars(builtins)[name]  # Added later, as gettext's `_` is.


class _OldMethods(ast.NodeTransformer):
    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr not in self._names or not isinstance(node.ctx, ast.Load):
            return node
        return call("_lockstep_method", node, node.value, ast.Constant(node.attr))


def _method(owner: Any, name: str) -> Any:
    if name in semantics.METHODS:
        return semantics.method(owner, name)
    is_lost = not hasattr(owner, name) and hasattr(owner, "tobytes")
    return REMOVED_METHODS[name](owner) if is_lost else getattr(owner, name)
