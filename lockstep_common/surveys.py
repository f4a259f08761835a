"""What the expressions of an old program held as it ran, from which its source is rewritten.

A survey passes between two processes of one `migrate`, and is never stored.
"""

import ast
import dataclasses
import enum
from collections.abc import Callable
from typing import Any, NamedTuple

Span = tuple[int, int, int, int]
"""The first line and column of a node, and the last."""
Place = tuple[str, Span]
OF_A_FRAMEWORK: Place = "", (0, 0, 0, 0)
"""The place of a step that a framework takes for the program, as an Estimator or Keras does."""
PLAIN = 0
"""The number of every value that has nothing to do with TensorFlow."""
BY_NAME = -1
"""In place of the fetches of a call that gives a tensor's name."""
ONE_ELEMENT, RAGGED = "array of one element", "array of objects"
"""These count as types of their own."""
NUMBERS_PER_COMMAND = 10**8
"""Values, ops and frames are numbered, those of each command from a multiple of this."""


def span_of(node: Any) -> Span:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def call_run_in_turn(statement: ast.AST) -> ast.Call | None:
    """Returns the call in `for op in ops: sess.run(op)`, which counts as one call of them all."""
    match statement:
        case ast.For(target=ast.Name(id=name), body=[ast.Expr(value=call)], orelse=[]):
            match call:
                case ast.Call(ast.Attribute(owner, "run"), [ast.Name(id=given)], keywords=[]):
                    return call if given == name and path_of(owner) else None
    return None


def changed_paths(statement: ast.AST) -> list[Any]:
    """Returns the paths that a simple statement binds, or whose content it changes."""
    match statement:
        case ast.Assign(targets=targets):
            pending = list(targets)
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target, value=ast.expr()):
            pending = [target]
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method))):
            pending = [owner] * (method in _FILLING)
        case _:
            pending = []
    paths = []
    for node in pending:
        if isinstance(node, ast.Tuple | ast.List):
            pending += node.elts
        elif isinstance(node, ast.Subscript | ast.Starred):
            pending.append(node.value)
        elif path_of(node):
            paths.append(node)
    return paths


_FILLING = ("append", "extend", "insert", "update", "setdefault", "add", "reverse", "pop")


def path_of(node: ast.AST) -> str:
    """Spells a name with its attributes, such as `self.loss`. Anything else gives nothing."""
    if isinstance(node, ast.Attribute):
        return (owner := path_of(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


class Kind(enum.Enum):
    TENSOR = enum.auto()
    OP = enum.auto()
    VARIABLE = enum.auto()
    INITIALIZER = enum.auto()
    INNER = enum.auto()
    """A tensor that no step is made for: in `tf.data`, an Estimator, Keras, or eager code."""
    CONTAINER = enum.auto()
    OBJECT = enum.auto()
    """Of one of the author's classes."""
    MODULE = enum.auto()
    LIBRARY = enum.auto()
    """Any other object of TensorFlow's. Its name is that of its classes."""


class Value(NamedTuple):
    kind: Kind
    name: str = ""
    op: int = -1
    parts: tuple[tuple[Any, int], ...] = ()
    """A container's items by their keys. A key that is a tensor is None."""
    is_trainable: bool = False
    fields: tuple[str, ...] = ()
    """A named tuple's."""


class Op(NamedTuple):
    type: str
    name: str
    inputs: tuple[int, ...]
    is_update: bool
    """Whether a library made it and left it in a collection of updates."""


@dataclasses.dataclass
class Frame:
    """One call of one of the author's functions, or the run of a module."""

    file: str
    line: int
    name: str
    parent: int
    is_direct: bool
    """Whether the parent called it, and no library in between."""
    first_argument: int
    call: Span | None = None
    """The parent's expression."""


class Event(NamedTuple):
    frame: int
    span: Span
    value: int
    is_write: bool
    ops: range
    """Those that were made since the event before."""


@dataclasses.dataclass
class Run:
    """One kind of call of a Session, at one place."""

    frame: int
    span: Span
    fetched: int
    fed: tuple[int, ...]
    time: int
    """How many events came before its first call."""


@dataclasses.dataclass
class Survey:
    values: dict[int, Value] = dataclasses.field(default_factory=dict)
    attributes: dict[int, dict[str, int]] = dataclasses.field(default_factory=dict)
    """Of each object and module, at the end."""
    ops: dict[int, Op] = dataclasses.field(default_factory=dict)
    frames: dict[int, Frame] = dataclasses.field(default_factory=dict)
    events: list[Event] = dataclasses.field(default_factory=list)
    runs: list[Run] = dataclasses.field(default_factory=list)
    executed: set[tuple[str, Span]] = dataclasses.field(default_factory=set)
    """The statements that ran."""
    types: dict[tuple[str, Span], set[str]] = dataclasses.field(default_factory=dict)
    """For each expression, the types that it had."""
    sources: dict[str, str] = dataclasses.field(default_factory=dict)
    """The text of each of the author's files that ran, in Python 3's syntax."""
    outside_packages: set[str] = dataclasses.field(default_factory=set)
    """Those that were imported by their bare names, whatever their folders hold."""
    is_python_2: bool = False
    is_eager: bool = False
    has_separate_keras: bool = False
    """Whether it takes its models from `keras` itself, whose rules differed from `tf.keras`'s."""
    is_heavy: bool = False
    """Whether a call that trains takes long enough for quicker kernels to show."""
    has_wide_kernels: bool = False

    @property
    def suits_onednn(self) -> bool:
        return self.is_heavy and not self.has_wide_kernels

    def rename_files(self, new: Callable[[str], str]) -> None:
        for frame in self.frames.values():
            frame.file = new(frame.file)
        for number, value in self.values.items():
            if value.kind is Kind.MODULE:
                self.values[number] = value._replace(name=new(value.name))
        self.executed = {(new(file), span) for file, span in self.executed}
        self.types = {(new(file), span): types for (file, span), types in self.types.items()}
        self.sources = {new(file): text for file, text in self.sources.items()}
        self.outside_packages = set(map(new, self.outside_packages))

    def extend(self, later: "Survey") -> None:
        """Adds the survey of a later command, whose numbers are all others."""
        self.runs += [dataclasses.replace(r, time=r.time + len(self.events)) for r in later.runs]
        self.events += later.events
        for name in ("values", "attributes", "ops", "frames", "executed", "sources"):
            getattr(self, name).update(getattr(later, name))
        self.outside_packages |= later.outside_packages
        for place, types in later.types.items():
            self.types.setdefault(place, set()).update(types)
        for name in (field.name for field in dataclasses.fields(self) if field.type is bool):
            setattr(self, name, getattr(self, name) or getattr(later, name))
