"""Name-based checkpoints in a Session."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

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


class VariableAccess:
    """Reads and writes a session's variables by name, one at a time.

    A session copies its whole graph for each new set of fetches, which takes a tenth of a second
    with a ResNet-50. So all variables of a type share one fetch, in which a fed index chooses.
    """

    def __init__(self, session: tf.Session, variables: Mapping[str, tf.Variable]) -> None:
        self._session = session
        self._places: dict[str, tuple[_Switchboard, int]] = {}
        for dtype in {variable.dtype for variable in variables.values()}:
            alike = {name: v for name, v in variables.items() if v.dtype == dtype}
            with session.graph.as_default(), tf.name_scope("variable_access"):
                board = _Switchboard(list(alike.values()))
            self._places |= {name: (board, index) for index, name in enumerate(alike)}

    def read(self, name: str) -> Array:
        board, index = self._places[name]
        return np.array(self._session.run(board.read, {board.index: index}))

    def write(self, name: str, value: Array) -> None:
        board, index = self._places[name]
        self._session.run(board.write, {board.index: index, board.value: value})


def restore(
    session: tf.Session,
    checkpoint: StoredCheckpoint,
    variables: Iterable[tf.Variable] | Mapping[str, tf.Variable],
) -> None:
    """Fills a list of variables, or a map by name. Unlike a `Saver`, it names what does not fit."""
    named = variables if isinstance(variables, Mapping) else by_name(variables)
    access = VariableAccess(session, named)
    for name in match_some(checkpoint, layout_of(named)):
        access.write(name, checkpoint[name])


class _Switchboard:
    """A read and a write of which only the branch for the variable at `index` runs."""

    def __init__(self, variables: list[tf.Variable]) -> None:
        self.index = tf.placeholder(tf.int32, [])
        self.value = tf.placeholder(variables[0].dtype.base_dtype)
        reads, writes = [], []
        for variable, chosen in zip(
            variables, tf.unstack(tf.equal(tf.range(len(variables)), self.index)), strict=True
        ):
            reads.append(tf.raw_ops.Switch(data=variable.value(), pred=chosen).output_true)
            new_value = tf.raw_ops.Switch(data=self.value, pred=chosen).output_true
            writes.append(variable.assign(new_value, read_value=False))
        self.read = tf.raw_ops.Merge(inputs=reads).output
        self.write = tf.group(writes)
