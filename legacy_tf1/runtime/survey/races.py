"""Finds what a call computes from a variable that it also writes, with nothing to order the two."""

from collections.abc import Sequence
from typing import Any

from lockstep_common import op_kinds


def racing_ops(ops: Sequence[Any]) -> set[Any]:
    """Returns the ops whose results depend on which of a read and a write came first."""
    ordered, known = sorted(ops, key=_order), set(ops)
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


def early_reads_of_counters(ops: Sequence[Any]) -> dict[Any, Any]:
    """Returns the variable for each read of a counter that is ready at once, as its increment is.

    A rate's schedule often races so with the step's count. The author wrote it first.
    """
    known, found = set(ops), {}
    writes = sorted((op for op in ops if op_kinds.writes_a_variable(op.type)), key=_order)
    firsts = {_variable_of(op.inputs[0].op): op for op in reversed(writes)}
    for op in (op for op in ops if _variable_of(op) is not op and _variable_of(op) in firsts):
        read, write = op.outputs[0], firsts[_variable_of(op)]
        users = [user for user in read.consumers() if user in known]
        is_early = all(_order(own) < _order(write) for own in (op, *users))
        is_early &= not any(own.control_inputs for own in (op, *users, write))
        is_counter = read.dtype.is_integer and read.shape == ()
        if is_early and is_counter and op.graph.is_feedable(read) and not op._control_flow_context:
            found[read] = _variable_of(op)
    return found


def _order(op: Any) -> int:
    return op._id


def _variable_of(op: Any) -> Any:
    is_read = (
        op.type in ("Identity", "ReadVariableOp") and op.inputs[0].op.type in op_kinds.VARIABLES
    )
    return op.inputs[0].op if is_read else op
