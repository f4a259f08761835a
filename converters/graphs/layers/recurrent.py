"""LSTM cells, as single ops or written out."""

import dataclasses

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op
from converters.graphs.patterns import Pattern, anything, made_by, number, variable


def _gate(function: str, name: str) -> Pattern:
    return made_by(function, anything(name))


_JOINED = made_by("ConcatV2", anything("x"), anything("h"), number("joined"))
_PRODUCT = made_by("MatMul", _JOINED, variable("kernel"), name="product")
GATES = made_by("Split", number("axis"), made_by(op_types.ADDITIONS, _PRODUCT, variable("bias")))
FORGET_BIAS = made_by(op_types.ADDITIONS, made_by("Split", name="gate"), number("added"))
_CELL_STATE = made_by(
    op_types.ADDITIONS,
    made_by("Mul", anything("c"), _gate("Sigmoid", "forget")),
    made_by("Mul", _gate("Sigmoid", "entry"), _gate("Tanh", "candidate")),
    name="new_c",
)
PLAIN_CELL = made_by("Mul", made_by("Tanh", _CELL_STATE), _gate("Sigmoid", "exit"))
"""The output of a cell without peepholes, clipping or a projection, from its four gates."""


@dataclasses.dataclass(frozen=True)
class Lstm:
    forget_bias: float | None
    """None where it is not a constant."""
    extra: str = ""
    """What it does that Keras's cell cannot: `cell_clip` or `use_peepholes`."""


def read_lstm(flow: Dataflow, product: Op) -> Lstm | None:
    """Reads the cell whose kernel this op applies: a product that is cut into four gates."""
    if product.type in op_types.LSTM_BLOCKS:
        extra = "cell_clip" if product.setting("cell_clip", 3.0) > 0 else ""
        extra = "use_peepholes" if product.setting("use_peephole") else extra
        return Lstm(product.setting("forget_bias", 1.0), extra)
    following = flow.readers(product.outputs[0], op_types.TRANSPARENT | op_types.ADDITIONS)
    gates = next((op for op in following if op.type == "Split" and len(op.outputs) == 4), None)
    if gates is None or flow.producer(flow.origin(product.inputs[0])).type not in op_types.JOINS:
        return None
    extra = _extra_of(flow, gates)
    for op in flow.readers(gates.outputs[2]):
        if op.type in op_types.ADDITIONS:
            found = FORGET_BIAS.match(flow, op.outputs[0])
            return Lstm(flow.number(found["added"]) if found else None, extra)
    return Lstm(0.0, extra)


def _extra_of(flow: Dataflow, gates: Op) -> str:
    """Follows the input gate to the new cell state, which is `… + sigmoid(i) * tanh(j)`."""
    steps = flow.readers(gates.outputs[0])
    if any(op.type in op_types.ADDITIONS for op in steps):
        return "use_peepholes"
    for _ in ("product", "sum", "what reads the state"):
        steps = [reader for op in steps for reader in flow.consumers(op.outputs[0])]
    return "cell_clip" if any(op.type in ("Minimum", "ClipByValue") for op in steps) else ""
