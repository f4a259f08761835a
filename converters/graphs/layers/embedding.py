"""Lookups in a table of rows, which may be partitioned."""

import dataclasses

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.patterns import Pattern, made_by, number

_BY_REMAINDER = made_by(
    "DynamicPartition", Pattern(), made_by("FloorMod", Pattern(), number("parts"))
)


@dataclasses.dataclass(frozen=True)
class Embedding:
    partitions: int
    """Among how many parts the ids are dealt in turn, as by TF1's default. 1 keeps the order."""


def read_embedding(flow: Dataflow, op: Op) -> Embedding | None:
    if op.type not in op_types.LOOKUPS:
        return None
    found = _BY_REMAINDER.match(flow, op.inputs[1])
    return Embedding(int(flow.number(found["parts"]) or 1) if found else 1)
