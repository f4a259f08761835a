"""Tells whether a whole program is written in Python 2."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from legacy_tf1.runtime.sources import read_text
from lockstep_common.formats.python2 import modernised, parse

_NAMES = ("xrange", "raw_input", "unicode", "basestring", "unichr", "execfile")
_MODULES = ("cPickle", "cStringIO", "StringIO", "urllib2", "ConfigParser", "Queue", "__builtin__")
_METHODS = ("has_key", "iteritems", "itervalues", "iterkeys")
_ONLY_IN_3 = (ast.JoinedStr, ast.AnnAssign, ast.Nonlocal, ast.YieldFrom, ast.NamedExpr, ast.MatMult)


def python_2_evidence(entry: Path, root: Path) -> str:
    """Says what shows a script, or a file that it imports, to be Python 2, if anything does."""
    return evidence_in(_files_of(entry), root)


def evidence_in(files: Iterable[Path], root: Path) -> str:
    found, pending = [], list(files)
    for file in pending:
        try:
            text = read_text(file)
            tree, syntax = _parsed(text)
        except (OSError, SyntaxError, ValueError):
            continue  # Reported if the file is ever imported.
        if not syntax and any(isinstance(node, _ONLY_IN_3) for node in ast.walk(tree)):
            return ""
        signs = [*syntax, *_signs_in(tree, text)]
        found += [f"{file.name}, line {line}, has {sign}" for line, sign in signs[:1]]
        pending += [f for f in dict.fromkeys(_imported(tree, file, root)) if f not in pending]
    return found[0] if found else ""


def _parsed(text: str) -> tuple[ast.Module, list[tuple[int, str]]]:
    try:
        return parse(text), []
    except SyntaxError as error:
        return parse(modernised(text)), [(error.lineno or 1, "its syntax")]


def _signs_in(tree: ast.Module, text: str) -> Iterator[tuple[int, str]]:
    if re.match(r"#!.*python2", text):
        yield 1, "python2"
    nodes = list(ast.walk(tree))
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    bound |= {n.asname or n.name for n in nodes if isinstance(n, ast.alias)}
    bound |= {n.name for n in nodes if isinstance(n, ast.FunctionDef)}
    for node in _unguarded(tree):
        match node:
            case ast.Name(id=name) if name in _NAMES and bound.isdisjoint((name, "*")):
                yield node.lineno, name
            case ast.Import(names=names) if names[0].name in _MODULES:
                yield node.lineno, names[0].name
            case ast.ImportFrom(module=str(name), level=0) if name in _MODULES:
                yield node.lineno, name
            # pandas has `iteritems` too, and six's take an argument.
            case ast.Call(func=ast.Attribute(attr=name), args=arguments) if name in _METHODS:
                if "pandas" not in text and bool(arguments) == (name == "has_key"):
                    yield node.lineno, name
            case ast.BinOp(left=ast.Name(id="print"), op=ast.RShift()):
                yield node.lineno, "print >>"
            case ast.BinOp(left=value, op=ast.Add()) | ast.Subscript(value=value):
                if (name := _lazy_call(value)) and bound.isdisjoint((name, "*")):
                    yield node.lineno, f"{name}() as a list"


def _lazy_call(node: ast.AST) -> str:
    """Returns the name of a call that gave a list in Python 2, and gives none to add or index."""
    match node:
        case ast.Call(func=ast.Name(id="map" | "filter" | "zip" as name)):
            return name
        case ast.Call(func=ast.Attribute(attr="values" | "items" as name), args=[]):
            return name
    return ""


def _unguarded(node: ast.AST) -> Iterator[ast.AST]:
    """Yields the nodes outside the tests by which code serves both versions."""
    is_test = isinstance(node, ast.If | ast.IfExp)
    asks_version = is_test and re.search(r"version|PY[23]", ast.unparse(node.test))  # type: ignore[attr-defined]
    if not (asks_version or isinstance(node, ast.Try)):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _unguarded(child)


def _imported(tree: ast.Module, file: Path, root: Path) -> Iterator[Path]:
    for node in _unguarded(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = getattr(node, "module", None) or ""
            level = getattr(node, "level", 0)
            folders = file.parents[level - 1 : level] if level else (file.parent, root)
            for name in (f"{base}.{alias.name}" for alias in node.names):
                steps = name.strip(".").split(".")
                paths = (f.joinpath(*steps[:n]) for f in folders for n in range(1, len(steps) + 1))
                yield from (found for path in paths for found in _files_of(path, "__init__.py"))


def _files_of(path: Path, inner: str = "__main__.py") -> list[Path]:
    candidates = [Path(f"{path}.py"), path / inner, *([path] if inner == "__main__.py" else [])]
    return [file for file in candidates if file.is_file()]
