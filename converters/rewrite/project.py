"""The author's files together, what the survey saw in them, and what could not be ported."""

import ast
import collections
import functools
import keyword
from collections.abc import Iterable, Iterator
from typing import Any

from converters.rewrite.source import FUNCTIONS, Source
from lockstep_common.checkpoints.captures import Omission
from lockstep_common.surveys import PLAIN, Event, Kind, Span, Survey, Value, path_of, span_of

_NOTHING = Value(Kind.INNER)


class CannotRewrite(Exception):
    """The program does something for which there is no new statement."""

    def __init__(self, place: str, what: str, mend: str) -> None:
        super().__init__(f"{place}: {what}")
        self.omission = Omission(place, what, mend)
        self.call_key = ""
        """The call of a Session that a selective step might mend."""
        self.declarations: set[str] = set()
        """The inputs that would mend it if they were declared inside the parts."""


class Project:
    def __init__(self, sources: Iterable[Source], survey: Survey) -> None:
        self.sources, self.survey = {source.path: source for source in sources}, survey
        self.omissions: dict[Omission, None] = {}
        """What the commands do, and the new program does not."""
        self.refusals: dict[str, str] = {}
        """The places that only other commands reach, and at which the new program stops."""
        self.imports: dict[Source, dict[str, None]] = collections.defaultdict(dict)
        self.supplied: dict[str, str] = {}
        """The modules of `lockstep run` that the new program needs, by their names in it."""
        self.flags_module, self.needs_keras_2 = "absl.flags", False
        self.keras_users: set[Source] = set()
        """The files that need Keras to compute as it did."""
        self.computed_defaults: set[ast.AST] = set()
        """The calls of `placeholder_with_default` whose default is itself computed."""
        self.inner_inputs: set[ast.AST] = set()
        """The declarations that stay in the middle of what computes with them."""
        self._homes = {
            node: s
            for s in self.sources.values()
            for node in ast.walk(s.tree)
            if node is s.tree or hasattr(node, "lineno")
        }
        self._times_within: dict[ast.AST, set[int]] = {}
        self.events: dict[ast.AST, list[int]] = collections.defaultdict(list)
        """The times at which each expression was read, or each target written."""
        self.nodes: list[Any] = [self._node_of(event) for event in survey.events]
        self.times_of: dict[int, list[int]] = collections.defaultdict(list)
        self._children: dict[int, list[int]] = collections.defaultdict(list)
        for number, frame in survey.frames.items():
            self._children[frame.parent].append(number)
        for time, node in enumerate(self.nodes):
            self.times_of[survey.events[time].frame].append(time)
            self.events[node].append(time)
        self.functions = {number: self._function_of(number) for number in survey.frames}
        self.frames_of: dict[ast.AST, list[int]] = collections.defaultdict(list)
        self.callees: dict[ast.AST, list[int]] = collections.defaultdict(list)
        """The frames that each expression has made."""
        for number, function in self.functions.items():
            self.callees[self.call_of(number)].append(number)
            self.frames_of[function].append(number)

    def was_imported(self, source: Source) -> bool:
        """Returns whether some command ran the file, as a script too."""
        return source.path in self.survey.sources

    def is_script(self, source: Source) -> bool:
        frames = (self.survey.frames[frame] for frame in self.frames_of[source.tree])
        return any(not frame.parent for frame in frames)

    def source(self, node: ast.AST) -> Source:
        return self._homes[node]

    def place(self, node: ast.AST) -> str:
        return self.source(node).place(node)

    def key_of(self, call: ast.Call) -> str:
        """Names a call in a way that outlasts its syntax tree."""
        return f"{self.place(call)}:{call.col_offset}"

    def walk(self, *kinds: type) -> Iterator[Any]:
        return (node for node in self._homes if isinstance(node, kinds))

    def value(self, number: int) -> Value:
        return self.survey.values.get(number, _NOTHING)

    def values_at(self, node: ast.AST) -> list[int]:
        found = (self.survey.events[time].value for time in self.events.get(node, ()))
        return list(dict.fromkeys(filter(None, found)))

    def leaves(self, number: int) -> list[int]:
        value = self.value(number)
        if value.kind is not Kind.CONTAINER:
            return [number] * (number != PLAIN)
        return [leaf for _, part in value.parts for leaf in self.leaves(part)]

    def leaves_at(self, node: ast.AST) -> list[int]:
        return [leaf for number in self.values_at(node) for leaf in self.leaves(number)]

    def types_at(self, node: Any) -> set[str]:
        if not hasattr(node, "lineno"):
            return set()
        return self.survey.types.get((self.source(node).path, span_of(node)), set())

    def is_a(self, node: ast.AST, *classes: str) -> bool:
        """Returns whether an expression was seen to hold one of TensorFlow's objects of a class."""
        return any(self.has_class(number, *classes) for number in self.values_at(node))

    def has_class(self, number: int, *classes: str) -> bool:
        value = self.value(number)
        return value.kind is Kind.LIBRARY and not set(value.name.split()).isdisjoint(classes)

    def holds(self, node: ast.AST, *kinds: Kind) -> bool:
        return any(self.value(number).kind in kinds for number in self.values_at(node))

    def has_run(self, node: ast.AST) -> bool:
        source = self.source(node)
        return (source.path, span_of(source.statement_of(node))) in self.survey.executed

    def is_in_an_unused_class(self, node: ast.AST) -> bool:
        """Returns whether a node's class has no object, and no longer loop could make one."""
        outer = self.source(node).ancestors(node)
        name = next((own.name for own in outer if isinstance(own, ast.ClassDef)), "")
        objects = (own for own in self.survey.values.values() if own.kind is Kind.OBJECT)
        if not name or any(name in own.name.split() for own in objects):
            return False
        named = (n for n in self.walk(ast.Name, ast.Attribute) if path_of(n).endswith(name))
        return not any(
            isinstance(own, ast.For | ast.While)
            or (isinstance(own, ast.FunctionDef) and not self.frames_of[own])
            for mention in named
            if not self.has_run(mention)
            for own in self.source(mention).ancestors(mention)
        )

    def node_at(self, frame: int, span: Span | None) -> Any:
        source = self.sources.get(self.survey.frames[frame].file) if frame else None
        found = source.nodes.get(span, ()) if source and span else ()
        return next((node for node in found if isinstance(node, ast.expr)), None)

    def call_of(self, frame: int) -> Any:
        """Returns the expression that made a frame."""
        noted = self.survey.frames[frame]
        return self.node_at(noted.parent, noted.call)

    def is_assigned_before(self, symbol: str, statement: ast.stmt) -> bool:
        """Returns whether a path may hold something when its function comes to a statement."""
        source = self.source(statement)
        function = source.function_of(statement)
        stored = (n for n in own_nodes(function) if isinstance(getattr(n, "ctx", None), ast.Store))
        if any(path_of(n) == symbol and n.lineno < statement.lineno for n in stored):
            return True
        elsewhere = (
            n
            for n in self.walk(ast.Attribute)
            if path_of(n) == symbol
            and self.source(n).function_of(n) is not function
            and isinstance(n.ctx, ast.Store)
        )
        start = min(self.times_within(statement), default=len(self.nodes))
        is_earlier = any(time < start for n in elsewhere for time in self.events.get(n, ()))
        return is_earlier or symbol in (parameter.arg for parameter in parameters(function))

    def times_within(self, node: ast.AST) -> set[int]:
        """Returns the events of a node, of its parts, and of the functions that they call."""
        if node not in self._times_within:
            self._times_within[node] = self._find_times_within(node)
        return self._times_within[node]

    def _find_times_within(self, node: ast.AST) -> set[int]:
        parts = list(ast.walk(node))
        times = {time for part in parts for time in self.events.get(part, ())}
        frames = [frame for part in parts for frame in self.callees.get(part, ())]
        for frame in frames:
            times.update(self.times_of[frame])
            frames += self._children[frame]
        return times

    def refusal(self, node: ast.AST, what: str, is_reached: bool = True) -> str:
        """Returns an expression that stops the new program at a place that is not ported."""
        place = self.place(node)
        if is_reached and self.has_run(node):
            self.omissions[Omission(place, what, "Write that part by hand.")] = None
        else:
            self.refusals.setdefault(place, what)
        return f"{self.faithful(node)}.not_ported({f'{place}: {what}'!r})"

    def faithful(self, node: ast.AST) -> str:
        return self.imported(node, "from ported import faithful")

    def imported(self, node: ast.AST, line: str) -> str:
        """Has a node's file import something, and returns the name that this binds."""
        self.imports[self.source(node)][line] = None
        return line.rpartition(" ")[2]

    @functools.cached_property
    def _taken(self) -> set[str]:
        fields = ("id", "attr", "name", "arg", "asname")
        return {getattr(node, field, "") for node in self._homes for field in fields}

    def is_free(self, name: str) -> bool:
        return name not in self._taken

    def new_name(self, wish: str) -> str:
        """Returns a name that no file of the project has."""
        name, number = wish, 1
        while name in self._taken or keyword.iskeyword(name):
            number += 1
            name = f"{wish}_{number}"
        self._taken.add(name)
        return name

    def _node_of(self, event: Event) -> Any:
        return self.node_at(event.frame, event.span)

    def _function_of(self, number: int) -> Any:
        frame = self.survey.frames[number]
        if (source := self.sources.get(frame.file)) is None:
            return None
        if frame.name == "<module>":
            return source.tree
        for node in ast.walk(source.tree):
            if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
                lines = [n.lineno for n in (node, *getattr(node, "decorator_list", ()))]
                if frame.line in lines and getattr(node, "name", "<lambda>") == frame.name:
                    return node
        return None


