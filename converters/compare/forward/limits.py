"""Finds clipping that the feed never sets off, and that only one side has.

`relu6` and `relu` agree on every value below 6, so equal outputs say nothing about such a limit.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from converters.compare.forward.recording import Recording
from converters.compare.forward.reference import Reference
from converters.internals import watching_ops

_GUARD = 1e-5
"""A limit below this only keeps a root, a division or a logarithm finite."""
_CLIPS = ("Minimum", "Maximum", "ClipByValue")
_TYPES = ("Relu", "Relu6", *_CLIPS)


class Limit(NamedTuple):
    place: str
    is_upper: bool
    value: float
    nearest: float | None
    """The input's extreme on that side, if it can be seen."""

    @property
    def is_untouched(self) -> bool:
        if self.nearest is None:
            return self.value != 0
        return self.nearest <= self.value if self.is_upper else self.nearest > self.value

    def is_like(self, other: "Limit") -> bool:
        figures = [(self.value, other.value)]
        if self.nearest is not None and other.nearest is not None:
            figures.append((self.nearest, other.nearest))
        are_close = (math.isclose(a, b, rel_tol=1e-2, abs_tol=1e-6) for a, b in figures)
        return self.is_upper == other.is_upper and all(are_close)


def untouched_limits(reference: Reference, recording: Recording) -> list[str]:
    """Describes each limit that the feed does not reach and the other side does not have."""
    in_graph, in_model = list(_in_graph(reference)), _in_model(recording)
    lines = (
        f"values {'above' if limit.is_upper else 'below'} {limit.value:g} at {limit.place} "
        f"(the feed gives none, and the {other} has no such limit)"
        for own, others, other in ((in_graph, in_model, "model"), (in_model, in_graph, "graph"))
        for limit in own
        if limit.is_untouched and not any(map(limit.is_like, others))
    )
    return list(dict.fromkeys(lines))


def _in_graph(reference: Reference) -> Iterator[Limit]:
    flow = reference.flow
    for op in (op for op in flow.ops if op.type in _TYPES and flow.is_data(op.outputs[0])):
        known = [reference.values.get(t) if flow.is_data(t) else flow.number(t) for t in op.inputs]
        if op.outputs[0] in reference.values or not flow.is_fetchable(op.outputs[0]):
            yield from _limits(f"{op.type} ({op.name})", op.type, known)


def _in_model(recording: Recording) -> list[Limit]:
    seen: list[tuple[str, Any]] = []

    def look(op_type: str, inputs: Any, _: Any) -> None:
        if op_type in _TYPES:
            seen.append((op_type, inputs))

    with watching_ops(look):
        recording.run()
    limits: list[Limit] = []
    for op_type, inputs in seen:
        arrays = [np.asarray(value) for value in inputs if not tf.is_symbolic_tensor(value)]
        if any(array.ndim and array.dtype.kind == "f" for array in arrays):
            limits += _limits(f"the model's {op_type}", op_type, arrays)
    return limits


def _limits(place: str, op_type: str, inputs: list[Any]) -> Iterator[Limit]:
    numbers = [float(value) for value in inputs if value is not None and not np.ndim(value)]
    data = next((value for value in inputs if np.ndim(value) and value.size), None)
    sides = {"Relu": [False], "Minimum": [True], "Maximum": [False]}.get(op_type, [False, True])
    values = {"Relu": [0.0], "Relu6": [0.0, 6.0]}.get(op_type, numbers)
    for is_upper, value in zip(sides, values, strict=False):
        nearest = None if data is None else float(data.max() if is_upper else data.min())
        is_guard = op_type in _CLIPS and abs(value) < _GUARD
        if math.isfinite(value) and not is_guard:
            yield Limit(place, is_upper, value, nearest)
