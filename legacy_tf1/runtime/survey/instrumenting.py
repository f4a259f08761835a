"""Makes a syntax tree report its statements, its expressions' values, and its Session calls."""

import ast
from typing import Any

from legacy_tf1.runtime.old_operators import Rewriter, call
from lockstep_common.surveys import Span, call_run_in_turn, changed_paths, span_of

_WATCHED = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare),
    *(ast.IfExp, ast.BoolOp, ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.DictComp),
)
_RUNNING = ("run", "eval", "train")
"""The last is slim's loop."""
files: dict[str, None] = {}
places: list[tuple[str, Span]] = []
"""The file and the span for each number that instrumented code reports."""


class Reporting(Rewriter):
    """Create it before the tree gets its old meaning, and let it visit the tree afterwards."""

    def __init__(self, tree: ast.Module, file: str) -> None:
        super().__init__(tree)
        self._file, files[file] = file, None
        self._hooks: set[ast.AST] = set()
        """Those that stand for a called function, and have the span of the whole call."""
        nodes = list(ast.walk(tree))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        self._spans = {
            span_of(node)
            for node in nodes
            if isinstance(node, _WATCHED)
            and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            and (id(node) not in called)
        }
        self._sessions = {
            span_of(node): ast.unparse(vars(running.func)["value"])
            for node in nodes
            if (running := call_run_in_turn(node))
        }
        self._changed = {
            span_of(node): [(span_of(path), ast.unparse(path)) for path in changed_paths(node)]
            for node in nodes
            if isinstance(node, ast.stmt)
        }

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.JoinedStr | ast.arg | ast.pattern) and not _has_calls(node):
            return node
        if (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Call)
            and hasattr(node, "lineno")
        ):
            is_hook = hasattr(node.func, "lineno") and span_of(node.func) == span_of(node)
            self._hooks.update([node.func] * is_hook)
        new: Any = super().visit(node)
        if getattr(node, "end_lineno", None) is None or node in self._hooks:
            return new
        span = span_of(node)
        if isinstance(node, ast.For) and span in self._sessions:
            new.iter = call("survey.in_turn", node, new.iter, _parsed(self._sessions[span], node))
        if isinstance(node, ast.stmt):
            return self._reported(new, span)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if span not in self._spans or not is_read or not isinstance(node, _WATCHED):
            return new
        self._spans.remove(span)  # The hooks of the old meaning share it, and lie further out.
        number = self._number(span)
        if isinstance(new, ast.Call) and getattr(new.func, "attr", "") in _RUNNING:
            new.func = call("survey.calling", node, number, new.func)
        return call("survey.saw", node, number, new)

    def _reported(self, statement: ast.stmt, span: Span) -> list[ast.stmt]:
        is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        if is_text or is_future or span not in self._changed:
            return [statement]
        reports = [call("survey.ran", statement, self._number(span))]
        for own, text in self._changed.pop(span):
            path = _parsed(text, statement)
            reports.append(call("survey.wrote", statement, self._number(own), path))
        first, *later = (ast.copy_location(ast.Expr(report), statement) for report in reports)
        return [first, statement, *later]

    def _number(self, span: Span) -> ast.Constant:
        places.append((self._file, span))
        return ast.Constant(len(places) - 1)


def _parsed(text: str, place: ast.AST) -> ast.expr:
    expression = ast.parse(text, mode="eval").body
    for part in ast.walk(expression):
        ast.copy_location(part, place)
    return expression


def _has_calls(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Call) for inner in ast.walk(node))
