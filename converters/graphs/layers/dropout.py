"""Dropout whose rate is an input of the graph."""

import dataclasses

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.switches import mask_tests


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
