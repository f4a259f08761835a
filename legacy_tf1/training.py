"""A program's training graph with its Session and Saver."""

from __future__ import annotations

import abc
import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Generic

from legacy_tf1 import checkpoints
from legacy_tf1.compat import building, tf
from lockstep_common.checkpoints.record import Position
from lockstep_common.errors import InputError
from lockstep_common.files import reporting_write_errors
from lockstep_common.program import Program, Start, diagnosing
from lockstep_common.run import Run
from lockstep_common.settings import S
from lockstep_common.tensors import Array, Computed, Feed, TensorInfo


class TrainingGraph(abc.ABC, Generic[S]):
    """The training script runs this graph; as a `Stepper`, so do traces and comparisons."""

    program: ClassVar[Program[Any]]
    kind = "tf1"

    def __init__(self, settings: S) -> None:
        if departures := settings.departures():
            raise InputError(
                f"legacy_tf1 runs the original as it was. --{departures[0]} belongs to "
                f"`python -m tf2.{self.program.name}.train`."
            )
        self.settings = settings
        self.graph = tf.Graph()
        with building(self.graph):
            tf.set_random_seed(settings.seed)
            self.build()
            self.variables = checkpoints.by_name(tf.global_variables())
            self._saver = tf.train.Saver(max_to_keep=None)
            self.session = tf.Session(config=self.session_config())
            self.session.run(tf.global_variables_initializer())

    @abc.abstractmethod
    def build(self) -> None:
        """Adds the program to the default graph."""

    @abc.abstractmethod
    def feeds(self, position: Position) -> Iterator[Feed]: ...

    @abc.abstractmethod
    def trace_inference(self, feed: Feed) -> Computed: ...

    @abc.abstractmethod
    def trace_step(self, feed: Feed) -> Computed: ...

    def session_config(self) -> tf.ConfigProto:
        return tf.ConfigProto(allow_soft_placement=True)

    def layout(self) -> dict[str, TensorInfo]:
        return checkpoints.layout_of(self.variables)

    def read(self, name: str) -> Array:
        return self._access.read(name)

    def write(self, name: str, value: Array) -> None:
        self._access.write(name, value)

    def close(self) -> None:
        self.session.close()

    @contextlib.contextmanager
    def running(self, start: Start[S], total_steps: int | None = None) -> Iterator[Run]:
        """Restores what the run starts from, and closes the session when the run ends."""
        with contextlib.closing(self):
            for name, value in self.program.starting_values(start, self.layout()):
                self.write(name, value)
            with (
                Run(self.program, start, self, total_steps) as run,
                self.naming_bad_data(),
            ):
                yield run

    def naming_bad_data(self) -> contextlib.AbstractContextManager[None]:
        find_fault = functools.partial(self.program.find_bad_data, self.settings)
        return diagnosing(tf.errors.OpError, find_fault)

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
