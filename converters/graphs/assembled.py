"""Presents a frozen graph, or several checkpoints of one graph, as one checkpoint."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.saved import find_graph, parse_graph
from converters.internals import protos
from lockstep_common import console
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import listing
from lockstep_common.formats.guard import note_inputs
from lockstep_common.tensors import Array
from tf2.checkpoints.bundles import save_tensors

_TAKING_WEIGHTS = (
    op_types.PRODUCTS | op_types.WINDOWED | op_types.FUSED_NORMS | op_types.LOOKUPS | {"BiasAdd"}
)
_DEQUANTIZED = "_lockstep_dequantized"


class Assembled(StoredCheckpoint):
    """Holds its tensors in a temporary folder, and goes by the name that the user gave."""

    def __init__(self, name: Path, tensors: Mapping[str, Array], graph: Path | None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="lockstep-")
        prefix = f"{self._folder.name}/model.ckpt"
        save_tensors(prefix, tensors)
        super().__init__(prefix, tf.train.load_checkpoint)
        self.prefix, self.graph_file = name, graph


def joined(checkpoints: Sequence[StoredCheckpoint]) -> Assembled:
    """Joins checkpoints. Where two differ on a tensor, the later one wins."""
    tensors: dict[str, Array] = {}
    for checkpoint in checkpoints:
        shared = [name for name in checkpoint if name in tensors]
        if rivals := [
            name for name in shared if not np.array_equal(tensors[name], checkpoint[name])
        ]:
            console.notice(f"{listing(rivals)}: {checkpoint.prefix} replaces the earlier values.")
        tensors |= checkpoint
    graphs = (find_graph(checkpoint) for checkpoint in reversed(checkpoints))
    return Assembled(checkpoints[-1].prefix, tensors, next(filter(None, graphs), None))


def thawed(path: Path) -> Assembled:
    """Turns the constants that were weights back into variables."""
    note_inputs(path)
    meta = parse_graph(path, is_quiet=True)
    _dequantize(meta)
    flow = Dataflow(meta.graph_def)
    weights = {op.name: flow.constant(op.name) for op in flow.ops if _was_variable(flow, op)}
    checkpoint = Assembled(path, {n: v for n, v in weights.items() if v is not None}, path)
    checkpoint.thaw = lambda meta: _make_variables(meta, checkpoint)
    checkpoint.packed_weights = [op.name for op in flow.ops if _is_packed(flow, op)]
    return checkpoint


def _dequantize(meta: Any) -> None:
    """Turns each weight that is stored in 8 bits into the constant that the graph computes."""
    flow, nodes = Dataflow(meta.graph_def), {node.name: node for node in meta.graph_def.node}
    for op in (op for op in flow.ops if op.type == "Dequantize" and not op.in_function):
        parts = [flow.producer(flow.origin(tensor, op_types.COPIES)) for tensor in op.inputs]
        if any(part.type != "Const" for part in parts):
            continue
        packed, low, high = (
            tf.io.parse_tensor(part.attr["value"].tensor.SerializeToString(), part.types[0])
            for part in parts
        )
        settings = {"mode": op.setting("mode", "MIN_COMBINED"), "axis": op.setting("axis", -1)}
        settings["narrow_range"] = op.setting("narrow_range", False)
        values = tf.raw_ops.Dequantize(input=packed, min_range=low, max_range=high, **settings)
        node = nodes[op.name]
        node.ClearField("input")
        node.ClearField("attr")
        node.op, node.attr["dtype"].type = "Const", values.dtype.as_datatype_enum
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values.numpy()))
        node.attr[_DEQUANTIZED].b = True


def _is_packed(flow: Dataflow, op: Op) -> bool:
    """Returns whether it is a matrix or a kernel of bytes that the graph still uses."""
    if op.type != "Const" or not flow.users(op):
        return False
    dtype, rank = tf.as_dtype(op.types[0]), len(op.attr["value"].tensor.tensor_shape.dim)
    return bool(dtype.is_quantized or (dtype in (tf.int8, tf.uint8) and rank > 1))


def _was_variable(flow: Dataflow, op: Op) -> bool:
    if op.type != "Const" or op.types[0] not in op_types.FLOAT_TYPES or op.in_function:
        return False
    users = flow.users(op)
    if _DEQUANTIZED in op.attr:
        return True
    if any(user.name == f"{op.name}/read" or "ReadVariableOp" in user.name for user in users):
        return True
    # An optimised graph has lost those reads.
    sizes = [dim.size for dim in op.attr["value"].tensor.tensor_shape.dim]
    is_applied = any(user.type in _TAKING_WEIGHTS for user in flow.readers(op.outputs[0]))
    return is_applied and bool(sizes) and all(sizes) and not op.controls and "/Const" not in op.name


def _make_variables(meta: Any, weights: StoredCheckpoint) -> None:
    meta.ClearField("collection_def")
    _dequantize(meta)
    flow = Dataflow(meta.graph_def)
    for node in (node for node in meta.graph_def.node if node.name in weights):
        node.op = "VariableV2"
        node.attr["shape"].shape.CopyFrom(node.attr["value"].tensor.tensor_shape)
        del node.attr["value"]
        norms = (op for op in flow.readers(f"{node.name}:0") if op.type in op_types.FUSED_NORMS)
        statistics = {flow.origin(tensor) for op in norms for tensor in op.inputs[3:]}
        if f"{node.name}:0" not in statistics and "moving_" not in node.name:
            entry = protos("framework.variable").VariableDef(variable_name=f"{node.name}:0")
            meta.collection_def["trainable_variables"].bytes_list.value.append(
                entry.SerializeToString()
            )
