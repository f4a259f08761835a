"""Finds all that a call may fetch, where the program puts its fetches together as it runs.

Each such expression becomes a name, and the step returns the results that it is asked for by name.
"""

import ast
import itertools
import re
from collections.abc import Iterator
from typing import Any

from converters.rewrite.calls import argument, method_name
from converters.rewrite.flow import assignments_to
from converters.rewrite.project import Project, own_nodes, parameters
from lockstep_common.surveys import Kind, path_of


class NotByName(Exception):
    """A fetch is no plain path, or its path stands for several things."""


def is_added_to_unseen(project: Project, fetches: Any) -> bool:
    """Returns whether a statement that never ran may change what a name fetches."""
    if not isinstance(fetches, ast.Name):
        return False
    fillers = assignments_to(project.source(fetches).function_of(fetches), fetches.id)
    return len(fillers) > 1 and not all(map(project.has_run, fillers))


def wanted_in(project: Project, fetches: Any) -> list[Any]:
    """Returns the expressions that become names, or none if the fetches are always the same."""
    try:
        found = list(dict.fromkeys(_Finder(project, fetches).leaves(fetches)))
    except NotByName:
        return []
    is_inside = set(found) <= set(ast.walk(fetches))
    varies = any(isinstance(node, ast.IfExp) for node in ast.walk(fetches)) or any(
        not isinstance(step, ast.Constant) for leaf in found for step in split(leaf)[1]
    )
    return found if varies or not is_inside else []


def split(leaf: Any) -> tuple[Any, list[Any]]:
    """Returns the path of `losses[i]`, and its subscripts."""
    steps: list[Any] = []
    while isinstance(leaf, ast.Subscript):
        leaf, steps = leaf.value, [leaf.slice, *steps]
    return leaf, steps


def names_for(wanted: list[Any]) -> dict[str, str]:
    """Returns the name for each path among them."""
    names: dict[str, str] = {}
    for path in dict.fromkeys(path_of(split(leaf)[0]) for leaf in wanted):
        name = path.rpartition(".")[2]
        names[path] = path.replace(".", "_") if name in names.values() else name
    return names


def replace_by_names(project: Project, wanted: list[Any]) -> None:
    """`losses[i]` becomes `f"losses/{i}"`."""
    names = names_for(wanted)
    for leaf in wanted:
        (path, steps), source = split(leaf), project.source(leaf)

        def spelled(path: Any = path, steps: list[Any] = steps, source: Any = source) -> str:
            parts = [source.of(step) for step in steps]
            name = names[path_of(path)] + "/{}" * len(steps)
            if all(re.fullmatch(r"[\w. +-]+", part) for part in parts):
                return (
                    "f" * bool(parts) + '"' + name.format(*(f"{{{part}}}" for part in parts)) + '"'
                )
            return f'"{name}".format({", ".join(parts)})'

        source.replace(leaf, spelled)


class _Finder:
    def __init__(self, project: Project, fetches: Any) -> None:
        self._project, self._reads = project, set(ast.walk(fetches))
        self._names: set[Any] = set()

    def leaves(self, node: Any) -> Iterator[Any]:
        if (parts := _parts_of(node)) is not None:
            for part in parts:
                yield from self.leaves(part)
        elif isinstance(node, ast.Name) and (values := self._given_to(node)) is not None:
            for value in values:
                self._reads.update(ast.walk(value))
                yield from self.leaves(value)
        else:
            path, steps = split(node)
            is_sliced = any(isinstance(step, ast.Slice | ast.Tuple) for step in steps)
            if not path_of(path) or is_sliced or self._is_a_loops(path):
                raise NotByName
            if steps and self._project.holds(path, Kind.TENSOR, Kind.VARIABLE):
                raise NotByName
            yield node

    def _given_to(self, name: ast.Name) -> list[Any] | None:
        """Returns what is put into a name, unless the program has other uses for that."""
        project = self._project
        function = project.source(name).function_of(name)
        if (function, name.id) in self._names:
            return []
        fillers = assignments_to(function, name.id)
        values = [_value_in(statement) for statement in fillers]
        allowed = self._reads.union(*map(ast.walk, fillers))
        uses = (n for n in own_nodes(function) if isinstance(n, ast.Name) and n.id == name.id)
        is_for_more = any(n not in allowed and not self._is_tested(n) for n in uses)
        names = [parameter.arg for parameter in parameters(function)]
        if is_for_more or not all(map(_only_arranges, values)) or not (fillers or name.id in names):
            return None
        self._names.add((function, name.id))
        return values + (self._arguments(function, names, name.id) if name.id in names else [])

    def _is_tested(self, node: ast.AST) -> bool:
        parent = self._project.source(node).parent(node)
        return isinstance(parent, ast.Compare) or getattr(parent, "test", None) is node

    def _arguments(self, function: Any, names: list[str], name: str) -> list[Any]:
        project = self._project
        frames = [f for f in project.frames_of[function] if project.survey.frames[f].name]
        calls = [project.call_of(frame) for frame in frames]
        if not all(project.survey.frames[f].is_direct for f in frames) or None in calls:
            raise NotByName
        named = (call for call in project.walk(ast.Call) if method_name(call) == function.name)
        calls += itertools.filterfalse(project.has_run, named)
        place = names.index(name) - (names[0] == "self")
        return list(filter(None, (argument(call, place, name) for call in dict.fromkeys(calls))))

    def _is_a_loops(self, path: ast.AST) -> bool:
        function = self._project.source(path).function_of(path)
        loops = (n for n in own_nodes(function) if isinstance(n, ast.For | ast.comprehension))
        targets = {path_of(node) for loop in loops for node in ast.walk(loop.target)}
        return path_of(path).partition(".")[0] in targets


def _parts_of(node: Any) -> list[Any] | None:
    match node:
        case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Dict(values=parts):
            return list(parts)
        case ast.BinOp(op=ast.Add()) if _parts_of(node.left) or _parts_of(node.right):
            return [node.left, node.right]
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.Constant(value=None):
            return []
    return None


def _value_in(statement: Any) -> Any:
    if isinstance(statement, ast.Expr):
        return statement.value.args[-1] if statement.value.args else None  # type: ignore[attr-defined]
    is_unpacked = isinstance(getattr(statement, "targets", [None])[0], ast.Tuple | ast.List)
    return None if is_unpacked else statement.value


def _only_arranges(node: Any) -> bool:
    parts = _parts_of(node)
    return bool(path_of(split(node)[0])) if parts is None else all(map(_only_arranges, parts))
