"""Values, nodes, blocks and functions, with the leaves that every computation starts from."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from lockstep_common.checkpoints.origins import Origin
from lockstep_common.tensors import Array

Shape = tuple[int | None, ...] | None
AnyNode = TypeVar("AnyNode", bound="Node")


class UnsupportedPattern(Exception):
    """The graph cannot be written in this form. A plainer one may do."""


class Value(NamedTuple):
    """One result of a node."""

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
        return self.node.array if isinstance(self.node, Const) else None

    @property
    def variable(self) -> str | None:
        return self.node.variable if isinstance(self.node, Read) else None

    @property
    def is_fixed(self) -> bool:
        """Returns whether any method can write it down, without being given it."""
        return isinstance(self.node, Const | Setting)

    @property
    def hint(self) -> str:
        return self.node.hints.get(self.port, "")

    def users(self) -> list["Node | Block"]:
        """Returns the nodes that take it as an input, and the blocks that return it."""
        return [user for user in self.node.users if self in user.operands]

    def replace_all_uses_with(self, other: "Value") -> None:
        for user in self.users():
            user.replace_operands({self: other})
        if self.hint and not isinstance(other.node, Leaf):
            other.node.hints.setdefault(other.port, self.hint)


class _User:
    """Keeps the `users` of its operands' nodes up to date."""

    operands: tuple[Value, ...] = ()

    def _use(self, operands: Iterable[Value]) -> None:
        assert isinstance(self, Node | Block)
        operands = tuple(operands)
        for value in self.operands:
            value.node.users.pop(self, None)
        for value in operands:
            value.node.users[self] = None
        self.operands = operands

    def replace_operands(self, replacements: dict[Value, Value]) -> None:
        self._use(replacements.get(value, value) for value in self.operands)


@dataclasses.dataclass(eq=False, repr=False)
class Node(_User):
    """The fields of a subclass say what it computes. These attributes say where, and from what."""

    def __post_init__(self) -> None:
        self.name = ""
        """Its op's name in the graph."""
        self.origin: Origin | None = None
        """Where the author's source made that op, if it was recorded."""
        self.order = -1.0
        """Its place among the graph's ops, which the statements follow where they can."""
        self.block: Block | None = None
        self.blocks: list[Block] = []
        self.dtypes: list[str] = []
        self.shapes: list[Shape] = []
        self.hints: dict[int, str] = {}
        """What the author called its results, by port."""
        self.writes: dict[str, int] = {}
        """The version that it gives each variable. A variable starts a step at version 0."""
        self.reads: list[Value] = []
        """The variables that it reads by itself, so that no write may come in between."""
        self.users: dict[Node | Block, None] = {}
        """It may include dead nodes until `Function.forget_dead_nodes` runs."""

    def __repr__(self) -> str:
        return f"<{self.type} {self.name}>"

    @property
    def type(self) -> str:
        """Returns what a pattern calls it."""
        return type(self).__name__

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.operands

    @inputs.setter
    def inputs(self, values: Iterable[Value]) -> None:
        self._use(values)

    @property
    def value(self) -> Value:
        """Returns its first result."""
        return Value(self)

    @property
    def values(self) -> list[Value]:
        return [Value(self, port) for port in range(len(self.dtypes))]

    @property
    def label(self) -> str:
        """Returns how a message names it."""
        name = self.name or self.type
        return f"{name} (made at {self.origin.place})" if self.origin else name

    def placed(self: AnyNode, block: "Block | None", order: float = -1, name: str = "") -> AnyNode:
        self.block, self.order, self.name = block, order, name
        return self

    def typed(self: AnyNode, dtype: str, shape: Shape) -> AnyNode:
        """Gives it one result."""
        self.dtypes, self.shapes = [dtype], [shape]
        return self

    def derive(self, node: AnyNode, *inputs: Value) -> AnyNode:
        """Puts a new node in this one's place, with these inputs and a result of the same type."""
        node.placed(self.block, self.order, self.name)
        node.origin, node.inputs = self.origin, inputs
        node.dtypes, node.shapes = self.dtypes[:1], self.shapes[:1]
        return node

    def blank_copy(self: AnyNode) -> AnyNode:
        """Returns a node that computes the same, and has no place or inputs yet."""
        return dataclasses.replace(self)

    def computes_like(self, other: "Node") -> bool:
        """Returns whether the two would give the same from the same inputs. Leaves never do."""
        if type(self) is not type(other) or isinstance(self, Leaf) or self.blocks:
            return False
        names = [field.name for field in dataclasses.fields(self)]
        return all(getattr(self, name) == getattr(other, name) for name in names)

    def add_block(self) -> "Block":
        self.blocks.append(Block(self))
        return self.blocks[-1]

    def dependencies(self) -> Iterator[Value]:
        """Yields every value that it or its blocks start from or end with."""
        yield from self.inputs
        yield from self.reads
        for block in self.blocks:
            yield from block.results
            yield from map(Value, block.effects)


