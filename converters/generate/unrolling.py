"""Finds a cell that TF1 unrolled over time, and makes it one loop.

A column is what all turns compute at the same place: one value for each turn.
"""

import collections
import dataclasses
import itertools

from converters.generate.program import LEAVES, Block, Node, Value, is_draw

_FEWEST_TURNS = 3
Column = tuple[Value, ...]


class _Unlike(Exception):
    """The turns do not compute the same."""


def find_unrolled(body: Block) -> None:
    tried: set[Node] = set()
    while found := [item for item in _candidates(body) if item[1][0].node not in tried]:
        join, column = found[-1]
        tried.add(column[0].node)
        try:
            _Loop(column).replace_turns(body, join)
        except _Unlike:
            continue


def _candidates(body: Block) -> list[tuple[Node | None, Column]]:
    """Returns the outputs of each cell, and then all that is joined, each with its join."""
    cells: dict[object, list[Value]] = collections.defaultdict(list)
    joins: list[tuple[Node | None, Column]] = []
    for node in sorted(body.nodes(), key=lambda node: node.order):
        if node.type == "Layer" and node.attrs["layer"].kind == "LSTMCell":
            cells[node.attrs["layer"], node.block].append(Value(node, 1))
        elif node.type in ("Pack", "ConcatV2") and "float" in node.dtypes[0]:
            joins.append((node, tuple(node.inputs[: node.attrs["N"]])))
    found = [*((None, tuple(column)) for column in cells.values()), *joins]
    return [item for item in found if len(set(item[1])) == len(item[1]) >= _FEWEST_TURNS]


class _Loop:
    def __init__(self, outputs: Column) -> None:
        last = outputs[-1].node
        self._node = Node("Unrolled", [], {}, "", last.order, last.block)
        self._block, self._around = Block(self._node), last.block
        self._copies: dict[tuple[Node, ...], Node] = {}
        self._by_first: dict[Node, tuple[Node, ...]] = {}
        self._sequences: dict[Column, tuple[Value, Value]] = {}
        """The list that the loop goes over, and its element."""
        self._states: dict[Column, tuple[Value, Column]] = {}
        """The parameter, and the column that gives the next turn its value."""
        self._output = self._value(outputs)

    def replace_turns(self, body: Block, join: Node | None) -> None:
        node, block = self._node, self._block
        turns = {member for nodes in self._copies for member in nodes}
        draws = [nodes for nodes in self._copies if is_draw(nodes[0])]
        orders = [sorted(draw.order for draw in turn) for turn in zip(*draws, strict=True)]
        finals = [following[-1] for _, following in self._states.values()]
        outside = (other for other in body.nodes() if other not in turns and other is not join)
        used = {*body.results, *(value for other in outside for value in other.needs())}
        firsts = [column[0] for column in self._states]
        used |= {*firsts, *(sequence for sequence, _ in self._sequences.values())}
        if not (self._sequences and self._states) or len(turns) != sum(map(len, self._copies)):
            raise _Unlike
        if any(value.node in turns and value not in finals for value in used):
            raise _Unlike
        if any(earlier[-1] > later[0] for earlier, later in itertools.pairwise(orders)):
            raise _Unlike  # A loop would draw in another order.
        node.blocks, node.attrs["sequences"] = [block], len(self._sequences)
        node.inputs = [*(sequence for sequence, _ in self._sequences.values()), *firsts]
        block.params = [element.node for _, element in self._sequences.values()]
        block.params += [param.node for param, _ in self._states.values()]
        block.results = [self._value(following) for _, following in self._states.values()]
        block.results += [self._output] if join else []
        node.dtypes, node.shapes = (
            [v.dtype for v in block.results],
            [v.shape for v in block.results],
        )
        for port, final in enumerate(finals):
            final.node.replaced[final.port] = Value(node, port)
        if join and join.type == "Pack":
            join.become(f"tf.stack({{0}}, {join.attrs['axis']})", "x", Value(node, len(finals)))
        elif join:
            join.become("tf.concat({0}, {1})", "x", Value(node, len(finals)), join.inputs[-1])

    def _value(self, column: Column) -> Value:
        first, nodes = column[0], tuple(value.node for value in column)
        if len(set(column)) == 1 or _are_equal_constants(column):
            return first
        if column in self._sequences or column in self._states:
            return (
                self._sequences[column][1] if column in self._sequences else self._states[column][0]
            )
        earlier = self._by_first.get(nodes[1], ())
        if earlier[:-1] == nodes[1:] and len({value.port for value in column[1:]}) == 1:
            following = tuple(Value(node, column[1].port) for node in earlier)
            self._states[column] = self._param(column[1]), following
            return self._states[column][0]
        if sequence := _sequence_of(column):
            self._sequences[column] = sequence, self._param(first)
            return self._sequences[column][1]
        if len({value.port for value in column}) > 1:
            raise _Unlike
        return Value(self._copies.get(nodes) or self._copy(nodes), first.port)

    def _copy(self, nodes: tuple[Node, ...]) -> Node:
        first = nodes[0]
        are_alike = all(
            (node.type, len(node.inputs), node.attrs, node.block)
            == (first.type, len(first.inputs), first.attrs, self._around)
            for node in nodes
            if first.type not in LEAVES
        )
        if (
            first.type in LEAVES
            or first.blocks
            or any(node.writes for node in nodes)
            or not are_alike
        ):
            raise _Unlike
        if len(set(nodes)) < len(nodes) or any(node in self._by_first for node in nodes):
            raise _Unlike
        copy = dataclasses.replace(first, block=self._block, replaced={}, hints=dict(first.hints))
        self._copies[nodes], self._by_first[first] = copy, nodes
        copy.inputs = [self._value(c) for c in zip(*(node.inputs for node in nodes), strict=True)]
        return copy

    def _param(self, like: Value) -> Value:
        hints = {0: like.node.hints[like.port]} if like.port in like.node.hints else {}
        return Value(
            Node("Param", [], {}, "", -1, self._block, [like.dtype], [like.shape], hints=hints)
        )


