"""The text of a method as it grows: its lines, its local names, and what is still to be inlined."""

import abc
import collections
import dataclasses
from collections.abc import Callable, Iterable, Sequence

from converters.generate.emit.expressions import Code, Constants
from converters.generate.emit.places import Places
from converters.generate.ir.nodes import (
    BlockCall,
    Item,
    Keyed,
    LayerCall,
    LibraryCall,
    Subscript,
    VariableList,
    gives_tensor_array,
)
from converters.generate.ir.schedule import Writers
from converters.generate.ir.state import Member
from converters.generate.ir.structure import (
    Block,
    Const,
    Function,
    Node,
    Read,
    Setting,
    UnsupportedPattern,
    Value,
)
from converters.generate.naming import unused
from converters.graphs import op_types

LONGEST_INLINED = 64
_MOST_UNPACKED = 6
_STEMS = {
    "Shape": "shape",
    "SoftmaxCrossEntropyWithLogits": "errors",
    "SparseSoftmaxCrossEntropyWithLogits": "errors",
    **dict.fromkeys(op_types.DRAWS, "noise"),
}
Flags = dict[str, set[bool]]
"""The values that the layers inside a block's call get for `training` and `update`."""
Returned = Callable[[list[str]], str]
"""Makes the returned expression from those of a block's results."""


@dataclasses.dataclass
class Shared:
    """What all methods of one port are written with."""

    places: Places
    constants: Constants
    pins_shapes: bool
    method_of: dict[BlockCall, str] = dataclasses.field(default_factory=dict)
    flags_of: dict[BlockCall, Flags] = dataclasses.field(default_factory=dict)
    raw: set[Node] = dataclasses.field(default_factory=set)
    """The ops that are written with `tf.raw_ops`."""


class Outline:
    """Which nodes each block of a function holds, at any depth."""

    def __init__(self, function: Function) -> None:
        self.name, self.nodes = function.name, function.body.nodes()
        self.writers, self.uses = Writers(self.nodes), function.body.use_counts()
        self.activated = {n.inputs[0] for n in self.nodes if n.type in op_types.ACTIVATIONS}
        self.within: dict[Block, list[Node]] = collections.defaultdict(list)
        for node in self.nodes:
            block = node.block
            while block is not None:
                self.within[block].append(node)
                block = block.owner.block if block.owner else None


