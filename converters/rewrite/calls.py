"""Reads the parts of a call."""

import ast
from collections.abc import Callable
from typing import Any

from converters.rewrite.source import Source


def argument(call: ast.Call, position: int, *names: str) -> Any:
    """Returns the argument at a position or of one of these names, if the call has it."""
    if 0 <= position < len(call.args) and not any(
        isinstance(a, ast.Starred) for a in call.args[: position + 1]
    ):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def method_name(node: Any) -> str:
    """Returns the last name of what a call calls."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def operand(source: Source, node: ast.AST) -> Callable[[], str]:
    """Returns a function that gives a node's text, in brackets unless it binds tightly."""
    tight = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant, ast.List, ast.ListComp)
    return lambda: source.of(node) if isinstance(node, tight) else f"({source.of(node)})"
