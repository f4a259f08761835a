"""Products with a kernel."""

import dataclasses
from collections.abc import Collection

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op


@dataclasses.dataclass(frozen=True)
class Dense:
    is_transposed: bool
    """Whether the graph applies the stored kernel's transpose."""


def read_dense(flow: Dataflow, op: Op, kernel: Collection[str]) -> Dense | None:
    """Reads whether a product applies its kernel transposed.

    `kernel` holds the variable's tensor and those that only copy or rearrange it.
    """
    if op.type not in op_types.PRODUCTS - {"Einsum"}:
        return None
    is_transposed = bool(op.setting("transpose_b") or op.setting("adj_y"))
    if op.inputs[0] in kernel:
        is_transposed = not (op.setting("transpose_a") or op.setting("adj_x"))
    for step in flow.upstream([op], lambda other: other.outputs[0] in kernel):
        order = flow.constant(step.inputs[1]) if step.type == "Transpose" else None
        is_transposed ^= order is not None and order.tolist() == [1, 0]
    return Dense(is_transposed)
