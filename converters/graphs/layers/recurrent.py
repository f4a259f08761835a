"""LSTM cells, as single ops or written out."""

import dataclasses

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op


@dataclasses.dataclass(frozen=True)
class Lstm:
    forget_bias: float | None
    """None where it is not a constant."""


def read_lstm(flow: Dataflow, product: Op) -> Lstm | None:
    """Reads the cell whose kernel this op applies: a product that is cut into four gates."""
    if product.type in op_types.LSTM_BLOCKS:
        return Lstm(product.setting("forget_bias", 1.0))
    following = flow.readers(product.outputs[0], op_types.TRANSPARENT | op_types.ADDITIONS)
    gates = next((op for op in following if op.type == "Split" and len(op.outputs) == 4), None)
    if gates is None or flow.producer(flow.origin(product.inputs[0])).type not in op_types.JOINS:
        return None
    for op in flow.readers(gates.outputs[2]):
        if op.type in op_types.ADDITIONS:
            return Lstm(next((n for n in map(flow.number, op.inputs) if n is not None), None))
    return Lstm(0.0)
