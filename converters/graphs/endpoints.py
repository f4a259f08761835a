"""The tensors that a user most likely wants to feed and to fetch."""

import dataclasses
import re
from collections.abc import Collection
from typing import Any

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.layers.dropout import read_dropout
from converters.graphs.layers.variables import weighted_ops
from converters.graphs.ops import Op, node_name, output_types
from converters.graphs.pruning import inputs_needed
from converters.graphs.saved import SavedGraph

_FINISHING = (
    op_types.TRANSPARENT
    | op_types.LAYOUT
    | op_types.ACTIVATIONS
    | op_types.ARITHMETIC
    | op_types.POOLS
    | op_types.RESIZES
    | op_types.JOINS
    | {"ArgMax", "Minimum", "DepthToSpace", "StridedSlice", "Pack", "Select", "SelectV2"}
    | {"NextIteration", "ReverseSequence", "ReverseV2", "Split", "ClipByValue"}
)
_DECISIONS = op_types.SCORES | {"ArgMax"}
_LOSS_SCOPE = re.compile(r"loss|entropy|cost|accuracy", re.IGNORECASE)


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

    node, index = graph.nodes[node_name(tensor)], int(tensor.rpartition(":")[2])
    types = output_types(node)
    dtype = tf.as_dtype(types[index][1]).base_dtype.name if index < len(types) else "unknown"
    return Endpoint(tensor, dtype, _shape_of(graph, node, index), note or node.op)


def likely_inputs(graph: SavedGraph, outputs: Collection[str]) -> list[Endpoint]:
    named = {tensor: key for key, tensor in graph.signature("inputs").items()}
    switches = inference_values(graph)
    needed = inputs_needed(graph, outputs, named)
    defaults = [
        op.outputs[0]
        for op in graph.flow.ops
        if op.type == "PlaceholderWithDefault" and op.outputs[0] in switches
    ]
    notes = {tensor: f"a switch, {value} for inference" for tensor, value in switches.items()}
    notes |= {tensor: f"`{key}` in the signature" for tensor, key in named.items()}
    tensors = dict.fromkeys([*named, *needed, *defaults])
    return [describe(graph, tensor, notes.get(tensor, "")) for tensor in tensors]


def likely_outputs(graph: SavedGraph) -> list[Endpoint]:
    """Lists the signature's outputs, and what follows the last layers and comes before a loss."""
    notes = {t: f"`{key}` in the signature" for key, t in graph.signature("outputs").items()}
    flow = graph.flow
    weighted = {op for op in weighted_ops(flow, graph.storage) if not _is_averaging(op)}
    inner = set(flow.upstream(flow.producer(t) for op in weighted for t in flow.data_inputs(op)))
    # In a loop each op is upstream of itself, and what counts is whether a layer follows the loop.
    outside = [op for op in weighted if flow.is_fetchable(op.outputs[0])]
    outside += [op for op in inner if op.type == "Exit" and flow.is_fetchable(op.outputs[0])]
    before_outside = set(flow.upstream(outside))
    last = (weighted - inner) | (weighted - before_outside)
    network = set(flow.upstream(last))
    tail = set(flow.downstream(last, lambda op: _finishes(flow, op, network, last)))
    found = [
        tensor
        for op in sorted(tail, key=flow.place.__getitem__)
        for tensor in (op.outputs if op.type == "Split" else op.outputs[:1])
        if flow.is_fetchable(tensor) and _is_an_end(flow, tensor, tail)
    ]
    ends = [describe(graph, t, notes.get(t, "")) for t in dict.fromkeys([*notes, *found])]
    return [end for end in ends if end.tensor in notes or _may_be_a_prediction(end)]


def inference_values(graph: SavedGraph, training: bool = False) -> dict[str, bool | float]:
    """Returns the value for each mode switch and dropout input that turns dropout off."""
    flow = graph.flow
    values: dict[str, bool | float] = {}
    for op in flow.ops:
        if op.type.startswith("Placeholder") and not op.in_function:
            found = describe(graph, op.outputs[0])
            if found.dtype == "bool" and not found.shape:
                is_reversed = bool(re.search("test|infer|eval", op.name.rpartition("/")[2].lower()))
                values[op.outputs[0]] = training != is_reversed
        elif op.type == "RandomUniform" and (dropout := read_dropout(flow, op)):
            values[dropout.switch] = dropout.off
    return values


def _may_be_a_prediction(end: Endpoint) -> bool:
    """Returns whether it is neither a handle, as from a loop, nor a scalar, as for a summary."""
    return end.dtype not in op_types.HANDLE_TYPES and end.shape != ()


def _is_averaging(op: Op) -> bool:
    return bool(re.search("AssignMovingAvg|ExponentialMovingAverage|/update_", op.name))


def _finishes(flow: Dataflow, op: Op, network: set[Op], last: set[Op]) -> bool:
    """Returns whether an op goes on shaping a prediction, and needs no labels."""
    is_loop_output = op.type.startswith(("TensorArray", "TensorList"))
    is_pooling = op.type in ("Mean", "Max") and _keeps_batch(flow, op)
    if flow.is_fetchable(op.outputs[0]) and not (
        op.type in _FINISHING or is_loop_output or is_pooling
    ):
        return False
    if op.type == "Sub" or _LOSS_SCOPE.search(op.name.rpartition("/")[0]):
        return not flow.is_fetchable(op.outputs[0])
    fresh = flow.upstream([op], lambda other: other not in network and other not in last)
    return not any(_is_input(flow, other, network) for other in fresh)


def _is_input(flow: Dataflow, op: Op, network: set[Op]) -> bool:
    """Returns whether an op is an input, or reads one that no layer takes.

    A reader may yield the labels beside the images, on an output that no layer takes.
    """
    return op.type in op_types.PLACEHOLDERS | op_types.READERS or any(
        flow.producer(tensor).type in op_types.READERS
        and network.isdisjoint(flow.consumers(tensor))
        for tensor in op.inputs
    )


def _keeps_batch(flow: Dataflow, reduction: Op) -> bool:
    axes = flow.constant(reduction.inputs[1])
    return axes is not None and axes.size > 0 and 0 not in axes


def _is_an_end(flow: Dataflow, tensor: str, tail: set[Op]) -> bool:
    following = flow.consumers(tensor)
    return not following or any(op not in tail or op.type in _DECISIONS for op in following)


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