class Leaf(Node):
    """It computes nothing."""


@dataclasses.dataclass(eq=False, repr=False)
class Const(Leaf):
    array: Array


@dataclasses.dataclass(eq=False, repr=False)
class Setting(Leaf):
    """A number that the author named. No pass folds it, so it stays a parameter of the code."""

    identifier: str
    array: Array


@dataclasses.dataclass(eq=False, repr=False)
class Read(Leaf):
    variable: str
    version: int
    """How many of the step's writes come before it, or -1 inside a loop that writes it."""


@dataclasses.dataclass(eq=False, repr=False)
class Input(Leaf):
    """An argument of a method. Its `name` is the fed tensor's."""

    position: tuple[int, int]
    default: Array | None = None


@dataclasses.dataclass(eq=False, repr=False)
class Param(Leaf):
    """An argument of a nested block, which the block's owner supplies."""


class Block(_User):
    """The body of a function, a branch or a loop. It holds the nodes whose `block` it is."""

    def __init__(self, owner: Node | None = None) -> None:
        self.owner = owner
        self.params: list[Param] = []
        self.effects: list[Node] = []
        """The nodes that run for their writes."""

    @property
    def results(self) -> tuple[Value, ...]:
        return self.operands

    @results.setter
    def results(self, values: Iterable[Value]) -> None:
        self._use(values)

    def add_param(self, dtype: str = "", shape: Shape = None) -> Value:
        self.params.append(Param().placed(self).typed(dtype, shape))
        return self.params[-1].value

    def nodes(self) -> list[Node]:
        """Returns the live nodes in topological order, including those of nested blocks."""
        return needed_by([*map(Value, self.effects), *self.results])

    def use_counts(self) -> collections.Counter[Value]:
        """Counts how often the live nodes and blocks use each value."""
        nodes = self.nodes()
        users = [self, *nodes, *(block for node in nodes for block in node.blocks)]
        return collections.Counter(value for user in users for value in user.operands)

    def ancestor_of(self, node: Node) -> Node | None:
        """Returns the node that lies directly in this block, and is `node` or holds it."""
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

    def inputs(self) -> list[Input]:
        found = (node for node in self.body.nodes() if isinstance(node, Input))
        return sorted(found, key=lambda node: (node.default is not None, node.position))

    def forget_dead_nodes(self) -> None:
        nodes = self.body.nodes()
        live = {self.body, *nodes, *(block for node in nodes for block in node.blocks)}
        for node in nodes:
            for user in [user for user in node.users if user not in live]:
                del node.users[user]


def needed_by(values: Iterable[Value]) -> list[Node]:
    """Returns the nodes of these values and all that they depend on, in topological order."""
    done: dict[Node, None] = {}
    opened: set[Node] = set()
    stack = [value.node for value in values][::-1]
    while stack:
        node = stack[-1]
        if node in opened:
            done.setdefault(stack.pop())
            continue
        opened.add(node)
        stack += [value.node for value in node.dependencies() if value.node not in opened][::-1]
    return list(done)
