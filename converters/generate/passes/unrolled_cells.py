"""Finds a cell that TF1 unrolled over time, and makes it one loop.

A column is what all iterations compute at the same place: one value for each.
"""

import collections
import itertools

from converters.generate.ir.building import library_call
from converters.generate.ir.nodes import LayerCall, Op, SequenceLoop, Subscript, is_random
from converters.generate.ir.structure import Block, Node, Value

_FEWEST_ITERATIONS = 3
Column = tuple[Value, ...]


class _Unlike(Exception):
    """The iterations do not compute the same."""


def find_unrolled_cells(body: Block) -> None:
    tried: set[Node] = set()
    while found := [item for item in _candidates(body) if item[1][0].node not in tried]:
        join, column = found[-1]
        tried.add(column[0].node)
        try:
            _LoopBuilder(column).replace_iterations(body, join)
        except _Unlike:
            continue


def _candidates(body: Block) -> list[tuple[Op | None, Column]]:
    """Returns the outputs of each cell, and then all that is joined, each with its join."""
    cells: dict[object, list[Value]] = collections.defaultdict(list)
    joins: list[tuple[Op | None, Column]] = []
    for node in sorted(body.nodes(), key=lambda node: node.order):
        if isinstance(node, LayerCall) and node.layer.kind == "LSTMCell":
            cells[node.layer, node.block].append(Value(node, 1))
        elif (
            isinstance(node, Op) and node.type in ("Pack", "ConcatV2") and "float" in node.dtypes[0]
        ):
            joins.append((node, node.inputs[: node.attrs["N"]]))
    found = [*((None, tuple(column)) for column in cells.values()), *joins]
    return [item for item in found if len(set(item[1])) == len(item[1]) >= _FEWEST_ITERATIONS]


class _LoopBuilder:
    def __init__(self, outputs: Column) -> None:
        last = outputs[-1].node
        self._loop = SequenceLoop().placed(last.block, last.order)
        self._block = self._loop.add_block()
        self._copies: dict[tuple[Node, ...], Node] = {}
        self._by_first: dict[Node, tuple[Node, ...]] = {}
        self._sequences: dict[Column, tuple[Value, Value]] = {}
        """The list that the loop goes over, and its element."""
        self._states: dict[Column, tuple[Value, Column]] = {}
        """The parameter, and the column that gives the next iteration its value."""
        self._output = self._value(outputs)

    def replace_iterations(self, body: Block, join: Op | None) -> None:
        loop, block = self._loop, self._block
        finals = [following[-1] for _, following in self._states.values()]
        loop.sequence_count = len(self._sequences)
        loop.inputs = [sequence for sequence, _ in self._sequences.values()]
        loop.inputs += tuple(column[0] for column in self._states)
        self._check_replaceable(body, join, finals)
        pairs = [(element, None) for _, element in self._sequences.values()]
        used = [param.node for param, _ in (*pairs, *self._states.values())]
        block.params.sort(key=used.index)
        block.results = [self._value(following) for _, following in self._states.values()]
        if join:
            block.results += (self._output,)
        loop.dtypes = [value.dtype for value in block.results]
        loop.shapes = [value.shape for value in block.results]
        for port, final in enumerate(finals):
            final.replace_all_uses_with(Value(loop, port))
        if join:
            is_stack, outputs = join.type == "Pack", Value(loop, len(finals))
            function, axis = (
                ("tf.stack", join.attrs["axis"]) if is_stack else ("tf.concat", join.inputs[-1])
            )
            join.value.replace_all_uses_with(library_call(join, function, outputs, axis))

    def _check_replaceable(self, body: Block, join: Op | None, finals: list[Value]) -> None:
        unrolled = {member for nodes in self._copies for member in nodes}
        if not (self._sequences and self._states) or len(unrolled) != sum(map(len, self._copies)):
            raise _Unlike
        outside = (other for other in body.nodes() if other not in unrolled and other is not join)
        used = {value for other in outside for value in other.dependencies()}
        used.update(body.results, self._loop.inputs)
        if any(value.node in unrolled and value not in finals for value in used):
            raise _Unlike
        samples = [nodes for nodes in self._copies if is_random(nodes[0])]
        orders = [sorted(node.order for node in nodes) for nodes in zip(*samples, strict=True)]
        if any(earlier[-1] > later[0] for earlier, later in itertools.pairwise(orders)):
            raise _Unlike  # A loop would take its random samples in another order.

    def _value(self, column: Column) -> Value:
        first, nodes = column[0], tuple(value.node for value in column)
        if len(set(column)) == 1 or _are_equal_constants(column):
            return first
        if column in self._sequences:
            return self._sequences[column][1]
        if column in self._states:
            return self._states[column][0]
        earlier = self._by_first.get(nodes[1], ())
        if earlier[:-1] == nodes[1:] and len({value.port for value in column[1:]}) == 1:
            following = tuple(Value(node, column[1].port) for node in earlier)
            self._states[column] = self._param(column[1]), following
            return self._states[column][0]
        if sequence := _unpacked(column) or _stepped(column):
            self._sequences[column] = sequence, self._param(first)
            return self._sequences[column][1]
        if len({value.port for value in column}) > 1:
            raise _Unlike
        return Value(self._copies.get(nodes) or self._copy(nodes), first.port)

    def _copy(self, nodes: tuple[Node, ...]) -> Node:
        first = nodes[0]
        for node in nodes:
            is_alike = first.computes_like(node) and len(node.inputs) == len(first.inputs)
            is_taken = node in self._by_first or node.block is not self._loop.block
            if not is_alike or is_taken or node.writes:
                raise _Unlike
        if len(set(nodes)) < len(nodes):
            raise _Unlike
        copy = first.derive(first.blank_copy())
        copy.block, copy.dtypes, copy.shapes = self._block, first.dtypes, first.shapes
        copy.hints, copy.reads = dict(first.hints), first.reads
        self._copies[nodes], self._by_first[first] = copy, nodes
        copy.inputs = [self._value(c) for c in zip(*(node.inputs for node in nodes), strict=True)]
        return copy

    def _param(self, like: Value) -> Value:
        param = self._block.add_param(like.dtype, like.shape)
        if like.hint:
            param.node.hints[0] = like.hint
        return param


