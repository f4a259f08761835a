"""Tells from the graph what one call of a Session does."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from lockstep_common import op_kinds
from lockstep_common.checkpoints.captures import Role

_PIPELINE = re.compile(r"(Queue|Reader|Stage|Unstage|MakeIterator|\w*Iterator|InitializeTable)\w*")
_READING = frozenset({"Identity", "ReadVariableOp"})
_CHECKS = ("IsVariableInitialized", "VarIsInitializedOp")


@dataclasses.dataclass(frozen=True)
class Effects:
    role: Role
    ops: list[Any]
    variables: list[Any]
    """The ops of those that it reads or writes."""
    written: list[Any]
    changes_weights: bool
    readers: list[Any]
    """The tensors that come from iterators and queues."""
    foreign: list[Any]
    """The tensors that come from Python code and from tables."""
    draws: list[Any]
    stored_names: frozenset[bytes]
    """What it saves or restores."""


def effects_of(targets: Sequence[Any], fetches: Sequence[Any], fed: Collection[str]) -> Effects:
    ends = [*targets, *(tensor.op for tensor in fetches if tensor.name not in fed)]
    ops = needed_ops(ends, fed)
    writes = [op for op in ops if op_kinds.writes_a_variable(op.type)]
    written = list(dict.fromkeys(map(_variable_behind, writes)))
    variables = [op for op in ops if op.type in op_kinds.VARIABLES]
    trainable = {
        variable.name.partition(":")[0]
        for op in ends[:1]
        for variable in op.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
    }
    to_weights = [op for op in writes if _variable_behind(op).name in trainable]
    is_weighted = any(op.name in trainable for op in variables)

    def outputs(types: Collection[str]) -> list[Any]:
        found = (tensor for op in ops if op.type in types for tensor in op.outputs)
        return [t for t in found if t.graph.is_fetchable(t) and t.name not in fed]

    storing = (op for op in ops if op.type in ("SaveV2", "RestoreV2"))
    return Effects(
        role=_role_of(ends, ops, writes, to_weights, is_weighted, fed),
        ops=ops,
        variables=variables,
        written=written,
        changes_weights=bool(to_weights),
        readers=outputs(op_kinds.READERS),
        foreign=outputs(op_kinds.PYTHON_CALLS | op_kinds.TABLE_LOOKUPS),
        draws=[op for op in ops if op.type in op_kinds.DRAWS],
        stored_names=frozenset(name for op in storing for name in _names_in(op)),
    )


def needed_ops(ends: Sequence[Any], fed: Collection[str]) -> list[Any]:
    ops = list(dict.fromkeys(ends))
    seen = set(ops)
    for op in ops:
        if op.type in op_kinds.READERS:
            continue
        for other in (*(t.op for t in op.inputs if t.name not in fed), *op.control_inputs):
            if other not in seen:
                seen.add(other)
                ops.append(other)
    return ops


def _role_of(
    ends: list[Any],
    ops: list[Any],
    writes: list[Any],
    to_weights: list[Any],
    is_weighted: bool,
    fed: Collection[str],
) -> Role:
    types = {op.type for op in ops}
    if any(kind.startswith("Restore") for kind in types):
        return Role.RESTORE
    if types & {"Save", "SaveV2", "SaveSlices"}:
        return Role.SAVE
    if writes and all(_is_initializer(op) and op.inputs[1].name not in fed for op in writes):
        return Role.INITIALISE
    has_gradients = any("Apply" in op.type or "_grad/" in op.name for op in ops)
    has_own_rule = any(op.type.startswith(("AssignAdd", "AssignSub")) for op in to_weights)
    if writes and (has_gradients or has_own_rule):
        return Role.TRAIN
    is_piped = any(_PIPELINE.fullmatch(kind) for kind in types)
    if is_piped and not is_weighted:
        return Role.INPUT
    if writes:
        return Role.UPDATE
    if all("Summary" in op.type for op in ends):
        return Role.SUMMARY
    if types.isdisjoint(op_kinds.VARIABLES):
        return Role.EVALUATE if fed else Role.INPUT
    is_read = types <= _READING | op_kinds.VARIABLES or not types.isdisjoint(_CHECKS)
    return Role.READ if is_read and not fed else Role.EVALUATE


def _is_initializer(write: Any) -> bool:
    return bool(write.name == f"{_variable_behind(write).name}/Assign")


def _variable_behind(op: Any) -> Any:
    while op.inputs:
        op = op.inputs[0].op
    return op


def _names_in(storing: Any) -> list[bytes]:
    names = tf.get_static_value(storing.inputs[1])
    return [] if names is None else [name for name in names if b"_OBJECT_GRAPH" not in name]
