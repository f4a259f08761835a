"""Reads old code without running it, and looks up each name that it takes from a library."""

import ast
import builtins
import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from legacy_tf1.runtime.names import supply_for
from legacy_tf1.runtime.names.tensorflow import PRIVATE
from legacy_tf1.runtime.python2.detection import evidence_in
from legacy_tf1.runtime.python2.semantics import BUILTINS
from legacy_tf1.runtime.rewriting import lines_of_optional_imports
from legacy_tf1.runtime.sources import NOTEBOOK, read_tree
from legacy_tf1.runtime.traps import trap_in
from legacy_tf1.runtime.views import Missing, Supply, View

Entry = tuple[int, str, str, str]
"""The line, the kind, the name and a note."""

_SKIPPED_FOLDERS = re.compile(r"\..+|site-packages|node_modules")
_TAKEN_OVER = re.compile(r"tensorflow\.(contrib|estimator|examples)\.")


def print_audit(path: str, python: int | None) -> None:
    root = Path(path) if Path(path).is_dir() else Path(path).parent
    files = [Path(path)]
    if Path(path).is_dir():
        found = (file for suffix in (".py", NOTEBOOK) for file in root.rglob(f"*{suffix}"))
        files = sorted(file for file in found if file.is_file() and not _is_skipped(file, root))
    entries = [
        (str(file), *entry) for file in files for entry in sorted(set(_audit(file, root, python)))
    ]
    print(json.dumps(entries))


def _is_skipped(file: Path, root: Path) -> bool:
    return any(map(_SKIPPED_FOLDERS.fullmatch, file.relative_to(root).parent.parts))


@functools.cache
def _own_modules(root: Path) -> set[str]:
    """Scripts often extend their path, so a module anywhere in the project counts."""
    files = (file for file in root.rglob("*.py") if not _is_skipped(file, root))
    names = {name for file in files for name in file.relative_to(root).with_suffix("").parts}
    return names | {root.resolve().name}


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
    optional, own = lines_of_optional_imports(tree), _own_modules(root)
    names = list(_library_names(tree))
    tried = {name.partition(".")[0] for line, name in names if line in optional}
    for line, name in names:
        top = name.partition(".")[0]
        if supply.covers(top) and not (root / f"{top}.py").exists():
            entries = _looked_up(name, supply)
            yield from ((line, *e) for e in entries if e[0] != "missing" or line not in optional)
        elif top not in own and top not in tried:
            yield from ((line, *entry) for entry in _looked_up(name, supply))
    yield from _unknown_to_star_imports(tree, supply, own, is_python_2)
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
        yield "missing", path, f"It needs {error.name or top}, which is not installed."
        return
    except Exception as error:  # An old library may raise anything at its import.
        yield (
            "missing",
            path,
            f"Its import fails with {type(error).__name__}. Try --packages={top}.",
        )
        return
    is_changed_only = path.endswith(("numpy.array", "numpy.asarray", "numpy.reshape"))
    if not is_changed_only and (path in supply.names or path in PRIVATE or _TAKEN_OVER.match(path)):
        yield "supplied", path, ""
    if trap := trap_in(path):
        yield "trap", path, trap


def _unknown_to_star_imports(
    tree: ast.Module, supply: Supply, own: set[str], is_python_2: bool
) -> Iterator[Entry]:
    """Yields the names that nothing binds, and that only a library's `import *` could have."""
    nodes = list(ast.walk(tree))
    stars = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.names[0].name == "*"]
    if not stars or any(n.level or str(n.module).partition(".")[0] in own for n in stars):
        return
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if not isinstance(node.ctx, ast.Load)}
    for field in ("name", "asname", "arg"):
        bound.update(str(getattr(node, field, "")).partition(".")[0] for node in nodes)
    bound.update(vars(builtins), ["__file__"], [*BUILTINS, "execfile"] if is_python_2 else [])
    for node in (node for node in names if node.id not in bound):
        tries = ([*_looked_up(f"{star.module}.{node.id}", supply)] for star in stars)
        if all(entries and entries[0][0] == "missing" for entries in tries):
            yield node.lineno, "missing", node.id, "No `import *` gives it today."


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
