"""The ops of the graph that a layer stands for, and those that the model leaves out."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from converters.compare.forward.pairing import Pair, Pairing
from converters.compare.forward.reference import Reference
from converters.compare.forward.result import Cause
from converters.graphs import op_types
from converters.graphs.ops import Op
from converters.internals import watching_ops
from lockstep_common.errors import listing


def first_step_missed(
    reference: Reference, ops: Sequence[Op], run: Callable[[], object], tolerance: float
) -> Op | None:
    """Returns the first of these ops whose result the model never computes, nor any later one."""
    ops = [op for op in ops if op.outputs[0] in reference.values]
    reached = _reached(reference, {op.outputs[0] for op in ops}, run, tolerance)
    passed = set(reference.flow.upstream(map(reference.flow.producer, reached)))
    return next((op for op in ops if op not in passed), None)


def _reached(
    reference: Reference, tensors: Collection[str], run: Callable[[], object], tolerance: float
) -> set[str]:
    reached = set()

    def look(_type: str, _inputs: Any, outputs: Any) -> None:
        for output in outputs:
            if output.dtype.is_floating and hasattr(output, "numpy"):
                reached.add(reference.equal_to(np.asarray(output), tolerance, tensors))

    with watching_ops(look):
        run()
    return {tensor for tensor in reached if tensor}


_TOPICS = {
    "resize convention": op_types.RESIZES,
    "padding": op_types.PADS,
    "pooling": op_types.POOLS,
    "layout": frozenset({"Transpose", "ReverseV2"}),
    "activation": op_types.ACTIVATIONS,
}


def ops_of(pairing: Pairing, pair: Pair) -> list[Op]:
    """Returns the graph's ops for this layer, with those that prepare its weights."""
    reference = pairing.reference
    flow = reference.flow
    if pair.tensor is None:
        return []
    entries: Sequence[str | None] = pair.reference_inputs or [pairing.position(pair.first)]
    earlier = set(flow.upstream(flow.producer(tensor) for tensor in entries if tensor))
    own = reference.ops_weighted_by(pair.weights)

    def belongs(op: Op) -> bool:
        return op not in earlier and (op in own or op not in reference.weighted)

    last = [op for op in [flow.producer(pair.tensor)] if op not in earlier]
    return sorted(flow.upstream(last, belongs), key=flow.place.__getitem__)


def significant(pairing: Pairing, ops: Sequence[Op]) -> list[Op]:
    flow = pairing.reference.flow
    return [
        op
        for op in ops
        if flow.data_inputs(op) and (op.type not in op_types.PASS_THROUGH or op.type == "Transpose")
    ]


def model_applies(pairing: Pairing, ops: Sequence[Op]) -> bool:
    """Returns whether these ops have weights, and the model has layers for them all."""
    held = {name for pair in pairing.pairs.values() for name in pair.weights}
    weights = {name for op in ops for name in pairing.reference.weighted.get(op, ())}
    return bool(weights) and weights <= held


def lacking_after(pairing: Pairing, tensor: str) -> list[Op]:
    """Returns the ops that read it next with weights for which the model has no layer."""
    reference = pairing.reference
    following = reference.flow.readers(tensor, op_types.PASS_THROUGH)
    return [o for o in following if o in reference.weighted and not model_applies(pairing, [o])]


def omission(pairing: Pairing, ops: Sequence[Op], is_input: bool) -> Cause:
    reference = pairing.reference
    where = "before this layer" if is_input else "after the model's last layer"
    weights = sorted({name for op in ops for name in reference.weighted.get(op, ())})
    if weights:
        advice = "add that layer, or check the map" if is_input else "add it, or choose a --fetch"
        return Cause("missing layer", f"the graph applies {listing(weights, 3)} {where}; {advice}")
    noise = [op for op in reference.flow.ops if op.type in op_types.RANDOM]
    noisy = set(reference.flow.downstream(noise, lambda op: op not in reference.weighted))
    masking = op_types.ARITHMETIC | {"Select", "SelectV2"}
    if noisy.intersection(ops) and all(op.type in masking for op in ops):
        return Cause("training mode", f"the graph's dropout {where} is on; feed it off")
    flow = reference.flow
    sources = {flow.origin(t, op_types.PASS_THROUGH) for op in ops for t in flow.data_inputs(op)}
    if len(sources.difference(*(op.outputs for op in ops))) > 1:
        topic = "missing connection"
    elif all(op.type in op_types.ARITHMETIC and len(flow.data_inputs(op)) == 1 for op in ops):
        topic = "scaling"
    else:
        topic = topic_of(ops) or "missing step"
    steps = listing(map(described, ops))
    return Cause(topic, f"the graph applies {steps} {where}, and the model does not")


def graph_does(pairing: Pairing, pair: Pair) -> str:
    return listing(map(described, significant(pairing, ops_of(pairing, pair))), 6)


def described(op: Op) -> str:
    shown = {name: op.setting(name) for name in ("ksize", "strides", "padding", "alpha", "epsilon")}
    settings = [
        f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in shown.items() if v
    ]
    return f"{op.type} ({', '.join([op.name, *settings])})"


def topic_of(ops: Sequence[Op]) -> str | None:
    types = {op.type for op in ops}
    return next((topic for topic, family in _TOPICS.items() if types & family), None)
