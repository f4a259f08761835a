"""Lets `predict` take any number of examples, where the graph fixed one and need not have."""

from collections.abc import Callable

import numpy as np

from converters.generate.ir.building import constant, ops_in
from converters.generate.ir.nodes import Dropout, LayerCall, LibraryCall, Op, Product, Recurrence
from converters.generate.ir.program import Program
from converters.generate.ir.structure import Block, Input, Node, Value, needed_by
from converters.graphs import op_types

_BY_ELEMENT = frozenset(
    """Abs Add AddN AddV2 BiasAdd Cast Equal Erf Exp Floor Greater GreaterEqual Less LessEqual Log
    Log1p Maximum Minimum ModeJoin Mul Neg NotEqual Pow RealDiv Rsqrt Sigmoid Sqrt Square
    SquaredDifference StopGradient Sub Tanh""".split()  # noqa: SIM905
)
_BY_EXAMPLE = frozenset(
    """AvgPool Conv2D DepthToSpace DepthwiseConv2dNative LRN LogSoftmax MaxPool ResizeBilinear
    ResizeNearestNeighbor Softmax SpaceToDepth""".split()  # noqa: SIM905
)
_ALONG_AXES = op_types.REDUCTIONS - {"L2Loss"} | {"ArgMax", "ArgMin", "ExpandDims"}


def free_batch(program: Program) -> None:
    if program.predict is None:
        return
    inputs = [node for node in program.predict.inputs() if node.value.shape != ()]
    sizes = {node.value.shape[0] if node.value.shape else None for node in inputs}
    if len(sizes) != 1 or None in sizes or any(node.default is not None for node in inputs):
        return
    if not _keeps_examples_apart(program.predict.body, set(inputs)):
        return
    for function in program.functions:  # They share the model's methods.
        for op in filter(_regroups_rows, ops_in(function.body)):
            op.inputs = [op.inputs[0], constant([-1, *_sizes(op.value)[1:]], "int32")]
    for node in inputs:
        node.shapes = [(None, *(size or None for size in _sizes(node.value)[1:]))]


def _sizes(value: Value) -> tuple[int, ...]:
    """An unknown size is 0."""
    return tuple(size or 0 for size in value.shape or ())


def _keeps_examples_apart(block: Block, batches: set[Node]) -> bool:
    """Returns whether every value that follows from these has one example after another."""
    for node in (node for node in needed_by(block.results) if node.block is block):
        if not batches.isdisjoint(value.node for value in node.dependencies()) or node.blocks:
            if not _works_by_row(node, lambda value: value.node in batches):
                return False
            batches.add(node)
    return all(value.node in batches for value in block.results)


def _works_by_row(node: Node, has_rows: Callable[[Value], bool]) -> bool:
    inputs, rank = node.inputs, node.value.rank or 0
    if isinstance(node, Recurrence):
        block = node.blocks[0]
        is_given_rows = not node.is_time_major and all(map(has_rows, inputs))
        outer = {n for n in needed_by(block.results) if has_rows(n.value)}
        return is_given_rows and _keeps_examples_apart(block, {*block.params, *outer})
    if isinstance(node, LayerCall):
        return all(map(has_rows, inputs)) and not node.training and rank > 1
    if node.type in _BY_ELEMENT | op_types.ACTIVATIONS - _BY_EXAMPLE:
        shared = (value.shape for value in inputs if not has_rows(value))
        is_spread = all(s is not None and (len(s) < rank or s[:1] == (1,)) for s in shared)
        own = {(value.rank, *_sizes(value)[:1]) for value in inputs if has_rows(value)}
        return is_spread and rank > 0 and own == {(rank, _sizes(node.value)[0])}
    if node.type == "ConcatV2":
        return all(map(has_rows, inputs[:-1])) and _spares_rows(inputs[-1], rank)
    if node.type == "Split":
        return _spares_rows(inputs[0], rank)
    if node.type in ("GatherV2", "ResourceGather") and not has_rows(inputs[0]):
        return all(own.array is not None and own.array == 0 for own in inputs[2:])
    if not inputs or any(map(has_rows, inputs[1:])) or isinstance(node, LibraryCall):
        return False
    if node.type in _ALONG_AXES:
        return _spares_rows(inputs[1], max(rank, inputs[0].rank or 0))
    if node.type in ("Transpose", "Pad"):
        return inputs[1].array is not None and not np.any(inputs[1].array[0])
    if isinstance(node, Op) and node.type == "MatMul":
        return not node.attrs["transpose_a"]
    if isinstance(node, Op) and node.type == "Squeeze":
        axes = node.attrs["squeeze_dims"]
        return bool(axes) and all(axis % (inputs[0].rank or 1) for axis in axes)
    is_by_example = node.type in _BY_EXAMPLE or isinstance(node, Product)
    is_plain_dropout = isinstance(node, Dropout) and len(inputs) == 2
    return (is_by_example and rank > 1) or is_plain_dropout or _regroups_rows(node)


def _spares_rows(axes: Value, rank: int) -> bool:
    return axes.array is not None and rank > 0 and bool(np.all(axes.array % rank))


def _regroups_rows(node: Node) -> bool:
    """Returns whether it is a reshaping that gives each row whole rows of its result."""
    if node.type != "Reshape" or not any(isinstance(n, Input) for n in needed_by(node.inputs[:1])):
        return False
    before, after = _sizes(node.inputs[0]), _sizes(node.value)
    return bool(before and after and before[0] and all(after) and after[0] % before[0] == 0)
