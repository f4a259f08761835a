"""Puts each op on channels-first images between two transposes, so that it runs on a CPU too."""

import numpy as np

from converters.generate.ir.building import constant, ops_in
from converters.generate.ir.nodes import Op
from converters.generate.ir.structure import Block, Value
from converters.graphs.nchw import PER_AXIS, ROLES


def to_channels_last(body: Block) -> None:
    for node in ops_in(body):
        layout = node.attrs.get("data_format", "")
        rank = node.inputs[0].rank if node.type == "BiasAdd" else len(layout)
        if node.type in ROLES and layout.startswith("NC") and rank:
            _transpose_around(node, [0, *range(2, rank), 1])


def _transpose_around(node: Op, order: list[int]) -> None:
    inputs, attrs = list(node.inputs), dict(node.attrs)
    for index, role in enumerate(ROLES[node.type]):
        if role == "i":
            inputs[index] = _transposed(node, inputs[index], order)
        elif role == "s":
            sizes = node.derive(Op("Gather"), inputs[index], constant(order, "int32"))
            inputs[index] = sizes.typed("int32", (len(order),)).value
    attrs["data_format"] = "NDHWC" if "D" in attrs["data_format"] else "NHWC"
    for key in (key for key in PER_AXIS if attrs.get(key)):
        attrs[key] = np.reshape(attrs[key], [len(order), -1])[order].ravel().tolist()
    inner = node.derive(Op(node.type, attrs), *inputs)
    inner.dtypes, inner.shapes = node.dtypes, list(node.shapes)
    results = inner.values
    if "Filter" not in node.type:
        inner.shapes[0] = node.shapes[0] and tuple(node.shapes[0][axis] for axis in order)
        results[0] = _transposed(node, inner.value, np.argsort(order).tolist())
    for value, result in zip(node.values, results, strict=True):
        value.replace_all_uses_with(result)


def _transposed(place: Op, value: Value, order: list[int]) -> Value:
    earlier = value.node.inputs[1].array if value.node.type == "Transpose" else None
    if earlier is not None and earlier[order].tolist() == sorted(order):
        return value.node.inputs[0]
    transposed = place.derive(Op("Transpose"), value, constant(order, "int32"))
    transposed.shapes = [value.shape and tuple(value.shape[axis] for axis in order)]
    return transposed.value