def _are_equal_constants(column: Column) -> bool:
    arrays = [value.array for value in column]
    contents = {None if a is None else (a.dtype, a.shape, a.tobytes()) for a in arrays}
    return None not in contents and len(contents) == 1


def _unpacked(column: Column) -> Value | None:
    """Returns the list of a split's or an unstack's results, if a column is that or its reverse."""
    source, count = column[0].node, len(column)
    if not isinstance(source, Op) or source.values not in (list(column), list(column[::-1])):
        return None
    if source.type == "Split":
        function, arguments = "tf.split", (source.inputs[1], count, source.inputs[0])
    elif source.type == "Unpack":
        function, arguments = "tf.unstack", (source.inputs[0], count, source.attrs["axis"])
    else:
        return None
    steps = library_call(source, function, *arguments, stem="steps")
    if column[0].port == 0:
        return steps
    return source.derive(Subscript((slice(None, None, -1),)), steps).value


def _stepped(column: Column) -> Value | None:
    """Returns the list of a tensor's slices such as `x[:, step, :]`, if a column is that."""
    axes = {_stepped_axis(value.node, step, len(column)) for step, value in enumerate(column)}
    if None in axes or len(axes) > 1 or len({value.node.inputs[0] for value in column}) > 1:
        return None
    first = column[0].node
    return library_call(first, "tf.unstack", first.inputs[0], len(column), axes.pop(), stem="steps")


def _stepped_axis(node: Node, step: int, count: int) -> int | None:
    if not isinstance(node, Op) or node.type != "StridedSlice":
        return None
    shape, begin, strides = node.inputs[0].shape, node.inputs[1].array, node.inputs[3].array
    shrunk = node.attrs["shrink_axis_mask"]
    if not shape or begin is None or strides is None or shrunk.bit_count() != 1:
        return None
    axis, others = shrunk.bit_length() - 1, (1 << len(begin)) - 1 - shrunk
    masks = [node.attrs[f"{name}_mask"] for name in ("begin", "end", "ellipsis", "new_axis")]
    is_plain = masks == [others, others, 0, 0] and all(strides == 1)
    return axis if is_plain and (shape[axis], begin[axis]) == (count, step) else None
