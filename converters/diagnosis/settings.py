"""Where a normalising or recurrent layer, or its mode, is set otherwise than the graph."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from converters.diagnosis.cause import Cause, contrast
from converters.diagnosis.pairing import Pair
from converters.diagnosis.reference import Reference, error
from converters.graphs import op_types
from converters.graphs.ops import Op

_SAME = 1e-4


def mode_causes(reference: Reference, ops: Sequence[Op], pair: Pair) -> Iterator[Cause]:
    """Seen in how the layer behaves, because a flag may be set anywhere."""
    if pair.rerun is None or not pair.given:
        return
    again = pair.replay(pair.given)
    if again is not None and error(again, pair.rerun) > _SAME:
        mend = "it gives another result each time, so do not call it with training=True"
        yield Cause("training mode", f"the layer's dropout or noise is on: {mend}")
        return
    if len(pair.given) > 1 or pair.given[0].dtype.kind != "f" or not _norm_ops(ops):
        return
    batch = pair.given[0]
    diluted = pair.replay([np.concatenate([batch, 2 * batch + 1])])
    mine = diluted is not None and error(diluted[: len(batch)], pair.rerun) > _SAME
    theirs = any(_uses_batch_statistics(reference, op) for op in ops)
    if mine != theirs:
        sides = (f"{'batch' if side else 'moving'} statistics" for side in (theirs, mine))
        yield contrast("training mode", next(sides), next(sides), f"call it with training={theirs}")


def norm_causes(reference: Reference, ops: Sequence[Op], pair: Pair) -> Iterator[Cause]:
    layer = pair.call.layer
    epsilons = (_epsilon_of(reference, op) for op in _norm_ops(ops))
    theirs = next((epsilon for epsilon in epsilons if epsilon is not None), None)
    mine = next(
        (getattr(layer, n) for n in ("epsilon", "eps", "_epsilon") if hasattr(layer, n)), None
    )
    if (
        theirs is not None
        and isinstance(mine, float)
        and not math.isclose(theirs, mine, rel_tol=2e-3)
    ):
        yield contrast("epsilon", f"{theirs:.4g}", f"{mine:.4g}")
    means = [reference.flow.constant(op.inputs[1]) for op in ops if op.type == "Mean"]
    if pair.call.is_a("LayerNormalization") and means and means[0] is not None and pair.given:
        rank = pair.given[0].ndim
        axes = [sorted(int(a) % rank for a in np.ravel(side)) for side in (means[0], layer.axis)]
        if axes[0] != axes[1]:
            yield contrast("axis", f"moments over the axes {axes[0]}", axes[1])


def graph_epsilon(reference: Reference, ops: Sequence[Op]) -> Iterator[Cause]:
    """For a layer that does not show its own."""
    for op in _norm_ops(ops):
        if (epsilon := _epsilon_of(reference, op)) is not None:
            yield Cause("epsilon", f"the graph normalises with {epsilon:.4g}; check the model's")
            return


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
            mend = "Keras 3's hard_sigmoid has the slope 1/6" if gate == "hard_sigmoid" else ""
            yield contrast("gate settings", hard, f"recurrent_activation={gate}", mend)
    theirs = sorted(functions - {"sigmoid"}) or sorted(functions)
    if activation and theirs and activation.replace("_", "") not in theirs:
        yield contrast("activation", f"{theirs[0]} in the cell", activation)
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


def _mask_causes(theirs: Any, mine: Any) -> Iterator[Cause]:
    """The graph stops each row at its length, so rows of full length agree."""
    if theirs.shape != mine.shape:
        return
    gaps = np.abs(theirs - mine).reshape(len(mine), -1).max(axis=1)
    is_padded = theirs.ndim == 3 and np.any(~theirs.any(axis=-1) & mine.any(axis=-1))
    if is_padded or gaps.min() <= _SAME * np.abs(theirs).max():
        mend = "pass a mask, and zero_output_for_mask=True"
        yield Cause("masking", f"the graph stops at each row's sequence_length; {mend}")


def _name_of(cell: Any, attribute: str) -> str | None:
    return getattr(getattr(cell, attribute, None), "__name__", None)


def _norm_ops(ops: Sequence[Op]) -> list[Op]:
    return [op for op in ops if op.type in op_types.FUSED_NORMS | op_types.ROOTS]


def _epsilon_of(reference: Reference, op: Op) -> float | None:
    flow = reference.flow
    if op.type in op_types.FUSED_NORMS:
        return op.setting("epsilon", 1e-4)
    total = flow.producer(flow.origin(op.inputs[0]))
    numbers = map(flow.number, total.inputs if total.type in op_types.ADDITIONS else ())
    return next((number for number in numbers if number is not None), None)


def _uses_batch_statistics(reference: Reference, op: Op) -> bool:
    if op.type in op_types.FUSED_NORMS:
        # Keras computes a layer norm as a fused batch norm with a constant scale.
        is_layer_norm = op not in reference.weighted
        return bool(op.setting("is_training", True)) and not is_layer_norm
    axes = reference.flow.constant(op.inputs[1]) if op.type == "Mean" else None
    return axes is not None and 0 in axes