class MethodText(abc.ABC):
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
        self.using_weights: set[Value] = set()
        """Those of them that hold a layer or a variable."""
        self.left = collections.Counter[Value]()
        """How many uses each named value has before it. A negative count never runs out."""
        self.holders: dict[str, set[Value]] = {}
        """The values that each name in use stands for."""
        self.watchers: dict[Value, list[str]] = {}
        """The tapes that have yet to be told of a value."""
        self.watched: set[Value] = set()
        self._last_assignment = ("", "")

    @abc.abstractmethod
    def run(self, block: Block) -> None:
        """Writes the statements of a block."""

    @abc.abstractmethod
    def nested(self) -> "MethodText":
        """Returns the writer of a nested block, which leaves alone the names that are in use."""

    def body(self, block: Block, returned: Returned = ", ".join) -> tuple[list[str], str]:
        """Returns a block's statements, and the expression for its results."""
        self.run(block)
        result = returned([self.code(value).as_result() for value in block.results])
        target, expression = self._last_assignment
        return (
            (self.lines[:-1], expression) if target and target == result else (self.lines, result)
        )

    def write(self, block: Block, returned: Returned = ", ".join) -> list[str]:
        lines, result = self.body(block, returned)
        return [*lines, f"return {result}"]

    def parameter(self, value: Value, preferred: str) -> str:
        name = self.new_name([value], preferred)
        self.codes[value] = Code(name)
        return name

    def code(self, value: Value) -> Code:
        if value in self.codes:
            return self.codes[value]
        match value.node:
            case Const(array=array, name=name):
                return self.shared.constants.emit(array, name)
            case Setting(identifier=name, array=array):
                return self.shared.constants.setting(name, array)
            case Read(variable=variable):
                return Code(self.places.variable(variable, self.scope), is_variable=True)
        raise UnsupportedPattern(f"{value.node.label} is used outside its branch or loop")

    def inputs(self, node: Node) -> list[Code]:
        return [self.code(value) for value in node.inputs]

    def say(self, *lines: str) -> None:
        self.lines += ("    " * self.depth + line for line in lines)
        self._last_assignment = ("", "")

    def say_assignment(self, target: str, expression: str) -> None:
        self.say(f"{target} = {expression}")
        if not self.depth:
            self._last_assignment = target, expression

    def used_by(self, values: Iterable[Value]) -> list[Value]:
        """Takes waiting expressions in, and returns the named values that all of it uses."""
        return [used for value in values for used in self.pending.pop(value, [value])]

    def release(self, values: Iterable[Value]) -> None:
        for value in values:
            self.left[value] -= 1

    def names_in_use(self) -> dict[str, set[Value]]:
        return {
            name: held for name, held in self.holders.items() if any(self.left[v] for v in held)
        }

    def new_name(self, values: Sequence[Value], preferred: str) -> str:
        """Returns a name that no value which is still needed has."""
        self.holders = self.names_in_use()
        name = unused("x" if self.is_anonymous else preferred, self.holders)
        self.holders[name] = set(values)
        for value in values:
            self.left[value] = self.outline.uses[value]
        return name

    def define(self, node: Node, code: Code, stem: str = "", may_wait: bool = True) -> None:
        """Gives a node with one result its expression."""
        value = Value(node, 1 if node.type == "TensorArrayV3" else 0)  # Its flow stands for it.
        has_weights = any(given.variable or given in self.using_weights for given in node.inputs)
        if has_weights or isinstance(node, LayerCall | BlockCall):
            self.using_weights.add(value)
        self.bind(value, code, self.used_by(node.inputs), stem, may_wait)

    def bind(self, value: Value, code: Code, used: list[Value], stem: str, may_wait: bool) -> None:
        is_named = value.hint and not self.is_anonymous
        is_short = len(code.text) <= LONGEST_INLINED and self.outline.uses[value] == 1
        self.codes[value], self.pending[value] = code, used
        if not (may_wait and is_short) or is_named or value in self.watched:
            self.assign(value, stem)

    def assign(self, value: Value, stem: str = "") -> None:
        self.release(self.pending.pop(value))
        self.using_weights.discard(value)
        code = self.codes[value].as_tensor() if value in self.watched else self.codes[value]
        name = self.new_name([value], value.hint or stem or _stem_of(value))
        if name != code.text:
            self.say_assignment(name, code.text)
        self.codes[value] = Code(name, converter=code.converter)
        self.watch(value)

    def define_all(
        self, node: Node, text: str, used: list[Value], stems: Sequence[str] = ()
    ) -> None:
        """Gives a node the expression for the sequence of its results."""
        needed = [value for value in node.values if self.outline.uses[value]]
        if len(needed) == 1 and not stems:
            self.bind(needed[0], Code(f"{text}[{needed[0].port}]"), used, "", True)
            return
        self.release(used)
        if not needed:
            self.say(text)
        elif len(node.values) > _MOST_UNPACKED and not stems:
            target = self.new_name(needed, "parts")
            self.codes |= {value: Code(f"{target}[{value.port}]") for value in needed}
            self.say_assignment(target, text)
        else:
            for value in needed:
                stem = stems[value.port] if stems else "part"
                self.codes[value] = Code(self.new_name([value], value.hint or stem))
            names = [self.codes[value].text if value in needed else "_" for value in node.values]
            self.say_assignment(", ".join(names) if names[1:] else f"{names[0]},", text)
        for value in needed:
            self.watch(value)

    def statement(self, node: Node, *lines: str) -> None:
        """Writes a node that changes variables, after whatever still has to read them."""
        used = self.used_by(node.inputs)
        self.flush()
        self.say(*lines)
        self.release(used)

    def flush(self, but: Sequence[Value] = ()) -> None:
        """Assigns the waiting expressions to names."""
        for value in [value for value in self.pending if value not in but]:
            self.assign(value)

    def watch(self, value: Value) -> None:
        for tape in self.watchers.pop(value, ()):
            self.say(f"{tape}.watch({self.codes[value]})")


def _stem_of(value: Value) -> str:
    """Returns what to call a value that its author gave no name."""
    node = value.node
    if isinstance(node, LibraryCall) and node.stem:
        return node.stem
    if isinstance(node, Keyed):
        return "weights" if isinstance(node, VariableList) else "gradients"
    if isinstance(node, Item):
        return "gradient"
    if gives_tensor_array(node):
        return "array"
    if isinstance(node, Subscript) and node.inputs[0].node.type == "Shape" and value.shape == ():
        return "size"
    if node.type in _STEMS:
        return _STEMS[node.type]
    if value.dtype == "bool":
        return "mask"
    return "count" if value.shape == () and "int" in value.dtype else "x"
