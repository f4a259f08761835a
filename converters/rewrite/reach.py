"""Tells the code that only other settings lead to from the code that a longer run might reach."""

import ast
from typing import Any

from converters.rewrite.flow import Flow
from converters.rewrite.project import Project
from lockstep_common.surveys import path_of


def is_for_other_settings(flow: Flow, node: ast.AST, asked: frozenset[Any] = frozenset()) -> bool:
    """Returns whether each way to a node that never ran is closed, however long the loops go on."""
    project = flow.project
    source = project.source(node)
    choices = (outer for outer in source.ancestors(node) if isinstance(outer, ast.If))
    if any(_chose_otherwise(flow, choice, node) for choice in choices):
        return True
    function = source.function_of(node)
    if not isinstance(function, ast.FunctionDef) or function.name.startswith("__"):
        return False
    mentions = (
        own
        for own in project.walk(ast.Name, ast.Attribute)
        if path_of(own).rpartition(".")[2] == function.name
        and project.was_imported(project.source(own))
    )
    return function in asked or all(
        not project.has_run(own) and is_for_other_settings(flow, own, asked | {function})
        for own in mentions
    )


def _chose_otherwise(flow: Flow, choice: ast.If, node: ast.AST) -> bool:
    """Returns whether it was decided once, and the graph ran in the branch without the node."""
    project = flow.project
    way = {node, *project.source(node).ancestors(node)}
    own, other = choice.body, choice.orelse
    own, other = (other, own) if way.isdisjoint(own) else (own, other)
    if way.isdisjoint(own) or any(map(project.has_run, own)):
        return False
    if "__name__" in ast.unparse(
        choice.test
    ):  # The file is a script too, but not in these commands.
        return True
    taken = {inner for statement in other for inner in ast.walk(statement)}
    for run in project.survey.runs:
        calls = [project.node_at(run.frame, run.span), *map(project.call_of, flow.stack(run.frame))]
        if found := [place for place, call in enumerate(calls) if call in taken]:
            callers = filter(None, calls[found[-1] + 1 :])
            return not any(_is_in_a_loop(project, own) for own in (choice, *callers))
    return False


def _is_in_a_loop(project: Project, node: ast.AST) -> bool:
    outer = project.source(node).ancestors(node)
    return any(isinstance(own, ast.For | ast.While) for own in outer)
