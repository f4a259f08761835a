"""Finds what Python has its own syntax or a shorter call for: slices, lookups, tensor arrays."""

from typing import Any

from converters.generate.ir.building import (
    Rule,
    apply_rules,
    constant,
    library_call,
    method_call,
    number_of,
)
from converters.generate.ir.nodes import Op, Operand, Subscript
from converters.generate.ir.structure import Block, Value


def find_subscripts(body: Block) -> None:
    apply_rules(body, _SHORTER)


def lower_resource_ops(body: Block) -> None:
    """Rewrites the ops that take a handle, which the new code does not have."""
    apply_rules(body, _ON_HANDLES)


def _elements(vector: Value) -> list[Value] | None:
    if vector.array is not None:
        return [constant(element) for element in vector.array]
    return list(vector.node.inputs) if vector.node.type == "Pack" else None


def _slice(node: Op) -> Value | None:
    begins, ends, strides = map(_elements, node.inputs[1:])
    if not (begins and ends and strides):
        return None
    inputs, index = [node.inputs[0]], list[Any]()

    def bound(value: Value) -> int | Operand:
        if value.array is not None:
            return int(value.array)
        inputs.append(value)
        return Operand(len(inputs) - 1)

    for axis, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        masks = {name for name, bits in node.attrs.items() if "_mask" in name and bits >> axis & 1}
        if masks & {"ellipsis_mask", "new_axis_mask"}:
            index.append(... if "ellipsis_mask" in masks else None)
        elif "shrink_axis_mask" in masks:
            index.append(bound(begin))
        else:
            start = None if "begin_mask" in masks else bound(begin)
            stop = None if "end_mask" in masks else bound(end)
            index.append(slice(start, stop, None if number_of(stride) == 1 else bound(stride)))
    return node.derive(Subscript(tuple(index)), *inputs).value


def _gather(node: Op) -> Value | None:
    is_on_rows = node.type == "ResourceGather" or number_of(node.inputs[2]) == 0
    if not is_on_rows or node.attrs["batch_dims"]:
        return None
    return library_call(node, "tf.gather", *node.inputs[:2])


def _one_hot(node: Op) -> Value | None:
    is_plain = [number_of(value) for value in node.inputs[2:]] == [1, 0]
    if not is_plain or node.attrs["axis"] != -1 or node.dtypes != ["float32"]:
        return None
    return library_call(node, "tf.one_hot", *node.inputs[:2], stem="targets")


def _fill(node: Op) -> Value | None:
    value = number_of(node.inputs[1])
    if node.dtypes != ["float32"] or value not in (0, 1):
        return None
    return library_call(node, "tf.ones" if value else "tf.zeros", node.inputs[0])


def _regrouping(node: Op) -> Value | None:
    """Finds the parts of a split, joined again along another axis."""
    *parts, axis = node.inputs
    split = parts[0].node
    if split.type != "Split" or parts != split.values:
        return None
    pieces = library_call(
        node, "tf.split", split.inputs[1], len(parts), split.inputs[0], stem="parts"
    )
    return library_call(node, "tf.concat", pieces, axis)


def _method(name: str) -> Rule:
    return lambda node: method_call(node, node.inputs[0], name, node.inputs[1])


_SHORTER: dict[str, list[Rule]] = {
    "StridedSlice": [_slice],
    "GatherV2": [_gather],
    "OneHot": [_one_hot],
    "Fill": [_fill],
    "ConcatV2": [_regrouping],
}
_ON_HANDLES: dict[str, list[Rule]] = {
    "ResourceGather": [_gather],
    "TensorArrayReadV3": [_method("read")],
    "TensorArrayGatherV3": [_method("gather")],
}