def _are_equal_constants(column: Column) -> bool:
    arrays = [value.array for value in column]
    contents = {None if a is None else (a.dtype, a.shape, a.tobytes()) for a in arrays}
    return None not in contents and len(contents) == 1


def _sequence_of(column: Column) -> Value | None:
    """Returns the list whose elements a column is, if they are the steps of one tensor."""
    source, count = column[0].node, len(column)
    ports = [value.port for value in column if value.node is source]
    if sorted(ports) == list(range(len(source.dtypes))) == list(range(count)):
        order = (
            {1: "", -1: "[::-1]"}.get(ports[1] - ports[0])
            if ports in (sorted(ports), sorted(ports)[::-1])
            else None
        )
        forms = {
            "Split": f"tf.split({{1}}, {count}, {{0}})",
            "Unpack": f"tf.unstack({{0}}, {count}, {source.attrs.get('axis')})",
        }
        if source.type in forms and order is not None:
            return Value(
                source.derived("Form", source.inputs, form=forms[source.type] + order, stem="steps")
            )
    axes = {_stepped_axis(value.node, turn, count) for turn, value in enumerate(column)}
    if None not in axes and len(axes) == 1 and len({v.node.inputs[0] for v in column}) == 1:
        form = f"tf.unstack({{0}}, {count}, {axes.pop()})"
        return Value(source.derived("Form", source.inputs[:1], form=form, stem="steps"))
    return None


def _stepped_axis(node: Node, turn: int, count: int) -> int | None:
    """Returns the axis of a slice such as `x[:, turn, :]`."""
    if node.type != "StridedSlice" or (begin := node.inputs[1].array) is None:
        return None
    axis, shape, strides = (
        node.attrs["shrink_axis_mask"].bit_length() - 1,
        node.inputs[0].shape,
        node.inputs[3].array,
    )
    others = (1 << len(begin)) - 1 - node.attrs["shrink_axis_mask"]
    masks = [
        node.attrs[f"{name}_mask"]
        for name in ("shrink_axis", "begin", "end", "ellipsis", "new_axis")
    ]
    is_plain = (
        axis >= 0
        and masks == [1 << axis, others, others, 0, 0]
        and strides is not None
        and all(strides == 1)
    )
    return axis if is_plain and shape and (shape[axis], begin[axis]) == (count, turn) else None
