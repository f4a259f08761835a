"""Dropout, as each version of TensorFlow built it."""

import dataclasses

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.patterns import anything, made_by, number
from converters.graphs.switches import mask_tests

_X, _NOISE = anything("x"), made_by("RandomUniform", anything("shape"), name="noise")
_MASK_BY_KEEP = made_by("Floor", made_by(op_types.ADDITIONS, _NOISE, anything("kept")))
_MASK_BY_RATE = made_by("GreaterEqual", _NOISE, anything("rate"))
_DIVIDED = made_by(frozenset({"RealDiv", "Div"}), _X, anything("keep"))
_SCALED = [made_by("Mul", _X, anything("scale")), _DIVIDED]
DROPOUTS = [
    made_by("Mul", _DIVIDED, _MASK_BY_KEEP),
    *(made_by("Mul", scaled, made_by("Cast", _MASK_BY_RATE)) for scaled in _SCALED),
    *(made_by(op_types.SELECTS, _MASK_BY_RATE, scaled, number("zero")) for scaled in _SCALED),
]
UNSCALED = made_by("Mul", _X, _MASK_BY_KEEP)
"""What is left of a dropout that keeps everything, once its division by 1 is gone."""


@dataclasses.dataclass(frozen=True)
class Dropout:
    switch: str
    """The placeholder that gives the rate or the keep probability."""
    off: float
    """The value of it that turns dropout off."""


def read_dropout(flow: Dataflow, noise: Op) -> Dropout | None:
    """Finds the input that sets the rate of the dropout that uses this noise, or 1 minus that."""
    copies = op_types.TRANSPARENT - {"PlaceholderWithDefault"}
    for test in mask_tests(flow, noise):
        value = float(test.type == "Floor")
        for tensor in flow.producer(test.inputs[0]).inputs if value else test.inputs[1:]:
            source, wanted = flow.producer(flow.origin(tensor, copies)), value
            while source.type == "Sub" and flow.number(source.inputs[0]) == 1:
                source, wanted = flow.producer(flow.origin(source.inputs[1], copies)), 1 - wanted
            if source.type.startswith("Placeholder"):
                return Dropout(source.outputs[0], wanted)
    return None
