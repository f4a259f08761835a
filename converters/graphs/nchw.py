"""Finds and rewrites ops on channels-first images, which TensorFlow runs only on a GPU."""

from typing import Any

import numpy as np

from converters.graphs import op_types
from converters.graphs.endpoints import describe
from converters.graphs.ops import Op, output_types
from converters.graphs.saved import SavedGraph

_IMAGES = {
    "Conv2D Conv3D DepthwiseConv2dNative MaxPool AvgPool MaxPool3D AvgPool3D BiasAdd "
    "DepthToSpace SpaceToDepth FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": "i",
    "Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput Conv3DBackpropInputV2": "s-i",
    "Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter Conv3DBackpropFilterV2": "i-i",
    "MaxPoolGrad MaxPool3DGrad": "iii",
    "AvgPoolGrad AvgPool3DGrad": "si",
    "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3": "ii",
}
"""For each input, whether it is an image, an image's shape, or neither."""
ROLES = {name: roles for names, roles in _IMAGES.items() for name in names.split()}
PER_AXIS = ("strides", "ksize", "dilations", "explicit_paddings")
"""The attributes whose values follow the order of the axes."""


def channels_last(graph_def: Any) -> Any:
    """Returns the graph with each such op between two transposes. Every tensor keeps its name."""
    if not any(map(_needs_rewrite, graph_def.node)):
        return graph_def
    rewritten = type(graph_def)(versions=graph_def.versions, library=graph_def.library)
    for node in graph_def.node:
        if _needs_rewrite(node):
            _add_rewritten(rewritten, node)
        else:
            rewritten.node.append(node)
    return rewritten


def channels_first_flattens(graph: SavedGraph) -> list[str]:
    """Returns the ops that flatten an image in the order of channels, rows and columns."""
    flow = graph.flow

    def is_channels_first(op: Op) -> bool:
        while op.type not in op_types.WINDOWED | {"Transpose"}:
            if op.type == "Reshape" or not (inputs := flow.data_inputs(op)):
                return False
            op = flow.producer(inputs[0])
        if op.type == "Transpose":
            return np.array_equal(flow.constant(op.inputs[1]), [0, 3, 1, 2])  # type: ignore[arg-type]
        return op.setting("data_format") == "NCHW"

    def flattens(op: Op) -> bool:
        before, after = (describe(graph, t).shape or () for t in (op.inputs[0], op.outputs[0]))
        return len(after) == 2 and len(before) == 4 and before[1] != 1 and before[2:] != (1, 1)

    reshapes = (op for op in flow.ops if op.type == "Reshape" and op not in flow.gradient_ops)
    found = (op for op in reshapes if not op.in_function and flattens(op))
    return [op.name for op in found if is_channels_first(flow.producer(op.inputs[0]))]


def _needs_rewrite(node: Any) -> bool:
    is_first = "data_format" in node.attr and node.attr["data_format"].s in (b"NCHW", b"NCDHW")
    return is_first and node.op in ROLES and node.op != "BiasAdd"  # That one runs anywhere.


def _add_rewritten(graph_def: Any, node: Any) -> None:
    import tensorflow as tf

    rank, int32 = len(node.attr["data_format"].s), tf.int32.as_datatype_enum
    order = [0, *range(2, rank), 1]

    def add(name: str, op: str, inputs: list[str], **types: int) -> Any:
        added = graph_def.node.add(name=name, op=op, input=inputs)
        for key, dtype in types.items():
            added.attr[key].type = dtype
        return added

    def constant(name: str, values: Any) -> str:
        beside = f"^{node.input[0].partition(':')[0]}"  # This keeps it inside the op's loop.
        added = add(f"{node.name}/{name}", "Const", [beside], dtype=int32)
        added.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values, tf.int32))
        return added.name

    dtype, inputs, there = node.attr["T"].type, list(node.input), constant("to_last", order)
    for index, role in enumerate(ROLES[node.op]):
        name, pair = f"{node.name}/input_{index}", [inputs[index], there]
        if role == "i":
            inputs[index] = add(name, "Transpose", pair, T=dtype, Tperm=int32).name
        elif role == "s":
            inputs[index] = add(name, "Gather", pair, Tparams=int32, Tindices=int32).name
    has_image = "Filter" not in node.op
    inner = add(f"{node.name}/channels_last" if has_image else node.name, node.op, inputs)
    for key in node.attr.keys() - {"_output_shapes"}:
        inner.attr[key].CopyFrom(node.attr[key])
    inner.attr["data_format"].s = b"NHWC" if rank == 4 else b"NDHWC"
    for key in inner.attr.keys() & PER_AXIS:
        if values := inner.attr[key].list.i:
            values[:] = np.reshape(list(values), [rank, -1])[order].ravel().tolist()
    if has_image:
        types = [data_type for _, data_type in output_types(node)]
        pair = [inner.name, constant("to_first", np.argsort(order))]
        name = f"{node.name}/output" if types[1:] else node.name
        back = add(name, "Transpose", pair, T=dtype, Tperm=int32)
        if types[1:]:
            others = [f"{inner.name}:{port}" for port in range(1, len(types))]
            add(node.name, "IdentityN", [back.name, *others]).attr["T"].list.type.extend(types)
