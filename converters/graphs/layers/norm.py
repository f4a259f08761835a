"""Batch and layer normalisation, fused or written out."""

import dataclasses

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.patterns import made_by, number

_ROOT_OF_VARIANCE = made_by(op_types.ROOTS, made_by(op_types.ADDITIONS, number("epsilon")))


@dataclasses.dataclass(frozen=True)
class Norm:
    epsilon: float | None


def read_norm(flow: Dataflow, op: Op) -> Norm | None:
    if op.type in op_types.FUSED_NORMS:
        return Norm(op.setting("epsilon", 1e-4))
    if op.type not in op_types.ROOTS:
        return None
    found = _ROOT_OF_VARIANCE.match(flow, op.outputs[0])
    return Norm(flow.number(found["epsilon"]) if found else None)


def takes_batch_statistics(flow: Dataflow, op: Op) -> bool:
    """Returns whether this op of a norm averages over the batch."""
    if op.type in op_types.FUSED_NORMS:
        # Keras computes a layer norm as a fused batch norm with a constant scale.
        scale = flow.upstream([flow.producer(op.inputs[1])])
        is_learned = any(other.type in op_types.VARIABLES for other in scale)
        offset = flow.producer(flow.origin(op.inputs[2]))
        return op.setting("is_training", True) and (is_learned or offset.type in op_types.VARIABLES)
    axes = flow.constant(op.inputs[1]) if op.type == "Mean" else None
    return axes is not None and 0 in axes
