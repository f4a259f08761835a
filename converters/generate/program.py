"""The form in which a graph is rewritten before it becomes text: nodes in nested blocks."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from converters.graphs.op_types import DRAWS
from converters.graphs.patterns import Captures, Pattern
from lockstep_common.tensors import Array

Shape = tuple[int | None, ...] | None
LEAVES = ("Const", "Read", "Input", "Param")
"""The nodes that compute nothing."""


class Unfit(Exception):
    """The graph cannot be written in this style. A plainer one may do."""


@dataclasses.dataclass(frozen=True)
class Style:
    has_patterns: bool
    """Whether clusters of ops become layers, classes and optimizers."""
    has_tapes: bool
    """Whether gradients come from a `GradientTape`, and not from the graph's own ops."""
    pins_shapes: bool = False
    """Whether loops state the shapes that TF1 was told with `set_shape`."""


STYLES = {
    "layers and tapes": Style(True, True),
    "layers, tapes and stated shapes": Style(True, True, True),
    "plain ops and tapes": Style(False, True, True),
    "plain ops, for the gradients too": Style(False, False, True),
}
"""From the most readable to the one that is closest to the graph."""


class Value(NamedTuple):
    node: "Node"
    port: int = 0

    @property
    def dtype(self) -> str:
        return self.node.dtypes[self.port] if self.port < len(self.node.dtypes) else ""

    @property
    def shape(self) -> Shape:
        return self.node.shapes[self.port] if self.port < len(self.node.shapes) else None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def array(self) -> Array | None:
        return self.node.attrs["value"] if self.node.type == "Const" else None

    @property
    def variable(self) -> str | None:
        return self.node.attrs["variable"] if self.node.type == "Read" else None

    def current(self) -> "Value":
        """Returns what stands for this value after all replacements."""
        value = self
        while value.port in value.node.replaced:
            value = value.node.replaced[value.port]
        return value


@dataclasses.dataclass(eq=False)
class Node:
    type: str
    """A TensorFlow op, one of `LEAVES`, or a cluster such as `Layer`, `Loop` or `Gradient`."""
    inputs: list[Value]
    attrs: dict[str, Any] = dataclasses.field(default_factory=dict)
    name: str = ""
    """Its name in the graph."""
    order: float = -1
    block: "Block | None" = None
    dtypes: list[str] = dataclasses.field(default_factory=list)
    shapes: list[Shape] = dataclasses.field(default_factory=list)
    blocks: list["Block"] = dataclasses.field(default_factory=list)
    writes: dict[str, int] = dataclasses.field(default_factory=dict)
    """The version that it gives each variable. A variable starts a step at version 0."""
    reads: list[Value] = dataclasses.field(default_factory=list)
    """The variables that it reads by itself, so that no write may come in between."""
    hints: dict[int, str] = dataclasses.field(default_factory=dict)
    """What the graph calls its outputs."""
    replaced: dict[int, Value] = dataclasses.field(default_factory=dict, repr=False)

    def __repr__(self) -> str:
        return f"<{self.type} {self.name}>"

    def derived(self, op_type: str, inputs: Iterable[Value], **attrs: Any) -> "Node":
        """Makes a node in the same place, with outputs of the same kind."""
        place = self.name, self.order, self.block
        return Node(op_type, list(inputs), attrs, *place, self.dtypes[:1], self.shapes[:1])

    def replace(self, other: "Node | Value", port: int = 0) -> None:
        value = other if isinstance(other, Value) else Value(other)
        self.replaced[port] = value
        if port in self.hints and value.node.type not in LEAVES:
            value.node.hints.setdefault(value.port, self.hints[port])

    def become(self, form: str, stem: str, *inputs: Value) -> None:
        """Replaces it by a call, such as `tf.tanh({0})`, whose result is named after `stem`."""
        self.replace(self.derived("Form", inputs, form=form, stem=stem))

    def needs(self) -> Iterator[Value]:
        """Yields every value that it or its blocks start from or end with."""
        yield from self.inputs
        yield from self.reads
        for block in self.blocks:
            yield from block.results
            yield from map(Value, block.effects)


