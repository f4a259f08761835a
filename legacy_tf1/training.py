"""Connects a script's own Session and Saver to checkpoints, progress and comparisons."""

from __future__ import annotations

import abc
import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Generic

from legacy_tf1 import checkpoints
from legacy_tf1.compat import building, tf
from lockstep_common.errors import InputError
from lockstep_common.formats.outputs import reporting_write_errors
from lockstep_common.runs.program import Program, Start, diagnosing
from lockstep_common.runs.run import Run
from lockstep_common.runs.settings import S
from lockstep_common.runs.stepper import Stepper
from lockstep_common.tensors import Array, TensorInfo


def begin(program: Program[S], settings: S) -> Start[S]:
    """Sets TensorFlow's arithmetic for a run, and finds the checkpoint that it starts from.

    Raises:
      InputError: For flags that only `tf2` has.
    """
    _refuse_tf2_flags(program, settings)
    start = program.start(settings, checkpoints.open_checkpoint)
    tf.config.experimental.enable_tensor_float_32_execution(settings.tf32)
    if settings.deterministic:
        import tensorflow  # `compat.v1` lacks this switch.

        tensorflow.config.experimental.enable_op_determinism()
    return start


def _refuse_tf2_flags(program: Program[S], settings: S) -> None:
    if departures := settings.departures():
        raise InputError(
            f"legacy_tf1 runs the original as it was. --{departures[0]} belongs to "
            f"`python -m tf2.{program.name}.train`."
        )


class SessionState:
    """The variables of a session by checkpoint name, with the Saver that writes them."""

    kind = "tf1"

    def __init__(self, session: tf.Session, saver: tf.train.Saver) -> None:
        self.session, self.graph, self._saver = session, session.graph, saver
        self.variables = checkpoints.by_name(self.graph.get_collection("variables"))

    @contextlib.contextmanager
    def tracking(
        self, program: Program[S], start: Start[S], total_steps: int | None = None
    ) -> Iterator[Run]:
        """Restores `start`, and yields the `Run` that counts steps and calls the Saver."""
        for name, value in program.starting_values(start, self.layout()):
            self.write(name, value)
        with (
            Run(program, start, self, total_steps) as run,
            diagnosing(tf.errors.OpError, lambda: program.find_bad_data(start.settings)),
        ):
            yield run

    def layout(self) -> dict[str, TensorInfo]:
        return checkpoints.layout_of(self.variables)

    def read(self, name: str) -> Array:
        return self._access.read(name)

    def write(self, name: str, value: Array) -> None:
        self._access.write(name, value)

    def close(self) -> None:
        self.session.close()

    def save(self, prefix: Path) -> None:
        with self.graph.as_default(), reporting_write_errors(tf.errors.OpError, prefix):
            self._saver.save(self.session, str(prefix), write_state=False)

    def first_non_finite(self) -> str | None:
        found = self.session.run(self._finiteness)
        return next((name for name in self._finiteness if not found[name]), None)

    @functools.cached_property
    def _access(self) -> checkpoints.VariableAccess:
        return checkpoints.VariableAccess(self.session, self.variables)

    @functools.cached_property
    def _finiteness(self) -> dict[str, tf.Tensor]:
        floats = {n: v for n, v in self.variables.items() if v.dtype.base_dtype.is_floating}
        with self.graph.as_default(), tf.name_scope("finiteness"):
            return {name: tf.reduce_all(tf.is_finite(v)) for name, v in floats.items()}


class TrainingGraph(SessionState, Stepper, Generic[S]):
    """A script's graph as a `Stepper`, for traces and comparisons."""

    program: ClassVar[Program[Any]]

    def __init__(self, settings: S) -> None:
        _refuse_tf2_flags(self.program, settings)
        self.settings, self.graph = settings, tf.Graph()
        with building(self.graph):
            tf.set_random_seed(settings.seed)
            self.build()
            super().__init__(
                tf.Session(config=self.session_config()), tf.train.Saver(max_to_keep=None)
            )
            self.session.run(tf.global_variables_initializer())

    @abc.abstractmethod
    def build(self) -> None:
        """Adds the program to the default graph."""

    def session_config(self) -> tf.ConfigProto:
        return tf.ConfigProto(allow_soft_placement=True)

    @contextlib.contextmanager
    def running(self, start: Start[S], total_steps: int | None = None) -> Iterator[Run]:
        """Tracks a run on this graph, and closes the session when it ends."""
        with contextlib.closing(self), self.tracking(self.program, start, total_steps) as run:
            yield run

    def naming_bad_data(self) -> contextlib.AbstractContextManager[None]:
        """Turns an input pipeline's error into one that names the bad record."""
        return diagnosing(tf.errors.OpError, lambda: self.program.find_bad_data(self.settings))
