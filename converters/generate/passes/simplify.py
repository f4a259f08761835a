"""Removes what TF1's Python put around ops: shape arithmetic, and steps that change nothing."""

import numpy as np

from converters.generate.ir import raw_ops
from converters.generate.ir.building import constant, is_filled_with, match, number_of, ops_in
from converters.generate.ir.nodes import Op
from converters.generate.ir.structure import Block, Value
from converters.graphs import op_types
from converters.graphs.patterns import anything, made_by, number

_ALL_AXES = made_by("Range", number("start"), made_by("Rank", anything("x")))
_NEUTRAL = {"Mul": 1, "RealDiv": 1, "Add": 0, "AddV2": 0, "Sub": 0}


def simplify(body: Block) -> None:
    for node in ops_in(body):
        if node.writes or not node.inputs:
            continue
        if results := raw_ops.folded(node):
            for value, result in zip(node.values, results, strict=True):
                value.replace_all_uses_with(result)
        elif (same := _known_size(node) or _unchanged(node)) is not None:
            node.value.replace_all_uses_with(same)
        elif node.type in op_types.REDUCTIONS and node.inputs[1:] and _takes_all_axes(node):
            node.reduces_all = True


def _known_size(node: Op) -> Value | None:
    """Returns the part of a shape that is asked for, if that part is known."""
    source = node.inputs[0].node
    if node.type not in ("StridedSlice", "Slice", "GatherV2", "Gather") or source.type != "Shape":
        return None
    if (shape := source.inputs[0].shape) is None:
        return None
    sizes = constant([-1 if size is None else size for size in shape], node.dtypes[0])
    found = raw_ops.folded(node.derive(node.blank_copy(), sizes, *node.inputs[1:]))
    return found[0] if found and np.min(found[0].array, initial=0) >= 0 else None  # type: ignore[arg-type]


def _unchanged(node: Op) -> Value | None:
    """Returns the input that an op only hands on."""
    first, *others = node.inputs
    if node.type in _NEUTRAL and first.dtype == others[0].dtype:
        if others[0].shape in ((), first.shape) and is_filled_with(others[0], _NEUTRAL[node.type]):
            return first
        is_symmetric = node.type not in ("Sub", "RealDiv")
        return others[0] if is_symmetric and number_of(first) == _NEUTRAL[node.type] else None
    argument = others[0].array if others else None
    if node.type == "Transpose" and argument is not None:
        return first if argument.tolist() == list(range(len(argument))) else None
    if node.type == "Reshape":
        shape = node.value.shape
        if argument is not None:
            shape = tuple(None if size < 0 else int(size) for size in argument.ravel())
        if first.node.type == "Reshape" and first.node.block is node.block:
            first = first.node.inputs[0]
            node.inputs = [first, *others]
        if shape is None or shape.count(None) > 1 or first.rank != len(shape):
            return None
        pairs = zip(shape, first.shape or (), strict=True)
        return first if all(size in (None, own) for size, own in pairs) else None
    if node.type in op_types.REDUCTIONS - {"L2Loss"} and argument is not None:
        return None if argument.size else first
    if node.type == "Tile" and is_filled_with(others[0], 1):
        return first
    is_copy = node.type in ("AddN", "ConcatV2") and node.attrs["N"] == 1
    return first if is_copy or (node.type == "Cast" and first.dtype == node.dtypes[0]) else None


def _takes_all_axes(node: Op) -> bool:
    values, axes = node.inputs
    if axes.array is not None:
        return values.rank is not None and sorted(axes.array.ravel()) == list(range(values.rank))
    found = match(axes, _ALL_AXES)
    return found is not None and found["x"] == values and number_of(found["start"]) == 0
