"""Refuses a list of fetches that a step would spell out, although settings decide what it holds."""

import ast
from typing import Any

from converters.rewrite.flow import assignments_to
from converters.rewrite.links import Gathered
from converters.rewrite.project import CannotRewrite, Project
from converters.rewrite.wiring import Wiring
from lockstep_common.surveys import Kind, changed_paths, path_of


def check_fetch_lists(project: Project, wiring: Wiring) -> None:
    for node, link in wiring.fetches.items():
        lists = project.values_at(node) if isinstance(link, Gathered) else []
        for statement, first in (pair for own in lists for pair in _fillers(project, own)):
            if _depends_on_settings(project, statement, first):
                raise CannotRewrite(
                    project.place(statement),
                    "This gathers fetches by a count or an index, which a step would freeze.",
                    "Write the fetches into the call of the Session.",
                )


def _fillers(project: Project, number: int) -> list[tuple[Any, Any]]:
    """Returns each statement that filled a container, with the one that began it."""
    times = (time for time, event in enumerate(project.survey.events) if event.value == number)
    if (node := next((project.nodes[time] for time in times), None)) is None:
        return []
    source = project.source(node)
    statement = source.statement_of(node)
    paths = changed_paths(statement) if path_of(node) else []
    function = source.function_of(node)
    found = [own for path in paths for own in assignments_to(function, path_of(path))]
    return [(own, found[0]) for own in found] or [(node, statement)]


def _depends_on_settings(project: Project, filler: Any, first: ast.stmt) -> bool:
    source = project.source(filler)
    loops = set(source.ancestors(filler)) - set(source.ancestors(first))
    if any(isinstance(outer, ast.For | ast.While) for outer in loops):
        return True
    return any(
        isinstance(node, ast.ListComp | ast.DictComp)
        or (
            isinstance(node, ast.Subscript)
            and not isinstance(node.slice, ast.Constant)
            and project.holds(node, Kind.TENSOR, Kind.OP, Kind.CONTAINER)
        )
        for node in ast.walk(filler)
    )
