"""Batch and layer normalisation, fused or written out."""

import dataclasses

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.patterns import anything, made_by, number, variable

_X, _ADDITIONS = anything("x"), op_types.ADDITIONS
_PADDED_VARIANCE = made_by(_ADDITIONS, anything("variance"), number("epsilon"))
_INVERSE_DEVIATION = made_by("Rsqrt", _PADDED_VARIANCE)
WRITTEN_OUT = [
    made_by(_ADDITIONS, made_by("Mul", _X, scale), shift)
    for scale in (made_by("Mul", _INVERSE_DEVIATION, variable("gamma")), _INVERSE_DEVIATION)
    for shift in (
        made_by("Sub", variable("beta"), made_by("Mul", anything("mean"), scale)),
        made_by("Mul", made_by("Neg", anything("mean")), scale),
    )
]
"""What `tf.nn.batch_normalization` builds."""

_MEAN = made_by("Mean", _X, made_by("Const", name="axes"), name="kept_mean")
_SAME_AXES = made_by("Const", name="same_axes")
_DEVIATIONS = made_by("SquaredDifference", _X, made_by("StopGradient", _MEAN))
_SHIFTED = made_by("Sub", _X, made_by("StopGradient", _MEAN), name="shifted")
_CORRECTED = made_by(
    "Sub",
    made_by("Mean", made_by("Square", _SHIFTED), _SAME_AXES),
    made_by("Square", made_by("Mean", anything("shifted"))),
)
_VARIANCES = [
    made_by("Mean", _DEVIATIONS, _SAME_AXES, name="kept_variance"),
    made_by("Maximum", _CORRECTED, number("floor"), name="kept_variance"),  # Today's `moments`.
]
MEANS = [_MEAN, made_by("Squeeze", _MEAN)]
VARIANCES = [*_VARIANCES, *(made_by("Squeeze", variance) for variance in _VARIANCES)]
MOVING_STEP = made_by("Mul", made_by("Sub", variable("old"), anything("batch")), number("share"))
"""What is subtracted from a moving statistic."""


@dataclasses.dataclass(frozen=True)
class Norm:
    epsilon: float | None


def read_norm(flow: Dataflow, op: Op) -> Norm | None:
    if op.type in op_types.FUSED_NORMS:
        return Norm(op.setting("epsilon", 1e-4))
    if op.type not in op_types.ROOTS:
        return None
    found = _PADDED_VARIANCE.match(flow, op.inputs[0])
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
