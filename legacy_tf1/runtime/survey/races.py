"""Finds what a call computes from a variable that it also writes, with nothing to order the two."""

from collections.abc import Sequence
from typing import Any

from lockstep_common import op_kinds


def racing_ops(ops: Sequence[Any]) -> set[Any]:
    """Returns the ops whose results depend on which of a read and a write came first."""
    ordered, known = sorted(ops, key=lambda op: op._id), set(ops)
    sources = {
        op: [s for s in (*(t.op for t in op.inputs), *op.control_inputs) if s in known]
        for op in ordered
    }
    writes = [op for op in ordered if op_kinds.writes_a_variable(op.type)]
    # One bit for each write.
    before, after = dict.fromkeys(ordered, 0), dict.fromkeys(ordered, 0)
    writes_of: dict[Any, int] = {}
    for number, op in enumerate(writes):
        before[op] = after[op] = 1 << number
        writes_of[_variable_of(op.inputs[0].op)] = (
            writes_of.get(_variable_of(op.inputs[0].op), 0) | 1 << number
        )
    for op in ordered:
        for source in sources[op]:
            before[op] |= before[source]
    for op in reversed(ordered):
        for source in sources[op]:
            after[source] |= after[op]
    found: set[Any] = set()
    for op in ordered:
        is_read = (
            _variable_of(op) is not op
            or "Shape" in op.type
            or op.type in ("Size", "Rank", "ZerosLike", "OnesLike")
        )
        pending = (
            writes_of.get(_variable_of(t.op), 0) & ~(before[op] | after[op]) for t in op.inputs
        )
        if any(t.op in found for t in op.inputs) or (not is_read and any(pending)):
            found.add(op)
    return found


def _variable_of(op: Any) -> Any:
    is_read = (
        op.type in ("Identity", "ReadVariableOp") and op.inputs[0].op.type in op_kinds.VARIABLES
    )
    return op.inputs[0].op if is_read else op
