"""Finds the loops that `dynamic_rnn` made, and leaves of each only the step of its cell."""

from collections.abc import Sequence

from converters.generate.ir.building import is_filled_with, match, number_of
from converters.generate.ir.nodes import Loop, MethodCall, Op, Recurrence
from converters.generate.ir.structure import Block, Node, Value, needed_by
from converters.graphs.op_types import ADDITIONS, SELECTS
from converters.graphs.patterns import anything, made_by, number

_COUNTED = made_by(ADDITIONS, anything("index"), number("increment"))
_HAS_ENDED = made_by("GreaterEqual", anything("time"), anything("lengths"))
_MASKED = made_by(SELECTS, _HAS_ENDED, anything("kept"), anything("new"))


class _Unlike(Exception):
    """The loop does more than `faithful.over_time` would."""


def find_recurrences(body: Block) -> None:
    for loop in [node for node in body.nodes() if isinstance(node, Loop)]:
        try:
            _Reader(loop).replace()
        except _Unlike:
            continue


class _Reader:
    def __init__(self, loop: Loop) -> None:
        self._loop, self._block = loop, loop.blocks[1]
        self._params = [param.value for param in self._block.params]
        results = self._block.results
        self._counters = [port for port in range(len(results)) if self._is_a_counter(port)]
        writes = [p for p, own in enumerate(results) if own.node.type == "TensorArrayWriteV3"]
        reads = [node for node in self._inner(results) if node.type == "TensorArrayReadV3"]
        if len(reads) != 1 or writes[1:] or self._block.effects or loop.writes:
            raise _Unlike
        self._read, self._sequence = reads[0], _sequence_in(reads[0].inputs[0])
        self._array = writes[0] if writes else None
        self._states = [p for p in range(len(results)) if p not in (*self._counters, *writes)]
        self._lengths: set[Value | None] = set()

    def replace(self) -> None:
        loop, block, params = self._loop, self._block, self._params
        news = {p: self._unmasked(block.results[p], params[p]) for p in self._states}
        ports = sorted(news, key=lambda port: (news[port].node.order, news[port].port))
        if not ports or any(Value(loop, port).users() for port in self._counters):
            raise _Unlike
        output = news[ports[-1]]  # Where nothing takes the outputs, the cell's would be this.
        if self._array is not None:
            output = self._unmasked(block.results[self._array].node.inputs[2], None)
        results = [output, *(news[port] for port in ports)]
        stacks = [] if self._array is None else _stacks_of(Value(loop, self._array))
        self._check(results)

        source = self._sequence.node
        is_swapped = _swaps(source) and all(_swaps(u) for s in stacks for u in s.value.users())
        given = [source.inputs[0] if is_swapped else self._sequence]
        lengths = self._lengths.pop()
        given += [lengths] if lengths else []
        widths = tuple(_width_of_zeros(loop.inputs[port]) for port in ports)
        given += [loop.inputs[p] for p, width in zip(ports, widths, strict=True) if not width]
        node = loop.derive(Recurrence(widths, bool(lengths), not is_swapped), *given)
        node.dtypes, node.reads = [own.dtype for own in results], loop.reads
        ends = [u.value for s in stacks for u in s.value.users() if isinstance(u, Node)]
        ends = ends if is_swapped else [stack.value for stack in stacks]
        node.shapes = [ends[0].shape if ends else None, *(loop.shapes[port] for port in ports)]

        element = block.add_param(self._read.value.dtype, self._read.value.shape)
        self._read.value.replace_all_uses_with(element)
        results = [element if own == self._read.value else own for own in results]
        block.params = [block.params[-1], *(block.params[port] for port in ports)]
        block.owner, block.results, node.blocks = node, results, [block]
        for end in ends:
            end.replace_all_uses_with(node.value)
        for place, port in enumerate(ports, 1):
            Value(loop, port).replace_all_uses_with(Value(node, place))

    def _inner(self, values: Sequence[Value]) -> list[Node]:
        return [node for node in needed_by(values) if self._block.ancestor_of(node)]

    def _is_a_counter(self, port: int) -> bool:
        found = match(self._block.results[port], _COUNTED)
        if not found or found["index"] != self._params[port]:
            return False
        first = self._loop.inputs[port]
        return "int" in first.dtype and (number_of(first), number_of(found["increment"])) == (0, 1)

    def _is_time(self, value: Value) -> bool:
        return value in (self._params[port] for port in self._counters)

    def _unmasked(self, value: Value, kept: Value | None) -> Value:
        """Takes off the choice that keeps a finished row's state, or gives it an output of zero."""
        found = match(value, _MASKED)
        if not found or not self._is_time(found["time"]):
            self._lengths.add(None)
            return value
        is_right = found["kept"] == kept if kept else _is_zero(found["kept"])
        if not is_right or self._block.ancestor_of(found["lengths"].node):
            raise _Unlike
        self._lengths.add(found["lengths"])
        return found["new"]

    def _check(self, results: list[Value]) -> None:
        """The step may use the time only to take its input, and must keep to the inputs' type."""
        others = {self._params[p] for p in range(len(self._params)) if p not in self._states}
        nodes = (node for node in self._inner(results) if node is not self._read)
        used = {*results, *(value for node in nodes for value in node.dependencies())}
        is_plain = self._is_time(self._read.inputs[1]) and others.isdisjoint(used)
        is_typed = all(own.dtype == self._sequence.dtype and own.rank != 0 for own in results)
        if not (is_plain and is_typed) or len(self._lengths) > 1:
            raise _Unlike


def _sequence_in(array: Value) -> Value:
    """Returns the tensor that `dynamic_rnn` has spread over an array, time first."""
    node = array.node
    maker = node.inputs[0].node if isinstance(node, MethodCall) else None
    if not isinstance(maker, Op) or "dynamic_rnn" not in str(maker.attrs.get("tensor_array_name")):
        raise _Unlike
    return node.inputs[1]


def _stacks_of(array: Value) -> list[Node]:
    """Returns the nodes that take all of the outputs. Those that count them serve only these."""
    users = [user for user in array.users() if getattr(user, "type", "") != "TensorArraySizeV3"]
    stacks = [user for user in users if isinstance(user, Node) and "TensorArrayStack" in user.name]
    if stacks != users:
        raise _Unlike
    return stacks


def _swaps(node: Node | Block) -> bool:
    order = node.inputs[1].array if isinstance(node, Op) and node.type == "Transpose" else None
    return order is not None and order.tolist() == [1, 0, *range(2, len(order))]


def _is_zero(value: Value) -> bool:
    return is_filled_with(value.node.inputs[1] if value.node.type == "Fill" else value, 0)


def _width_of_zeros(state: Value) -> int | None:
    return state.shape[1] if state.shape and state.rank == 2 and _is_zero(state) else None
