"""Finds settings in which a recurrent layer differs from the graph's cell."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from converters.compare.forward.pairing import Pair
from converters.compare.forward.reference import Reference
from converters.compare.forward.result import Cause, contrast
from converters.graphs import op_types
from converters.graphs.ops import Op

_SAME = 1e-4


def recurrent_causes(reference: Reference, pair: Pair) -> Iterator[Cause]:
    layer = getattr(pair.call.layer, "forward_layer", pair.call.layer)
    cell = getattr(layer, "cell", None)
    if cell is None:
        return
    flow, own = reference.flow, reference.ops_weighted_by(pair.weights)
    step = list(flow.downstream(own, lambda op: _is_in_cell(reference, op, own)))
    types = {op.type for op in step}
    functions = {op_type.lower() for op_type in types & op_types.ACTIVATIONS}
    functions |= {"sigmoid", "tanh"} if types & op_types.LSTM_BLOCKS else set()
    gate, activation = (_name_of(cell, n) for n in ("recurrent_activation", "activation"))
    if gate and "sigmoid" in functions and gate != "sigmoid":
        yield contrast("gate settings", "sigmoid gates", f"recurrent_activation={gate}")
    if gate and "sigmoid" not in functions and types & {"Minimum", "ClipByValue"}:
        functions.discard("maximum")
        if not np.isclose(cell.recurrent_activation(tf.ones([])), 0.7):
            hard = "TF1 Keras's hard_sigmoid gates, clip(0.2 x + 0.5, 0, 1),"
            advice = "Keras 3's hard_sigmoid has the slope 1/6" if gate == "hard_sigmoid" else ""
            yield contrast("gate settings", hard, f"recurrent_activation={gate}", advice)
    in_graph = sorted(functions - {"sigmoid"}) or sorted(functions)
    if activation and in_graph and activation.replace("_", "") not in in_graph:
        yield contrast("activation", f"{in_graph[0]} in the cell", activation)
    if getattr(cell, "reset_after", False) and not any("recurrent_" in n for n in pair.weights):
        where = "the reset gate before the product"
        yield contrast("gate settings", where, "after it", "pass reset_after=False")
    readers = {c for op in step for tensor in op.outputs for c in flow.consumers(tensor)}
    if any(name.endswith("_diag") for op in readers for name in reference.weighted.get(op, ())):
        yield Cause("gate settings", "the graph's cell has peepholes, which Keras's LSTM lacks")
    if layer is pair.call.layer and pair.given and pair.tensor:
        turned = pair.replay([pair.given[0][:, ::-1]])
        following = reference.tensors_of(reference.after(pair.weights))
        readings = [] if turned is None else [turned, turned[:, ::-1]]
        if any(reference.equal_to(reading, _SAME, following) for reading in readings):
            yield Cause("direction", "the model reads the sequence the other way; see go_backwards")
    if not types & {"Select", "SelectV2"}:
        if pair.call.is_masked:
            yield Cause("masking", "the model skips steps that the graph reads; see mask_zero")
    elif pair.rerun is not None and pair.tensor:
        yield from _mask_causes(reference.closest_view(pair.tensor, pair.rerun), pair.rerun)


def _is_in_cell(reference: Reference, op: Op, own: Sequence[Op]) -> bool:
    leaves = op.type in ("Exit", "Pack") or op.type.startswith(("TensorArray", "TensorList"))
    return not leaves and (op in own or op not in reference.weighted)


def _mask_causes(in_graph: Any, in_model: Any) -> Iterator[Cause]:
    """Detects a missing mask: the graph stops each row at its length, so only full rows agree."""
    if in_graph.shape != in_model.shape:
        return
    gaps = np.abs(in_graph - in_model).reshape(len(in_model), -1).max(axis=1)
    is_padded = in_graph.ndim == 3 and np.any(~in_graph.any(axis=-1) & in_model.any(axis=-1))
    if is_padded or gaps.min() <= _SAME * np.abs(in_graph).max():
        advice = "pass a mask, and zero_output_for_mask=True"
        yield Cause("masking", f"the graph stops at each row's sequence_length; {advice}")


def _name_of(cell: Any, attribute: str) -> str | None:
    return getattr(getattr(cell, attribute, None), "__name__", None)
