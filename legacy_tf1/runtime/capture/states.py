"""Reads the variables of a live Session, and stores each value that they take once."""

import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.internals import stored_slice
from lockstep_common import op_kinds
from lockstep_common.call_logs import Arrays, LogWriter
from lockstep_common.checkpoints import captures
from lockstep_common.checkpoints.publishing import mark_latest
from lockstep_common.formats.npz import add_array
from lockstep_common.formats.outputs import reporting_write_errors
from lockstep_common.tensors import Array, digest_of

Run = Callable[..., list[Any]]
"""Runs targets, fetches and feeds in the script's session."""
State = dict[str, Any]
"""Arrays by name. Those of a large state lie on disk."""
_GROUP_BYTES = 2**26


def size_of(variable: Any) -> int:
    elements = tf.TensorShape(variable.get_attr("shape")).num_elements() or 0
    return elements * variable.get_attr("dtype").size


def read_variables(
    run: Run, variables: Sequence[Any], keep: Callable[[Array], Any] | None = None
) -> State:
    """Reads those that have a value, without adding an op to the graph. `keep` copies each."""
    groups, state = _in_groups({op: size_of(op) for op in variables}), State()
    if keep is None:
        keep = LogWriter(tempfile.TemporaryFile()).stored if groups[1:] else np.array  # noqa: SIM115
    for group in groups:
        tensors = [(op.name, tensor) for op in group if (tensor := _reading(op)) is not None]
        state |= _read(run, tensors, keep)
    return state


def _in_groups(sizes: Mapping[Any, int]) -> list[list[Any]]:
    """Cuts the keys into runs, each of which is small enough to hold in memory."""
    groups, room = list[list[Any]](), 0
    for key, size in sizes.items():
        if not groups or size > room:
            groups.append([])
            room = _GROUP_BYTES
        groups[-1].append(key)
        room -= size
    return groups


def read_everything(run: Run, graph: Any) -> State:
    """Reads every variable, and every mutable table."""
    variables = [op for op in graph.get_operations() if op.type in op_kinds.VARIABLES]
    saved = graph.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS)
    specs = (spec for item in saved for spec in getattr(item, "specs", ()))
    tables = [(s.name, s.tensor) for s in specs if s.name.endswith(("-keys", "-values"))]
    return read_variables(run, variables) | _read(run, tables, np.array)


def write_checkpoint(prefix: Path, state: State, graph: Any) -> None:
    keys = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)
    variables = (variable for key in keys for variable in graph.get_collection(key))
    slices = {variable.name.partition(":")[0]: stored_slice(variable) for variable in variables}
    groups = _in_groups({n: np.prod(own.shape) * own.dtype.itemsize for n, own in state.items()})
    parts = [f"{prefix}_part{number}" for number in range(len(groups))]
    prefix.parent.mkdir(exist_ok=True)
    errors = reporting_write_errors(tf.errors.OpError, Path("the capture"))
    with tf.Graph().as_default(), tf.Session() as session, errors:
        for part, group in zip(parts, groups, strict=True):
            names, specs = zip(*(slices.get(name) or (name, "") for name in group), strict=True)
            feeds = {tf.placeholder(state[name].dtype): state[name] for name in group}
            save = tf.raw_ops.SaveV2(
                prefix=part, tensor_names=names, shape_and_slices=specs, tensors=list(feeds)
            )
            session.run(save, feeds)
        merge = tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=parts, destination_prefix=str(prefix), delete_old_dirs=False
        )
        session.run(merge)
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
            for name, value in Arrays(state).items()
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


def _read(run: Run, tensors: list[tuple[str, Any]], keep: Callable[[Array], Any]) -> State:
    try:
        values = run([], [tensor for _, tensor in tensors], []) if tensors else []
    except tf.errors.FailedPreconditionError:  # One has no value yet.
        half = len(tensors) // 2
        return _read(run, tensors[:half], keep) | _read(run, tensors[half:], keep) if half else {}
    return {name: keep(np.asarray(own)) for (name, _), own in zip(tensors, values, strict=True)}
