"""Finds the booleans that turn on dropout or batch statistics, by what their branches hold."""

import collections
from collections.abc import Collection, Iterator

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow, Guard
from converters.graphs.ops import Op
from converters.graphs.ordering import moving_difference

CARRYING = frozenset({"Identity", "Squeeze", "Reshape", "Cast", "Enter", "Switch", "LogicalNot"})
"""These hand a boolean on, or its opposite."""
_SELECTED = op_types.COPIES | {"Switch", "Reshape"}


def mode_switches(flow: Dataflow, trainable: Collection[str]) -> dict[str, bool]:
    """Returns each such placeholder with the value that means training."""
    senses = collections.defaultdict(set)
    for op in (op for op in flow.ops if op not in flow.gradient_ops):
        for guards, is_training in _signs_of_a_mode(flow, op, trainable):
            for condition, value in guards:
                source, is_negated = _source_of(flow, condition)
                senses[source].add((value != is_negated) == is_training)
    return {
        op.outputs[0]: senses[op].pop()
        for op in flow.ops
        if op.type.startswith("Placeholder") and not op.in_function and len(senses.get(op, ())) == 1
        if op.types == [op_types.BOOL_TYPE]
    }


def mask_tests(flow: Dataflow, noise: Op) -> list[Op]:
    """Returns the ops that make a mask of it: `floor(keep + noise)` or `noise >= rate`."""
    scaling = op_types.TRANSPARENT | op_types.ADDITIONS | {"Mul"}
    readers = flow.readers(noise.outputs[0], scaling)
    return [test for test in readers if test.type in ("Floor", "GreaterEqual")]


def _signs_of_a_mode(
    flow: Dataflow, op: Op, trainable: Collection[str]
) -> Iterator[tuple[frozenset[Guard], bool]]:
    """Yields the branches that an op shows to be for training, or for inference."""

    def is_statistic(tensor: str) -> bool:
        source = flow.producer(flow.origin(tensor, _SELECTED))
        is_variable = source.type in op_types.VARIABLES and source.name not in trainable
        return is_variable and len(source.attr["shape"].shape.dim) > 0

    def mode_of_norm(result: Op) -> bool | None:
        """Returns whether the norm that ends in this op takes its batch's statistics."""
        if result.type in op_types.FUSED_NORMS:
            return bool(result.setting("is_training", True))
        products = [flow.producer(t) for t in result.inputs if result.type in op_types.ADDITIONS]
        for _ in range(2):  # The scale is the inverse deviation, or that times gamma.
            products += [flow.producer(t) for p in products if p.type == "Mul" for t in p.inputs]
        sums = (flow.producer(root.inputs[0]) for root in products if root.type == "Rsqrt")
        return next((not any(map(is_statistic, total.inputs)) for total in sums), None)

    guards = flow.guards_of(op.outputs[0])
    is_mask = op.type == "RandomUniform" and any(mask_tests(flow, op))
    if guards and (is_mask or moving_difference(flow, op)):
        yield guards, True
    elif guards and op.type in op_types.FUSED_NORMS and not op.setting("is_training", True):
        yield guards, False
    elif op.type == "Merge" and len(op.inputs) == 2:
        modes = [mode_of_norm(flow.producer(flow.origin(t, _SELECTED))) for t in op.inputs]
        for tensor, other, mode in zip(op.inputs, op.inputs[::-1], modes, strict=True):
            is_batch = is_statistic(other) and flow.is_data(tensor)
            if is_batch or (mode and False in modes):
                yield flow.guards_of(tensor) - guards, True


def _source_of(flow: Dataflow, condition: str) -> tuple[Op, bool]:
    """Returns the op that a condition comes from, and whether it is negated on the way."""
    op, is_negated = flow.producer(condition), False
    while op.type in CARRYING and op.inputs:
        op, is_negated = flow.producer(op.inputs[0]), is_negated != (op.type == "LogicalNot")
    return op, is_negated
