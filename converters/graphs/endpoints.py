"""The tensors that a user most likely wants to feed and to fetch."""

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

from converters.graphs import op_types
from converters.graphs.dataflow import is_optional_input
from converters.graphs.layers.dropout import read_dropout
from converters.graphs.ops import Op, node_name, output_types
from converters.graphs.pruning import inputs_needed, tensors_read
from converters.graphs.saved import SavedGraph
from converters.graphs.tail import Tail


@dataclasses.dataclass(frozen=True)
class Endpoint:
    tensor: str
    dtype: str
    shape: tuple[int | None, ...] | None
    """None where the graph does not record it."""
    note: str

    def type_and_shape(self) -> str:
        sizes = ("?" if size is None else str(size) for size in self.shape or ())
        return f"{self.dtype}[{'...' if self.shape is None else ', '.join(sizes)}]"


def describe(graph: SavedGraph, tensor: str, note: str = "") -> Endpoint:
    import tensorflow as tf

    if node_name(tensor) not in graph.nodes:  # It lies inside a function.
        return Endpoint(tensor, "unknown", None, note)
    node, index = graph.nodes[node_name(tensor)], int(tensor.rpartition(":")[2])
    types = output_types(node)
    dtype = tf.as_dtype(types[index][1]).base_dtype.name if index < len(types) else "unknown"
    return Endpoint(tensor, dtype, _shape_of(graph, node, index), note or node.op)


def likely_inputs(graph: SavedGraph, outputs: Collection[str]) -> list[Endpoint]:
    named = {tensor: key for key, tensor in graph.signature("inputs").items()}
    switches = inference_values(graph)
    needed = data_inputs_needed(graph, outputs, named)
    defaults = [
        op.outputs[0]
        for op in graph.flow.ops
        if op.type == "PlaceholderWithDefault" and op.outputs[0] in switches
    ]
    notes = {tensor: f"a switch, {value} for inference" for tensor, value in switches.items()}
    notes |= {tensor: f"`{key}` in the signature" for tensor, key in named.items()}
    tensors = dict.fromkeys([*named, *needed, *defaults])
    return [describe(graph, tensor, notes.get(tensor, "")) for tensor in tensors]


def data_inputs_needed(
    graph: SavedGraph, fetches: Collection[str], fed: Collection[str]
) -> list[str]:
    """Returns what is still to be fed. A placeholder with a default counts if no other has data."""
    needed, switches = inputs_needed(graph, fetches, fed), inference_values(graph)
    if any(tensor not in switches for tensor in (*needed, *fed)):
        return needed
    read = tensors_read(graph, fetches, fed)
    optional = (op.outputs[0] for op in graph.flow.ops if is_optional_input(op))
    return [*(tensor for tensor in optional if tensor in read), *needed]


def tail_of(graph: SavedGraph) -> Tail:
    return Tail(graph, inference_values(graph), functools.partial(_is_scalar, graph))


def likely_outputs(graph: SavedGraph) -> list[Endpoint]:
    """Lists the signature's outputs, and what follows the last layers and comes before a loss."""
    notes = {t: f"`{key}` in the signature" for key, t in graph.signature("outputs").items()}
    found = tail_of(graph).outputs()
    ends = [describe(graph, t, notes.get(t, "")) for t in dict.fromkeys([*notes, *found])]
    named = {*notes, *(op.outputs[0] for op in tail_of(graph).counts if graph.checkpoint.thaw)}
    return [end for end in ends if end.tensor in named or _may_be_a_prediction(end)]


def inference_values(graph: SavedGraph, training: bool = False) -> dict[str, bool | float]:
    """Returns the value for each mode switch and dropout input that turns dropout off."""
    values: dict[str, bool | float] = {
        tensor: for_training == training for tensor, for_training in graph.mode_switches.items()
    }
    for op in graph.flow.ops:
        if op.type == "RandomUniform" and (dropout := read_dropout(graph.flow, op)):
            values[dropout.switch] = dropout.off
    return values


def _may_be_a_prediction(end: Endpoint) -> bool:
    """Returns whether it is neither a handle, as from a loop, nor a scalar, as for a summary."""
    return end.dtype not in op_types.HANDLE_TYPES and end.shape != ()


def _is_scalar(graph: SavedGraph, op: Op) -> bool:
    """Returns whether an op's result is one number, or a sum over the batch as a loss has."""
    node = graph.nodes.get(op.name)
    if op.type.startswith(("TensorArray", "TensorList", "Exit")) or node is None:
        return False
    shape = _shape_of(graph, node, 0)
    if op.type not in op_types.REDUCTIONS or len(op.inputs) < 2 or shape == ():
        return shape == () or op.type == "L2Loss"
    axes = graph.flow.constant(op.inputs[1])
    return axes is None or (shape is None and 0 in axes)


def _shape_of(graph: SavedGraph, node: Any, index: int) -> tuple[int | None, ...] | None:
    recorded = [
        shape
        for key in ("_output_shapes", "output_shapes")
        if key in node.attr
        for shape in node.attr[key].list.shape[index : index + 1]
    ]
    if node.op.startswith("Placeholder") and "shape" in node.attr:
        declared = node.attr["shape"].shape
        # Up to version 21 of the format, an empty shape meant an unknown one.
        if declared.dim or graph.meta.graph_def.versions.producer > 21:
            recorded.append(declared)
    known = next((shape for shape in recorded if not shape.unknown_rank), None)
    return None if known is None else tuple(d.size if d.size >= 0 else None for d in known.dim)
