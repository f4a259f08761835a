"""The text of a method as it grows: its lines, its local names, and what is still to be inlined."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence

from converters.generate.expressions import Code, Constants
from converters.generate.modules import Member
from converters.generate.naming import unused
from converters.generate.places import Places
from converters.generate.program import Block, Function, Node, Unfit, Value
from converters.generate.schedule import Writers
from converters.graphs import op_types

LONGEST_INLINED = 64
_MOST_UNPACKED = 6
STEMS = {
    "Gradient": "gradients",
    "Variables": "weights",
    "Each": "gradients",
    "List": "gradients",
    "Item": "gradient",
    "Shape": "shape",
    "SoftmaxCrossEntropyWithLogits": "errors",
    "SparseSoftmaxCrossEntropyWithLogits": "errors",
    **dict.fromkeys(op_types.DRAWS, "noise"),
    **dict.fromkeys(("TensorArrayV3", "TensorArrayWriteV3", "TensorArrayScatterV3"), "array"),
}
Flags = dict[str, set[bool]]
"""The values that the layers inside a block's call get for `training` and `update`."""


@dataclasses.dataclass
class Shared:
    """What all methods of one port are written with."""

    places: Places
    constants: Constants
    pins_shapes: bool
    method_of: dict[Node, str] = dataclasses.field(default_factory=dict)
    """The method that each `Call` node stands for."""
    flags_of: dict[Node, Flags] = dataclasses.field(default_factory=dict)
    raw: set[Node] = dataclasses.field(default_factory=set)
    """The ops that are spelled through `tf.raw_ops`."""


class Outline:
    """Which nodes each block of a function holds, at any depth."""

    def __init__(self, function: Function) -> None:
        nodes = function.body.nodes()
        self.writers, self.uses = Writers(nodes), function.body.uses()
        self.within: dict[Block, list[Node]] = collections.defaultdict(list)
        self.activated = {node.inputs[0] for node in nodes if node.type in op_types.ACTIVATIONS}
        for node in nodes:
            block = node.block
            while block is not None:
                self.within[block].append(node)
                block = block.owner.block if block.owner else None


class MethodText:
    """With `is_anonymous`, equal computations give equal text."""

    def __init__(
        self, shared: Shared, outline: Outline, scope: Member | None, is_anonymous: bool
    ) -> None:
        self.shared, self.places, self.outline = shared, shared.places, outline
        self.scope, self.is_anonymous = scope, is_anonymous
        self.lines: list[str] = []
        self.depth = 0
        self.codes: dict[Value, Code] = {}
        self.pending: dict[Value, list[Value]] = {}
        """The expressions that wait for their one user, and the values that they use."""
        self.left = collections.Counter[Value]()
        """How many uses each named value has before it. A negative count never runs out."""
        self.holders: dict[str, set[Value]] = {}
        """The values that each name in use stands for."""
        self.watchers: dict[Value, list[str]] = {}
        """The tapes that have yet to be told of a value."""
        self.watched: set[Value] = set()

    def parameter(self, value: Value, wish: str) -> str:
        name = self.new_name([value], wish)
        self.codes[value] = Code(name)
        return name

    def code(self, value: Value) -> Code:
        if value in self.codes:
            return self.codes[value]
        if value.array is not None:
            return self.shared.constants.spell(value.array, value.node.name)
        if value.variable:
            return Code(self.places.variable(value.variable, self.scope), is_variable=True)
        raise Unfit(f"{value.node.name or value.node.type} is used outside its branch or loop")

    def inputs(self, node: Node) -> list[Code]:
        return [self.code(value) for value in node.inputs]

    def say(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def used_by(self, values: Iterable[Value]) -> list[Value]:
        """Takes waiting expressions in, and returns the named values that all of it uses."""
        return [used for value in values for used in self.pending.pop(value, [value])]

    def release(self, values: Iterable[Value]) -> None:
        for value in values:
            self.left[value] -= 1

    def new_name(self, values: Sequence[Value], wish: str) -> str:
        """Returns a name that no value which is still needed has."""
        self.holders = {
            name: held for name, held in self.holders.items() if any(self.left[v] for v in held)
        }
        name = unused("x" if self.is_anonymous else wish, self.holders)
        self.holders[name] = set(values)
        for value in values:
            self.left[value] = self.outline.uses[value]
        return name

    def _wish(self, value: Value, stem: str = "") -> str:
        node = value.node
        plain = "count" if value.shape == () and "int" in value.dtype else "x"
        plain = "mask" if value.dtype == "bool" else plain
        own = node.attrs.get("stem") or STEMS.get(node.type)
        return node.hints.get(value.port) or stem or (own if own not in (None, "x") else plain)

    def define(self, node: Node, code: Code, stem: str = "", may_wait: bool = True) -> None:
        """Gives a node with one result its expression."""
        value = Value(node, node.type == "TensorArrayV3")
        self.bind(value, code, self.used_by(node.inputs), stem, may_wait)

    def bind(self, value: Value, code: Code, used: list[Value], stem: str, may_wait: bool) -> None:
        is_named = value.port in value.node.hints and not self.is_anonymous
        is_short = len(code.text) <= LONGEST_INLINED and self.outline.uses[value] == 1
        self.codes[value], self.pending[value] = code, used
        if not (may_wait and is_short) or is_named or value in self.watched:
            self.assign(value, stem)

    def assign(self, value: Value, stem: str = "") -> None:
        self.release(self.pending.pop(value))
        code = self.codes[value].as_tensor() if value in self.watched else self.codes[value]
        name = self.new_name([value], self._wish(value, stem))
        if name != code.text:
            self.say(f"{name} = {code.text}")
        self.codes[value] = Code(name, converter=code.converter)
        self.watch(value)

    def define_all(
        self, node: Node, text: str, used: list[Value], stems: Sequence[str] = ()
    ) -> None:
        """Gives a node the expression for the sequence of its results."""
        values = [Value(node, port) for port in range(len(node.dtypes))]
        needed = [value for value in values if self.outline.uses[value]]
        if len(needed) == 1 and not stems:
            self.bind(needed[0], Code(f"{text}[{needed[0].port}]"), used, "", True)
            return
        self.release(used)
        if len(values) > _MOST_UNPACKED and not stems:
            target = self.new_name(needed, "parts")
            self.codes |= {value: Code(f"{target}[{value.port}]") for value in needed}
        else:
            for value in needed:
                stem = stems[value.port] if stems else "part"
                self.codes[value] = Code(self.new_name([value], self._wish(value, stem)))
            names = [self.codes[value].text if value in needed else "_" for value in values]
            target = ", ".join(names) + "," * (len(names) == 1)
        self.say(f"{target} = {text}" if needed else text)
        for value in needed:
            self.watch(value)

    def statement(self, node: Node, *lines: str) -> None:
        """Writes a node that changes variables, after whatever still has to read them."""
        used = self.used_by(node.inputs)
        self.flush()
        for line in lines:
            self.say(line)
        self.release(used)

    def flush(self) -> None:
        for value in list(self.pending):
            self.assign(value)

    def flush_all_but(self, values: Sequence[Value]) -> None:
        for value in [value for value in self.pending if value not in values]:
            self.assign(value)

    def watch(self, value: Value) -> None:
        for tape in self.watchers.pop(value, ()):
            self.say(f"{tape}.watch({self.codes[value]})")