def own_nodes(function: Any) -> list[Any]:
    """Returns the nodes of a function or a module, but not the insides of those that it defines."""
    return _nodes_in(tuple(function.body) if isinstance(function.body, list) else (function.body,))


@functools.cache
def _nodes_in(body: tuple[ast.AST, ...]) -> list[Any]:
    found = list(body)
    for node in found:
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            found += ast.iter_child_nodes(node)
    return found


def parameters(function: Any) -> list[ast.arg]:
    if not isinstance(function, FUNCTIONS):
        return []
    given = function.args
    return [
        *given.posonlyargs,
        *given.args,
        *given.kwonlyargs,
        *filter(None, (given.vararg, given.kwarg)),
    ]


def is_method(source: Source, function: Any) -> bool:
    names = [parameter.arg for parameter in parameters(function)]
    return isinstance(source.parent(function), ast.ClassDef) and names[:1] == ["self"]


def bound_names(node: ast.AST) -> list[str]:
    """Returns the names that this one node binds."""
    if isinstance(node, ast.Name):
        return [node.id] * isinstance(node.ctx, ast.Store)
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
    is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler)
    return [node.name] if is_definition and node.name else []  # type: ignore[attr-defined]


@functools.cache
def local_names(function: Any) -> frozenset[str]:
    nodes = list(own_nodes(function))
    inner = {n for c in nodes if isinstance(c, ast.comprehension) for n in ast.walk(c.target)}
    names = {name for node in nodes if node not in inner for name in bound_names(node)}
    shared = {
        n for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for n in node.names
    }
    return frozenset(names | {parameter.arg for parameter in parameters(function)}) - shared