@dataclasses.dataclass(eq=False)
class Block:
    owner: Node | None = None
    params: list[Node] = dataclasses.field(default_factory=list)
    results: list[Value] = dataclasses.field(default_factory=list)
    effects: list[Node] = dataclasses.field(default_factory=list)
    """The nodes that run for their writes."""

    def nodes(self) -> list[Node]:
        """Returns what it needs, inner blocks included, each node after its inputs."""
        done: dict[Node, None] = {}
        opened: set[Node] = set()
        self.results = [value.current() for value in self.results]
        stack = [*self.effects[::-1], *(value.node for value in self.results[::-1])]
        while stack:
            if (node := stack[-1]) in opened:
                done.setdefault(stack.pop())
                continue
            opened.add(node)
            node.inputs = [value.current() for value in node.inputs]
            for block in node.blocks:
                block.results = [value.current() for value in block.results]
            stack += [value.node for value in node.needs() if value.node not in opened][::-1]
        return list(done)

    def uses(self) -> collections.Counter[Value]:
        nodes = self.nodes()
        inner = (value for node in nodes for block in node.blocks for value in block.results)
        return collections.Counter([*self.results, *inner, *(v for n in nodes for v in n.inputs)])

    def member_for(self, node: Node) -> Node | None:
        """Returns its own node that is or holds this one."""
        while node.block is not self:
            if node.block is None or node.block.owner is None:
                return None
            node = node.block.owner
        return node


@dataclasses.dataclass(eq=False)
class Function:
    """One method of the trainer."""

    name: str
    body: Block
    outputs: dict[str, str] = dataclasses.field(default_factory=dict)
    """The key of each result, by the graph's tensor or `loss`."""

    def inputs(self) -> list[Node]:
        found = (node for node in self.body.nodes() if node.type == "Input")
        return sorted(found, key=lambda node: ("default" in node.attrs, node.attrs["place"]))


def constant(value: Any, dtype: Any = None) -> Value:
    array = np.asarray(value, dtype)
    name = "string" if array.dtype.kind in "OS" else array.dtype.name
    return Value(Node("Const", [], {"value": array}, dtypes=[name], shapes=[array.shape]))


def number_of(value: Value) -> float | None:
    """Returns a constant scalar, spelled as briefly as its type allows."""
    array = value.current().array
    is_number = array is not None and array.shape == () and array.dtype.kind in "fiu"
    return float(str(array)) if is_number else None


def is_filled_with(value: Value, number: float) -> bool:
    return value.array is not None and value.array.size > 0 and bool(np.all(value.array == number))


def is_draw(node: Node) -> bool:
    return node.type in (*DRAWS, "Dropout") or "faithful.noise" in node.attrs.get("form", "")


def seed_argument(draw: Node) -> str:
    """Returns the last argument of a draw that must give the same numbers as another."""
    return f", seed={draw.attrs['shared_seed']}" if "shared_seed" in draw.attrs else ""


def rounded(number: float) -> float:
    """Returns the short decimal that a float32 result such as 1 - 0.9 stands for."""
    candidates = (float(f"{number:.{digits}g}") for digits in range(1, 8))
    return next((short for short in candidates if abs(short - number) < 6e-8), number)


class _Flow:
    """Lets the patterns that read graphs read nodes too."""

    def origin(self, tensor: Value, through: frozenset[str]) -> Value:
        return tensor.current()

    def producer(self, tensor: Value) -> Node:
        return tensor.node

    def number(self, tensor: Value) -> float | None:
        return number_of(tensor)


def match(value: Node | Value, *patterns: Pattern) -> Captures | None:
    """Returns the named parts of the first pattern that fits."""
    value = value if isinstance(value, Value) else Value(value)
    found = (pattern.match(_Flow(), value) for pattern in patterns)
    return next((parts for parts in found if parts is not None), None)
