"""What a TF2 program gives the shared loop, the converter and the comparison."""

import abc
import functools
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Generic

import tensorflow as tf
import tf_keras

from lockstep_common.checkpoints.record import Position
from lockstep_common.runs.program import Program, diagnosing
from lockstep_common.runs.settings import S
from lockstep_common.tensors import Computed
from tf2.checkpoints.name_map import NameMap
from tf2.internals import ensure_global_seed, variables_without_values
from tf2.pipelines import without_autotuner
from tf2.training.hooks import Batch, Loop


class Trainer(abc.ABC, Generic[S]):
    """A subclass builds its model and optimizers in `__init__`, after calling this one."""

    program: ClassVar[Program[Any]]
    model: tf.Module

    def __init__(self, settings: S) -> None:
        self.settings = settings
        tf_keras.utils.set_random_seed(settings.seed)

    @classmethod
    def create(cls, settings: S) -> "Trainer[S]":
        """Builds the trainer in the precision that the settings ask for.

        Layers take their precision when they are made. bfloat16 needs no loss scaling.
        """
        before = tf_keras.mixed_precision.global_policy()
        policy = "mixed_bfloat16" if settings.mixed_precision else "float32"
        tf_keras.mixed_precision.set_global_policy(policy)
        try:
            return cls(settings)
        finally:
            tf_keras.mixed_precision.set_global_policy(before)

    @classmethod
    def outline(cls, settings: S) -> tuple[tf.Module, NameMap]:
        """Returns the model and the name map with variables that hold no values."""
        made = []

        def build() -> None:
            with variables_without_values():
                made.append(cls(settings))

        # Only traced, so that the calls which build the layers read no weight.
        tf.function(build, autograph=False).get_concrete_function()
        with variables_without_values():
            return made[0].model, made[0].name_map()

    @abc.abstractmethod
    def name_map(self) -> NameMap:
        """Returns all state by TF1 checkpoint name: weights, statistics, optimizer state and
        counters.
        """

    @abc.abstractmethod
    def dataset(self, position: Position) -> tf.data.Dataset:
        """Returns the batches from this position to the end of its epoch, which may never come.

        Order and noise depend on the seed and the position alone, so a resumed run continues
        exactly.
        """

    @abc.abstractmethod
    def step(self, batch: Batch) -> Computed:
        """Takes one replica's training step. Training fetches only the scalar outputs."""

    @abc.abstractmethod
    def infer(self, batch: Batch) -> Computed:
        """Runs the networks with moving statistics and without noise."""

    @abc.abstractmethod
    def forward(self, batch: Batch) -> Any:
        """Runs the networks in training mode without an update, for recalibration."""

    @abc.abstractmethod
    def is_finished(self, position: Position) -> bool: ...

    def total_steps(self) -> int | None:
        """Returns the run's length for the progress bar, if it is known without reading the
        data.
        """
        return None

    def calibration_batches(self) -> Iterable[Batch]:
        """Returns one pass over the data. A program whose epoch never ends must override it."""
        return self.batches(Position())

    # The original's log lines, summaries and checkpoints belong in these.

    def before_training(self, loop: Loop) -> None: ...

    def before_step(self, loop: Loop, batch: Batch) -> None: ...

    def after_step(self, loop: Loop, batch: Batch, scalars: dict[str, float]) -> None: ...

    def after_epoch(self, loop: Loop) -> None: ...

    def after_training(self, loop: Loop) -> None:
        """Runs when `is_finished` ended the run, and not when the step limit did."""

    def batches(self, position: Position) -> Iterator[Batch]:
        """Yields the batches of `dataset`, and names the bad record if it fails."""
        ensure_global_seed(self.settings.seed)  # tf.data mixes the global seed into its own.
        find_fault = functools.partial(self.program.find_bad_data, self.settings)
        with diagnosing(tf.errors.OpError, find_fault):
            yield from without_autotuner(self.dataset(position))

    def batch_spec(self) -> dict[str, tf.TensorSpec]:
        layout = self.program.feed_layout(self.settings)
        return {name: tf.TensorSpec(info.shape, info.dtype) for name, info in layout.items()}
