"""Reads the variables of a live Session, and stores each value that they take once."""

import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.internals import stored_slice
from lockstep_common import op_kinds
from lockstep_common.checkpoints import captures
from lockstep_common.checkpoints.publishing import mark_latest
from lockstep_common.formats.npz import add_array
from lockstep_common.formats.outputs import reporting_write_errors
from lockstep_common.tensors import Array, digest_of

Run = Callable[..., list[Any]]
"""Runs targets, fetches and feeds in the script's session."""
State = dict[str, Array]


def read_variables(run: Run, variables: Sequence[Any]) -> State:
    """Reads those that have a value, without adding an op to the graph."""
    tensors = {op.name: tensor for op in variables if (tensor := _reading(op)) is not None}
    return _read(run, list(tensors.items()))


def read_everything(run: Run, graph: Any) -> State:
    """Reads every variable, and every mutable table."""
    variables = [op for op in graph.get_operations() if op.type in op_kinds.VARIABLES]
    saved = graph.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS)
    specs = (spec for item in saved for spec in getattr(item, "specs", ()))
    tables = [(s.name, s.tensor) for s in specs if s.name.endswith(("-keys", "-values"))]
    return read_variables(run, variables) | _read(run, tables)


def write_checkpoint(prefix: Path, state: State, graph: Any) -> None:
    keys = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)
    variables = (variable for key in keys for variable in graph.get_collection(key))
    slices = {variable.name.partition(":")[0]: stored_slice(variable) for variable in variables}
    names, specs = zip(*(slices.get(name) or (name, "") for name in state), strict=True)
    prefix.parent.mkdir(exist_ok=True)
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = [tf.placeholder(tf.as_dtype(value.dtype)) for value in state.values()]
        save = tf.raw_ops.SaveV2(
            prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=inputs
        )
        with reporting_write_errors(tf.errors.OpError, Path("the capture")):
            session.run(save, dict(zip(inputs, state.values(), strict=True)))
    mark_latest(prefix)


class StateStore:
    """The file of the values that the variables had around the kept calls."""

    def __init__(self, folder: Path) -> None:
        self._archive = zipfile.ZipFile(folder / captures.STATES, "w")
        self._stored: set[str] = set()
        self.size = 0

    def add(self, state: Mapping[str, Array], start: Mapping[str, Array]) -> dict[str, str]:
        """Returns where each value lies."""
        return {
            name: captures.BEFORE if _is_same(value, start.get(name)) else self._key_of(value)
            for name, value in state.items()
        }

    def close(self) -> None:
        self._archive.close()

    def _key_of(self, value: Array) -> str:
        key = digest_of(value)
        if key not in self._stored:
            self._stored.add(key)
            self.size += value.nbytes
            add_array(self._archive, key, value)
        return key


def _is_same(value: Array, other: Array | None) -> bool:
    return other is not None and np.array_equal(value, other)


def _reading(variable: Any) -> Any:
    handle = variable.outputs[0]
    if variable.type != "VarHandleOp":
        return handle
    reads = (op for op in handle.consumers() if op.name == f"{variable.name}/Read/ReadVariableOp")
    return next((op.outputs[0] for op in reads), None)


def _read(run: Run, tensors: list[tuple[str, Any]]) -> State:
    try:
        values = run([], [tensor for _, tensor in tensors], []) if tensors else []
    except tf.errors.FailedPreconditionError:  # One has no value yet.
        half = len(tensors) // 2
        return _read(run, tensors[:half]) | _read(run, tensors[half:]) if half else {}
    return {name: np.array(value) for (name, _), value in zip(tensors, values, strict=True)}
