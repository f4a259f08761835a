"""Compiles the user's files in memory, with the changes that a table of names cannot make."""

import ast
import builtins
import functools
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from legacy_tf1.runtime import hooks
from legacy_tf1.runtime.old_operators import OldOperators
from legacy_tf1.runtime.python2 import semantics
from legacy_tf1.runtime.python2.translation import Python2Meaning, future_features
from legacy_tf1.runtime.sources import read_tree
from lockstep_common.formats.python2 import modernised, parse

optional_imports: set[tuple[str, int]] = set()
"""The files and lines of the imports whose failure the user's code is ready for."""
renaming_imports: set[tuple[str, int, str]] = set()
"""The file, the line and the module of each `import a.b as c`."""
instrument: Callable[[ast.Module, str], ast.NodeTransformer] | None = None
"""Makes a further pass for a file, from its tree as the author wrote it."""


def compile_old(file: str, is_python_2: bool) -> CodeType:
    tree = read_tree(file, is_python_2)
    optional_imports.update((file, line) for line in lines_of_optional_imports(tree))
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.Import)):
        renaming_imports.update((file, node.lineno, a.name) for a in node.names if a.asname)
    return _compiled(tree, file, is_python_2, last_pass=instrument and instrument(tree, file))


def lines_of_optional_imports(tree: ast.Module) -> set[int]:
    attempts = (node for node in ast.walk(tree) if isinstance(node, ast.Try) and node.handlers)
    tried = (inner for node in attempts for line in node.body for inner in ast.walk(line))
    return {node.lineno for node in tried if isinstance(node, ast.Import | ast.ImportFrom)}


def _compiled(
    tree: ast.Module, file: str, is_python_2: bool, mode: str = "exec", last_pass: Any = None
) -> CodeType:
    rounds_down = is_python_2 and "division" not in future_features(tree)
    operators = OldOperators(tree, rounds_down)
    if is_python_2:
        Python2Meaning(tree, file).visit(tree)
    operators.visit(tree)
    if last_pass:
        last_pass.visit(tree)
    last = tree.body[-1] if mode == "eval" else None
    whole = ast.Expression(last.value) if isinstance(last, ast.Expr) else tree
    return compile(ast.fix_missing_locations(whole), file, mode, dont_inherit=True)


def _compile_text(text: Any, mode: str, divides_exactly: bool) -> Any:
    """Compiles what Python 2 code hands to `eval` or `exec`."""
    if not isinstance(text, str | bytes):
        return text
    text = text if isinstance(text, str) else text.decode()
    tree = parse(modernised(text.strip() if mode == "eval" else text))
    tree.body[:0] = parse("from __future__ import division").body if divides_exactly else []
    return _compiled(tree, "<string>", True, mode)


def _execfile(file: str, *namespaces: Any) -> None:
    caller = sys._getframe(1)
    exec(compile_old(file, True), *namespaces or (caller.f_globals, caller.f_locals))


def globals_for(is_python_2: bool) -> dict[str, Any]:
    """Returns what each of the user's modules starts with.

    The hooks are among them so that cloudpickle takes them along to another process.
    """
    return {"_lockstep": hooks, "__builtins__": _builtins_for(is_python_2)}


@functools.cache
def _builtins_for(is_python_2: bool) -> Any:
    vars(builtins).update(_lockstep=hooks, _lockstep_compile=_compile_text)
    own = {"execfile": _execfile, **semantics.BUILTINS}
    return _Builtins(vars(builtins) | own) if is_python_2 else builtins


class _Builtins(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return vars(builtins)[name]  # Added later, as gettext's `_` is.
