"""One of the author's files, and the edits that leave all else in it as it was."""

import ast
import dataclasses
import io
import itertools
import re
import tokenize
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lockstep_common.formats.python2 import parse
from lockstep_common.surveys import Span, span_of

Text = str | Callable[..., str]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
BODIES = ("body", "orelse", "finalbody")
_WIDTH = 100
_QUOTED_NEWLINE = "\0"
"""Stands for a line break inside a string, after which no indentation may be added."""


def indented(text: str, indent: str) -> str:
    return "".join(indent + line if line.strip() else line for line in _lines(text))


def _lines(text: str) -> list[str]:
    return re.findall(r".*\n|.+", text)


def _dedented(text: str, indent: str) -> str:
    if "\t" not in indent:  # A tab after spaces would change its width as the line moves.
        text = re.sub(r"(?m)^ +\t[ \t]*", lambda found: found[0].expandtabs(), text)
    return "".join(
        line.removeprefix(indent) if line.startswith(indent) else line.lstrip(" \t")
        for line in _lines(text)
    )


_NODE, _LISTING, _BODY = range(3)
"""The ranks of edits. Of two on one range, that of the higher rank lies around the other."""


class _Edit(NamedTuple):
    start: int
    end: int
    change: Callable[[str], str]
    rank: int = _NODE
    wraps: bool = False


@dataclasses.dataclass
class _Placement:
    """What happens around one statement. All texts are unindented, and end with a line break."""

    ahead: list[str] = dataclasses.field(default_factory=list)
    """These go above its comments too."""
    before: list[Text] = dataclasses.field(default_factory=list)
    after: list[Text] = dataclasses.field(default_factory=list)
    instead: Text | None = None
    keeps_comments: bool = True


@dataclasses.dataclass
class _Listing:
    dropped: set[ast.AST] = dataclasses.field(default_factory=set)
    added: list[Text] = dataclasses.field(default_factory=list)


