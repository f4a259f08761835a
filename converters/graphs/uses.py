"""What a graph does with each stored variable, whatever its name."""

import dataclasses
import itertools
from collections.abc import Mapping

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.saved import Storage

_CARRIERS = op_types.TRANSPARENT | op_types.LAYOUT
_KERNEL_KINDS = {
    op_type: kind
    for kind, family in {
        "dense": op_types.PRODUCTS,
        "convolution": op_types.CONVOLUTIONS,
        "transposed convolution": op_types.TRANSPOSED_CONVOLUTIONS,
        "depthwise convolution": op_types.DEPTHWISE_CONVOLUTIONS,
        "embedding": op_types.LOOKUPS,
        "lstm": op_types.LSTM_BLOCKS,
    }.items()
    for op_type in family
}
_FUSED_PARTS = ("", "gamma", "beta", "mean", "variance")
_NORM_ANCHORS = op_types.FUSED_NORMS | op_types.ROOTS
_MOST_HOPS = 12


@dataclasses.dataclass(frozen=True)
class Use:
    part: str
    """`kernel`, `bias`, `gamma`, `beta`, `mean`, `variance`, or empty."""
    anchor: Op
    """The op at the heart of the layer, which all its variables share."""
    kind: str = ""
    is_transposed: bool = False
    count: int = 1
    """How many ops apply this kernel."""


def uses_in(flow: Dataflow, storage: Mapping[str, Storage]) -> dict[str, Use]:
    """By checkpoint name, the first use in the forward pass."""
    uses: dict[str, Use] = {}
    for op in flow.ops:
        stored = storage.get(op.name)
        if stored and stored.name not in uses:
            carriers = _CARRIERS | op_types.JOINS if stored.slice_spec else _CARRIERS
            if use := _use_of(flow, op, carriers):
                uses[stored.name] = use
    return uses


def lstm_gates(flow: Dataflow, product: Op) -> Op | None:
    """The op that cuts this product into four gates, if it is an LSTM cell's."""
    if product.type in op_types.LSTM_BLOCKS:
        return product
    following = flow.readers(product.outputs[0], op_types.TRANSPARENT | op_types.ADDITIONS)
    joined = flow.producer(flow.origin(product.inputs[0])).type in op_types.JOINS
    splits = (op for op in following if op.type == "Split" and len(op.outputs) == 4)
    return next(splits, None) if joined else None


def forget_bias_of(flow: Dataflow, product: Op) -> float | None:
    gates = lstm_gates(flow, product)
    if gates is None:
        return None
    if gates.type in op_types.LSTM_BLOCKS:
        return gates.setting("forget_bias", 1.0)
    for op in flow.readers(gates.outputs[2]):
        if op.type in op_types.ADDITIONS:
            return next((n for n in map(flow.number, op.inputs) if n is not None), None)
    return 0.0


def _use_of(flow: Dataflow, variable: Op, carriers: frozenset[str]) -> Use | None:
    own = {
        tensor
        for op in flow.downstream([variable], lambda op: op.type in carriers)
        for tensor in op.outputs
    }
    readers = sorted(flow.readers(variable.outputs[0], carriers), key=flow.place.__getitem__)
    if applied := [op for op in readers if op.type in _KERNEL_KINDS]:
        return _kernel_use(flow, applied, own)
    found = (_vector_use(flow, op, [tensor in own for tensor in op.inputs]) for op in readers)
    uses = [use for use in found if use]
    return next((use for use in uses if use.part), uses[0] if uses else None)


def _kernel_use(flow: Dataflow, applied: list[Op], own: set[str]) -> Use:
    op = applied[0]
    if op.type in op_types.LSTM_BLOCKS:
        part = "kernel" if op.inputs[-5] in own else "bias" if op.inputs[-1] in own else ""
        return Use(part, op, "lstm")
    kind, is_transposed = _KERNEL_KINDS[op.type], False
    if kind == "dense" and op.type != "Einsum":
        is_transposed = bool(op.setting("transpose_b") or op.setting("adj_y"))
        if op.inputs[0] in own:
            is_transposed = not (op.setting("transpose_a") or op.setting("adj_x"))
        for step in flow.upstream([op], lambda other: other.outputs[0] in own):
            order = flow.constant(step.inputs[1]) if step.type == "Transpose" else None
            is_transposed ^= order is not None and order.tolist() == [1, 0]
        kind = "lstm" if lstm_gates(flow, op) else kind
    return Use("kernel", op, kind, is_transposed, len(applied))


def _vector_use(flow: Dataflow, op: Op, is_own: list[bool]) -> Use | None:
    """Reads the part off the arithmetic, be it `tf.nn.batch_normalization`'s or hand-written."""
    index = is_own.index(True)
    if op.type in op_types.FUSED_NORMS:
        return Use(_FUSED_PARTS[index], op, "norm")
    following = flow.readers(op.outputs[0])
    if op.type not in op_types.ARITHMETIC or "AssignMovingAvg" in op.name:
        return Use("", op) if flow.is_data(op.outputs[0]) else None
    if op.type in op_types.ADDITIONS and following and following[0].type in op_types.ROOTS:
        return Use("variance", following[0], "norm")
    anchor = _anchor_before(flow, op)
    if op.type == "Sub" and index == 1:  # (x - mean) / sqrt(variance + epsilon)
        anchor = _anchor_before(flow, following[0], skip=op) if following else None
        return Use("mean", anchor, "norm") if anchor and anchor.type in _NORM_ANCHORS else None
    if anchor and anchor.type in _NORM_ANCHORS:
        if op.type != "Mul":
            return Use("beta", anchor, "norm")
        is_mean = any(other.type == "Sub" or other.type == "Neg" for other in following)
        return Use("mean" if is_mean else "gamma", anchor, "norm")
    if anchor and op.type in op_types.ADDITIONS:
        return Use("bias", anchor)
    return Use("", op) if flow.is_data(op.outputs[0]) else None


def _anchor_before(flow: Dataflow, op: Op, skip: Op | None = None) -> Op | None:
    passable = _CARRIERS | op_types.ARITHMETIC
    between = flow.upstream([op], lambda other: other.type in passable and other is not skip)
    for step in itertools.islice(between, _MOST_HOPS):
        for other in map(flow.producer, flow.value_inputs(step)):
            if other.type in _NORM_ANCHORS:
                return other
        for other in map(flow.producer, flow.value_inputs(step)):
            if other.type in _KERNEL_KINDS and step.type != "Mul":
                return other
    return None
