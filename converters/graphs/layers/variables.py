"""Finds the layer that uses each stored variable, and the part that it plays there."""

import dataclasses
import itertools
from collections.abc import Mapping

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.layers.dense import read_dense
from converters.graphs.layers.recurrent import read_lstm
from converters.graphs.ops import Op
from converters.graphs.saved import Storage


def weighted_ops(flow: Dataflow, storage: Mapping[str, Storage]) -> dict[Op, set[str]]:
    """Returns each op at which weights meet the data, with the checkpoint's names for them."""
    weighted: dict[Op, set[str]] = {}

    def is_weight(op: Op) -> bool:
        # What is left of a weight after a reduction is a penalty or a norm.
        return not flow.is_data(op.outputs[0]) and op.type not in op_types.REDUCTIONS

    for node, stored in storage.items():
        variable = flow.producer(f"{node}:0")
        if variable.setting("dtype") not in op_types.FLOAT_TYPES:
            continue
        for derived in flow.downstream([variable], is_weight):
            for op in (c for tensor in derived.outputs for c in flow.consumers(tensor)):
                if flow.is_data(op.outputs[0]) and op not in flow.only_stored:
                    weighted.setdefault(op, set()).add(stored.name)
    return weighted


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
    """Returns each variable's first use in the forward pass, by checkpoint name."""
    uses: dict[str, Use] = {}
    for op in flow.ops:
        stored = storage.get(op.name)
        if stored and stored.name not in uses:
            passable = op_types.PASS_THROUGH | (op_types.JOINS if stored.slice_spec else set())
            if use := _rescaled_kernel_use(flow, op, passable) or _use_of(flow, op, passable):
                uses[stored.name] = use
    return uses


def _rescaled_kernel_use(flow: Dataflow, variable: Op, passable: frozenset[str]) -> Use | None:
    """Finds a kernel that is scaled before it is applied, as by weight normalisation."""
    sizes = (
        [dim.size for dim in variable.attr["shape"].shape.dim] if "shape" in variable.attr else []
    )
    if sum(size > 1 for size in sizes) < 2:
        return None

    def prepares(op: Op) -> bool:
        is_scaling = op.type in ("Mul", "RealDiv") and not flow.is_data(op.outputs[0])
        return is_scaling or op.type in passable

    own = {tensor for op in flow.downstream([variable], prepares) for tensor in op.outputs}
    readers = {op for tensor in own for op in flow.consumers(tensor) if op.type in _KERNEL_KINDS}
    applied = sorted(
        (op for op in readers if flow.is_data(op.outputs[0])), key=flow.place.__getitem__
    )
    return _kernel_use(flow, applied, own) if applied else None


def _use_of(flow: Dataflow, variable: Op, passable: frozenset[str]) -> Use | None:
    own = {
        tensor
        for op in flow.downstream([variable], lambda op: op.type in passable)
        for tensor in op.outputs
    }
    readers = sorted(flow.readers(variable.outputs[0], passable), key=flow.place.__getitem__)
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
    dense = read_dense(flow, op, own)
    kind = "lstm" if dense and read_lstm(flow, op) else _KERNEL_KINDS[op.type]
    return Use("kernel", op, kind, bool(dense and dense.is_transposed), len(applied))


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
    passable = op_types.PASS_THROUGH | op_types.ARITHMETIC
    between = flow.upstream([op], lambda other: other.type in passable and other is not skip)
    for step in itertools.islice(between, _MOST_HOPS):
        for other in map(flow.producer, flow.value_inputs(step)):
            if other.type in _NORM_ANCHORS:
                return other
        for other in map(flow.producer, flow.value_inputs(step)):
            if other.type in _KERNEL_KINDS and step.type != "Mul":
                return other
    return None
