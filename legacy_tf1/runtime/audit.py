"""Reads old code without running it, and looks up each name that it takes from a library."""

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from legacy_tf1.runtime.names import supply_for
from legacy_tf1.runtime.names.tensorflow import PRIVATE
from legacy_tf1.runtime.python2.detection import evidence_in
from legacy_tf1.runtime.rewriting import read_tree
from legacy_tf1.runtime.traps import trap_in
from legacy_tf1.runtime.views import Missing, Supply, View

Entry = tuple[int, str, str, str]
"""The line, the kind, the name and a note."""

_SKIPPED_FOLDERS = re.compile(r"\..+|site-packages|node_modules")
_TAKEN_OVER = re.compile(r"tensorflow\.(contrib|estimator|examples)\.")


def print_audit(path: str, python: int | None) -> None:
    root = Path(path) if Path(path).is_dir() else Path(path).parent
    files = (
        [Path(path)] if Path(path).is_file() else sorted(filter(Path.is_file, root.rglob("*.py")))
    )
    files = [
        f
        for f in files
        if not any(map(_SKIPPED_FOLDERS.fullmatch, f.relative_to(root).parent.parts))
    ]
    entries = [
        (str(file), *entry) for file in files for entry in sorted(set(_audit(file, root, python)))
    ]
    print(json.dumps(entries))


def _audit(file: Path, root: Path, python: int | None) -> Iterator[Entry]:
    evidence = "" if python else evidence_in([file], root)
    is_python_2 = python == 2 or bool(evidence)
    try:
        tree = read_tree(str(file), is_python_2)
    except (OSError, SyntaxError, ValueError, RecursionError) as error:
        line = getattr(error, "lineno", None) or 1
        yield line, "missing", "syntax", f"It cannot be read ({getattr(error, 'msg', error)})."
        return
    if is_python_2:
        yield 1, "supplied", "Python 2", evidence
    supply = supply_for(is_python_2)
    for line, name in _library_names(tree):
        if supply.covers(top := name.partition(".")[0]) and not (root / f"{top}.py").exists():
            yield from ((line, *entry) for entry in _looked_up(name, supply))
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr == "tostring":
            yield node.lineno, "supplied", f".{node.attr}()", ""


def _looked_up(name: str, supply: Supply) -> Iterator[tuple[str, str, str]]:
    top, *steps = name.split(".")
    path = top
    try:
        found: Any = supply.find(top)
        for step in steps:
            if not isinstance(found, ModuleType):
                break  # What follows is an attribute of an object.
            path = f"{found.__name__ if isinstance(found, View) else path}.{step}"
            found = supply.find(path)
    except Missing as error:
        yield "missing", path, str(error).partition("`lockstep run`.")[2].strip() or "It is gone."
        return
    except ImportError as error:
        yield "missing", path, f"It needs {error.name}, which is not installed."
        return
    is_changed_only = path.endswith(("numpy.array", "numpy.asarray", "numpy.reshape"))
    if not is_changed_only and (path in supply.names or path in PRIVATE or _TAKEN_OVER.match(path)):
        yield "supplied", path, ""
    if trap := trap_in(path):
        yield "trap", path, trap


def _library_names(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Yields each import, and each use of an imported name, as a full dotted name."""
    bound: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
            base = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                full = (base + alias.name).removesuffix(".*")
                top = alias.name.partition(".")[0]
                bound[alias.asname or top] = full if alias.asname or base else top
                yield node.lineno, full
    for node in ast.walk(tree):  # As in `slim = tf.contrib.slim`.
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name not in bound:
                if full := _dotted(value, bound):
                    bound[name] = full
    inner = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in ast.walk(tree):
        is_read = isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Load)
        if is_read and node not in inner and (full := _dotted(node, bound)):
            yield node.lineno, full  # type: ignore[attr-defined]


def _dotted(node: ast.AST, bound: dict[str, str]) -> str:
    if isinstance(node, ast.Attribute):
        return (owner := _dotted(node.value, bound)) and f"{owner}.{node.attr}"
    return bound.get(node.id, "") if isinstance(node, ast.Name) else ""
