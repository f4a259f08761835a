"""The kinds of node that compute something."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

from converters.generate.ir.state import Averages, KerasLayer, Member, Optimizer
from converters.generate.ir.structure import Node, Value
from converters.graphs.op_types import DRAWS

_GIVING_AN_ARRAY = ("TensorArrayV3", "TensorArrayWriteV3", "TensorArrayScatterV3")


@dataclass(eq=False, repr=False)
class Op(Node):
    """One TensorFlow op. One that writes variables has them in `writes`, and not as inputs."""

    op_type: str
    attrs: dict[str, Any] = dataclasses.field(default_factory=dict)
    reduces_all: bool = False
    """Whether it is a reduction over every axis."""
    seed: int | None = None
    """Random ops that share a seed give the same numbers."""

    @property
    def type(self) -> str:
        return self.op_type


class Operand(NamedTuple):
    """Stands for one of a node's inputs among its arguments."""

    position: int
    needs_tensor: bool = False
    """Whether a Python number or list would not do."""


@dataclass(eq=False, repr=False)
class LibraryCall(Node):
    """A call of TensorFlow, Keras or `faithful` as a whole. No pass looks inside it."""

    function: str
    arguments: tuple[Any, ...] = ()
    """Each is an `Operand` or a plain Python value, as in `keywords`."""
    keywords: dict[str, Any] = dataclasses.field(default_factory=dict)
    stem: str = ""
    """What to call its result."""


class MethodCall(LibraryCall):
    """A call of a method of its first input."""


@dataclass(eq=False, repr=False)
class Subscript(Node):
    """Python's indexing of its first input."""

    index: tuple[Any, ...]
    """Numbers, `Operand`s, slices of those, `None` or `...`."""


class Product(Node):
    """A matrix applied to the last axis of a tensor of any rank."""


class ModeJoin(Node):
    """Marks where the branches of a mode switch met. It hands on its input."""


@dataclass(eq=False, repr=False)
class Dropout(Node):
    """Takes a tensor, the rate, and perhaps the shape of the mask."""

    training: bool | None = None
    """None if no mode switch turns it off."""
    seed: int | None = None


@dataclass(eq=False, repr=False)
class LayerCall(Node):
    layer: KerasLayer
    training: bool | None = None
    """None for a layer without modes."""
    updates_statistics: bool = False


@dataclass(eq=False, repr=False)
class BlockCall(Node):
    """A call of one of the model's classes. Its block is the method's body."""

    member: Member


class Cond(Node):
    """Its blocks are the branch for false and the branch for true."""


class Loop(Node):
    """Its inputs are the loop variables, and its blocks the condition and the body."""


@dataclass(eq=False, repr=False)
class Recurrence(Node):
    """Its block takes one time's input and the states, and gives an output and the new states.

    Its inputs are the sequence, perhaps the lengths, and the first states that are not zero.
    """

    zero_widths: tuple[int | None, ...]
    """For each state, its width if it starts as zeros."""
    has_lengths: bool
    is_time_major: bool


@dataclass(eq=False, repr=False)
class SequenceLoop(Node):
    """A Python loop that carries states, and may collect one output of each iteration."""

    sequence_count: int = 0
    """Its inputs are so many lists, and then the first states."""


@dataclass(eq=False, repr=False)
class Keyed(Node):
    """Works on lists with an element for each variable. Equal keys give an equal order."""

    keys: list[str]


@dataclass(eq=False, repr=False)
class VariableList(Keyed):
    members: dict[str, str]
    """The variable under each key."""


class ValueList(Keyed):
    """The list of its inputs."""


class Comprehension(Keyed):
    """Applies its block to the elements of its input lists."""


@dataclass(eq=False, repr=False)
class AssignLoop(Keyed):
    """For the elements of its input lists, its block gives a variable and the value to write."""

    op_type: str


class ClipByGlobalNorm(Keyed):
    """Takes a list of gradients and the limit."""


@dataclass(eq=False, repr=False)
class Gradient(Keyed):
    """A tape's gradients. Its inputs are targets, weights, tensors and the list of its `keys`."""

    target_count: int
    weight_count: int
    tensor_count: int = 0

    @property
    def targets(self) -> tuple[Value, ...]:
        return self.inputs[: self.target_count]

    @property
    def tensors(self) -> tuple[Value, ...]:
        """Returns what it is taken for, other than variables."""
        return self.inputs[self.target_count + self.weight_count :][: self.tensor_count]


@dataclass(eq=False, repr=False)
class Item(Node):
    """One element of a list."""

    key: str | int
    """A variable, or the place of a tensor among a `Gradient`'s."""


@dataclass(eq=False, repr=False)
class SparsePart(Node):
    part: str
    """`values`, `indices` or `dense_shape`."""


@dataclass(eq=False, repr=False)
class ApplyGradients(Keyed):
    optimizer: Optimizer
    decayed: list[str]
    """The variables that have weight decay."""


@dataclass(eq=False, repr=False)
class UpdateAverages(Keyed):
    averages: Averages


def is_random(node: Node) -> bool:
    if isinstance(node, LibraryCall):
        return node.function.startswith("faithful.noise.")
    return isinstance(node, Dropout) or node.type in DRAWS


def gives_tensor_array(node: Node) -> bool:
    if isinstance(node, MethodCall):
        return node.function == "unstack"
    return node.type in _GIVING_AN_ARRAY


def is_plain_write(node: Node) -> bool:
    """Returns whether it is a statement of its own, unlike a batch norm's moving its statistics."""
    return bool(node.writes) and not isinstance(node, LayerCall)
