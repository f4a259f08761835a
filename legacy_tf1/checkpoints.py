"""Name-based checkpoints in a Session."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from legacy_tf1.compat import tf
from lockstep_common.checkpoints.matching import match_some
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.tensors import Array, TensorInfo


def open_checkpoint(path: str | Path) -> StoredCheckpoint:
    """Opens a prefix, any one of its files, or its folder."""
    return StoredCheckpoint(path, tf.train.load_checkpoint)


def by_name(variables: Iterable[tf.Variable]) -> dict[str, tf.Variable]:
    return {variable.op.name: variable for variable in variables}


def layout_of(variables: Mapping[str, tf.Variable]) -> dict[str, TensorInfo]:
    return {
        name: TensorInfo(tuple(variable.shape.as_list()), variable.dtype.base_dtype.name)
        for name, variable in variables.items()
    }


def assign(session: tf.Session, variable: tf.Variable, value: Array) -> None:
    """Feeds the value to the variable's initializer, which adds nothing to the graph."""
    session.run(variable.initializer, {variable.initializer.inputs[1]: value})


def restore(
    session: tf.Session, checkpoint: StoredCheckpoint, variables: Iterable[tf.Variable]
) -> None:
    """Fills all these variables. Unlike `Saver.restore`, it names what does not fit."""
    named = by_name(variables)
    for name in match_some(checkpoint, layout_of(named)):
        assign(session, named[name], checkpoint[name])