class Source:
    def __init__(self, path: str, name: str, text: str) -> None:
        """`path` is where it ran, and `name` its place in the project."""
        self.path, self.name = path, name
        self.original = text = text.rstrip("\n") + "\n" if text.strip() else text
        self.tree = parse(text, name)
        self.nodes: dict[Span, list[Any]] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        for node in ast.walk(self.tree):
            self._parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            if hasattr(node, "lineno"):
                self.nodes.setdefault(span_of(node), []).append(node)
        self._rows = _lines(text)
        self._starts = [0, *itertools.accumulate(map(len, self._rows))]
        self._text = self._with_quoted_newlines_hidden(text)
        self._edits: list[_Edit] = []
        self._placements: dict[ast.stmt, _Placement] = {}
        self._listings: dict[ast.AST, _Listing] = {}
        self._laid_out: set[int] = set()
        indents = re.findall(r":[ \t]*(?:#.*)?\n(?:\s*\n)*([ \t]+)\S", text)
        self.indent: str = min(indents, key=len, default="    ")
        """One level, as the author writes it."""

    def parent(self, node: ast.AST) -> Any:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[Any]:
        while (node := self.parent(node)) is not None:
            yield node

    def statement_of(self, node: ast.AST) -> Any:
        return next(n for n in (node, *self.ancestors(node)) if isinstance(n, ast.stmt))

    def function_of(self, node: ast.AST) -> Any:
        """Returns the function in whose body a node lies, or else the module."""
        for inner, outer in itertools.pairwise((node, *self.ancestors(node))):
            body = getattr(outer, "body", None)
            if isinstance(outer, FUNCTIONS) and (
                inner is body or (type(body) is list and inner in body)
            ):
                return outer
        return self.tree

    def body_of(self, statement: ast.stmt) -> list[ast.stmt]:
        bodies = (getattr(self.parent(statement), name, ()) for name in BODIES)
        return next(body for body in bodies if isinstance(body, list) and statement in body)

    def place(self, node: Any) -> str:
        return f"{self.name}:{getattr(node, 'lineno', 1)}"

    def replace(self, node: ast.AST, text: Text) -> None:
        """Replaces a node. A function is called at the end, and may ask for the text of parts."""
        self._edits.append(_Edit(*self._range(node), lambda _: _text_of(text)))

    def wrap(self, node: ast.AST, change: Callable[..., Any]) -> None:
        """Changes whatever text the earlier edits give a node."""
        self._edits.append(_Edit(*self._range(node), change, wraps=True))

    def drop(self, owner: Any, item: Any) -> None:
        """Takes an argument from a call, a parameter from a function, or an item from a list."""
        item = self.parent(item) if isinstance(self.parent(item), ast.keyword) else item
        self._listing(owner).dropped.add(item)

    def add(self, owner: Any, text: Text) -> None:
        """Gives a call or a function one more keyword."""
        self._listing(owner).added.append(text)

    def instead_of(self, statement: ast.stmt, text: Text, keeps_comments: bool = True) -> None:
        """Puts whole lines, or none, in the place of a statement."""
        placement = self._placement(statement)
        placement.instead, placement.keeps_comments = text, keeps_comments

    def before(self, statement: ast.stmt, text: Text) -> None:
        self._placement(statement).before.append(text)

    def first_in(self, function: Any, text: str) -> None:
        """Puts lines at the start of a function, after its docstring."""
        if ast.get_docstring(function):
            self.after(function.body[0], text)
        else:
            self._placement(function.body[0]).ahead.append(text)

    def after(self, statement: ast.stmt, text: Text) -> None:
        placement = self._placement(statement)
        (placement.before if isinstance(statement, ast.Return) else placement.after).append(text)

    def of(self, node: Any) -> str:
        """Returns a node's text with all edits, as it stands in its line."""
        return self._rendered(
            *self._range(node), (_BODY if isinstance(node, ast.Tuple) else _LISTING, 0)
        )

    def alone(self, node: Any) -> str:
        """Returns an expression's text for a statement that is not indented."""
        first, *rest = _lines(self.of(node))
        text = first + _dedented("".join(rest), self._indent_of(self.statement_of(node)))
        is_loose = rest and not isinstance(node, ast.Call | ast.List | ast.Dict | ast.ListComp)
        return f"({text})" if is_loose else text

    def lines_of(self, statement: ast.stmt, with_comments: bool = True) -> str:
        """Returns a statement as unindented lines, with the comments above it and beside it."""
        start, end = self._range(statement)
        beside = self.comment_beside(statement)
        indent = self._indent_of(statement)
        own = _dedented(indent + self._rendered(start, end) + beside, indent)
        return self.comments_above(statement) * with_comments + own

    def comment_beside(self, statement: ast.stmt) -> str:
        """Returns the rest of its last line, unless another statement stands there."""
        rest = self._text[self._range(statement)[1] : self._starts[statement.end_lineno or 0]]
        return rest if re.fullmatch(r"\s*(#.*)?\n", rest) else "\n"

    def comments_above(self, statement: ast.stmt) -> str:
        start = self._start_with_comments(statement)
        own = self._starts[_first_line(statement) - 1]
        return _dedented(self._text[start:own], self._indent_of(statement))

    def laid_out(self, body: list[ast.stmt]) -> str:
        """Returns statements as unindented lines, with what has been placed around them."""
        parts = []
        for statement in body:
            placement = self._placements.get(statement, _Placement())
            own = (
                self.lines_of(statement, False)
                if placement.instead is None
                else _text_of(placement.instead)
            )
            above = self.comments_above(statement) if placement.keeps_comments else ""
            parts += [
                *placement.ahead,
                above,
                *map(_text_of, placement.before),
                own,
                *map(_text_of, placement.after),
            ]
        return "".join(parts)

    def listed(self, node: ast.AST, items: list[str], used: int) -> str:
        """Joins the items that replace a node's, on lines of their own if they are long."""
        statement = self.statement_of(node)
        indent, text = self._indent_of(statement), ", ".join(items)
        start = len(indent) + used + 20
        if "\n" not in text and start + len(text) <= _WIDTH:
            return text
        gap = f"\n{indent}{self.indent}"
        is_short = "\n" not in text and len(gap) + len(text) <= _WIDTH
        return gap + (text if is_short else f",{gap}".join(items))

    def block(self, head: str, body: str) -> str:
        """Returns a compound statement."""
        return f"{head}:\n{indented(body.lstrip(chr(10)), self.indent)}"

    def result(self) -> str:
        return self._rendered(0, len(self._text), (_BODY + 1, 0)).replace(_QUOTED_NEWLINE, "\n")

    def _listing(self, owner: Any) -> _Listing:
        if owner in self._listings:
            return self._listings[owner]
        listing = self._listings[owner] = _Listing()
        items = self._items_of(owner)
        if items:
            start, end = items[0][1], items[-1][2]
        else:
            is_call = isinstance(owner, ast.Call)
            start = end = (
                self._range(owner)[1] - 1
                if is_call
                else self._text.index("(", self._offset(owner.lineno, owner.col_offset)) + 1
            )

        def spell(_: str) -> str:
            kept = [(n, item) for n, item in enumerate(items) if item[0] not in listing.dropped]
            parts: list[tuple[str, str, Any]] = []
            for number, (node, first, last) in kept:
                gap = self._text[items[number - 1][2] : first] if parts else ""
                parts.append((gap, self._rendered(first, last), node))
            is_last = parts and parts[-1][1].startswith("**")
            added = [(", " if parts else "", _text_of(text), None) for text in listing.added]
            parts[len(parts) - bool(is_last) : len(parts) - bool(is_last)] = added
            gaps = ["", *(gap or ", " for gap, _, _ in parts[1:])]
            return "".join(gap + text for gap, (_, text, _) in zip(gaps, parts, strict=False))

        self._edits.append(_Edit(start, end, spell, _LISTING))
        return listing

    def _items_of(self, owner: Any) -> list[tuple[Any, int, int]]:
        """Returns each item with its range, which takes in its brackets, stars and default."""
        defaults: dict[Any, Any] = {}
        nodes: list[Any]
        if isinstance(owner, FUNCTIONS):
            given = owner.args
            nodes = [*given.posonlyargs, *given.args]
            defaults = dict(zip(reversed(nodes), reversed(given.defaults), strict=False))
            defaults |= dict(zip(given.kwonlyargs, given.kw_defaults, strict=True))
            nodes += filter(None, [given.vararg, *given.kwonlyargs, given.kwarg])
        else:
            nodes = [*owner.args, *owner.keywords] if isinstance(owner, ast.Call) else owner.elts
        items, limit = [], self._range(owner)
        for node in sorted(nodes, key=self._range):
            first, last = self._range(node)[0], self._range(defaults.get(node) or node)[1]
            first = len(self._text[:first].rstrip("*")) if isinstance(node, ast.arg) else first
            opened = self._text[first:last].count("(") - self._text[first:last].count(")")
            while isinstance(node, ast.arg) and opened > 0:
                last, opened = self._text.index(")", last) + 1, opened - 1
            while (
                (before := self._text[:first].rstrip()).endswith("(")
                and (closing := re.match(r"\s*\)", self._text[last:]))
                and last + closing.end() < limit[1]
                and not isinstance(node, ast.arg)
            ):
                first, last = len(before) - 1, last + closing.end()
            items.append((node, first, last))
        return items

    def _placement(self, statement: ast.stmt) -> _Placement:
        body = self.body_of(statement)
        if id(body) not in self._laid_out:
            self._laid_out.add(id(body))
            self._lay_out(body)
        return self._placements.setdefault(statement, _Placement())

    def _lay_out(self, body: list[ast.stmt]) -> None:
        start, is_inline = self._start_with_comments(body[0]), not self._starts_a_line(body[0])
        start = len(self._text[:start].rstrip(" \t")) if is_inline else start
        end, last = self._range(body[-1])[1], body[-1]

        def lay_out(_: str) -> str:
            text = self.laid_out(body)
            if not re.search(r"(?m)^\s*[^\s#]", text) and self.parent(last) is not self.tree:
                text += "pass\n"
            # The comment beside the last statement lies outside the edit, and stays there.
            beside = self._text[end : self._starts[last.end_lineno or 0]]
            text = indented(text, self._indent_of(body[0])).rstrip("\n")
            if beside.strip() and beside.rstrip("\n") in text:
                head, _, tail = text.rpartition(beside.rstrip("\n"))
                text = head + tail
            return "\n" * is_inline + text

        self._edits.append(_Edit(start, end, lay_out, _BODY))

    def _rendered(self, start: int, end: int, below: tuple[int, int] = (_LISTING, 0)) -> str:
        """Of the edits of exactly this range, applies those whose rank and number are `below`."""
        inside = [
            (edit.start, -edit.end, -edit.rank, -number)
            for number, edit in enumerate(self._edits)
            if start <= edit.start and edit.end <= end
            if (edit.start, edit.end) != (start, end) or (edit.rank, number) < below
        ]
        parts, position = [], start
        for *_, number in sorted(inside):
            edit = self._edits[-number]
            if edit.start >= position:
                inner = (
                    self._rendered(edit.start, edit.end, (edit.rank, -number)) if edit.wraps else ""
                )
                parts += [self._text[position : edit.start], edit.change(inner)]
                position = edit.end
        return "".join([*parts, self._text[position:end]])

    def _range(self, node: Any) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        if getattr(node, "decorator_list", None):
            start = self._text.rindex("@", 0, self._range(node.decorator_list[0])[0])
        return start, self._offset(node.end_lineno, node.end_col_offset)

    def _offset(self, line: int, column: int) -> int:
        return self._starts[line - 1] + len(self._rows[line - 1].encode()[:column].decode())

    def _starts_a_line(self, statement: ast.stmt) -> bool:
        return not self._text[
            self._starts[_first_line(statement) - 1] : self._range(statement)[0]
        ].strip()

    def _indent_of(self, statement: ast.stmt) -> str:
        parent = self.parent(statement)
        if self._starts_a_line(statement):
            return self._text[self._starts[_first_line(statement) - 1] : self._range(statement)[0]]
        if (first := self.body_of(statement)[0]) is not statement:
            return self._indent_of(first)
        outer = parent if isinstance(parent, ast.stmt) else self.parent(parent)
        return self._indent_of(outer) + self.indent

    def _start_with_comments(self, statement: ast.stmt) -> int:
        if not self._starts_a_line(statement):
            return self._range(statement)[0]
        line = _first_line(statement) - 1
        while line and re.fullmatch(
            r"\s*(#.*)?\n", self._text[self._starts[line - 1] : self._starts[line]]
        ):
            if line > 1 and self._text[self._starts[line - 1] - 1] == _QUOTED_NEWLINE:
                break
            line -= 1
        return self._starts[line]

    def _with_quoted_newlines_hidden(self, text: str) -> str:
        characters = list(text)
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if "STRING" in tokenize.tok_name[token.type]:
                for line in range(token.start[0], token.end[0]):
                    characters[self._starts[line] - 1] = _QUOTED_NEWLINE
        return "".join(characters)


def _first_line(statement: Any) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def _text_of(text: Text) -> str:
    return text if isinstance(text, str) else text()
