"""Where code that is not made of layers leaves the graph's path."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from tensorflow.python.framework import op_callbacks

from converters.diagnosis.reference import Reference
from converters.graphs.ops import Op


def first_step_missed(
    reference: Reference, ops: Sequence[Op], run: Callable[[], object], tolerance: float
) -> Op | None:
    """The first of these ops whose result no step of `run` gives, nor any that follows from it."""
    ops = [op for op in ops if op.outputs[0] in reference.values]
    reached = _reached(reference, {op.outputs[0] for op in ops}, run, tolerance)
    passed = set(reference.flow.upstream(map(reference.flow.producer, reached)))
    return next((op for op in ops if op not in passed), None)


def _reached(
    reference: Reference, tensors: Collection[str], run: Callable[[], object], tolerance: float
) -> set[str]:
    reached = set()

    def look(op_type: str, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any) -> None:
        for output in outputs:
            if output.dtype.is_floating and hasattr(output, "numpy"):
                reached.add(reference.equal_to(np.asarray(output), tolerance, tensors))

    op_callbacks.add_op_callback(look)
    try:
        run()
    finally:
        op_callbacks.remove_op_callback(look)
    return {tensor for tensor in reached if tensor}
