"""Puts each op on channels-first images between two transposes, so that it runs on a CPU too."""

import numpy as np

from converters.generate.program import Block, Node, Value, constant
from converters.graphs.channels import ROLES

_PER_AXIS = ("strides", "ksize", "dilations", "explicit_paddings")


def to_channels_last(body: Block) -> None:
    for node in body.nodes():
        layout = node.attrs.get("data_format", "")
        rank = node.inputs[0].rank if node.type == "BiasAdd" else len(layout)
        if node.type in ROLES and layout.startswith("NC") and rank:
            _turn(node, [0, *range(2, rank), 1])


def _turn(node: Node, order: list[int]) -> None:
    inner = node.derived(node.type, (value.current() for value in node.inputs), **node.attrs)
    inner.dtypes, inner.shapes = node.dtypes, list(node.shapes)
    for index, role in enumerate(ROLES[node.type]):
        if role == "i":
            inner.inputs[index] = _transposed(node, inner.inputs[index], order)
        elif role == "s":
            sizes = node.derived("Gather", [inner.inputs[index], constant(order, "int32")])
            sizes.dtypes, sizes.shapes, inner.inputs[index] = (
                ["int32"],
                [(len(order),)],
                Value(sizes),
            )
    inner.attrs["data_format"] = "NDHWC" if "D" in node.attrs["data_format"] else "NHWC"
    for key in (key for key in _PER_AXIS if inner.attrs.get(key)):
        inner.attrs[key] = np.reshape(inner.attrs[key], [len(order), -1])[order].ravel().tolist()
    node.replaced |= {port: Value(inner, port) for port in range(len(node.dtypes))}
    if "Filter" not in node.type:
        inner.shapes[0] = node.shapes[0] and tuple(node.shapes[0][axis] for axis in order)
        node.replace(_transposed(node, Value(inner), np.argsort(order).tolist()))


def _transposed(place: Node, value: Value, order: list[int]) -> Value:
    earlier = value.node.inputs[1].array if value.node.type == "Transpose" else None
    if earlier is not None and earlier[order].tolist() == sorted(order):
        return value.node.inputs[0].current()
    turned = place.derived("Transpose", [value, constant(order, "int32")])
    turned.shapes = [value.shape and tuple(value.shape[axis] for axis in order)]
    return Value(turned)
