"""The training loop of every TF2 program."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from lockstep_common.checkpoints.record import Position
from lockstep_common.formats.outputs import reporting_write_errors
from lockstep_common.runs.program import Start
from lockstep_common.runs.run import Run, TrainingResult
from lockstep_common.runs.settings import Settings
from tf2.checkpoints.name_map import held, layout_of
from tf2.checkpoints.reading import open_checkpoint
from tf2.checkpoints.writing import write_tf2
from tf2.training import cluster
from tf2.training.distribution import choose_strategy, distribute
from tf2.training.trainer import Batch, Trainer

_SMALL = 2**16


class TrainerState:
    """Implements `lockstep_common.runs.run.State`."""

    kind = "tf2"

    def __init__(self, trainer: Trainer[Any], strategy: tf.distribute.Strategy) -> None:
        self.variables = trainer.name_map()
        self._model = trainer.model
        # Reading one replica's copy needs no exchange between the workers.
        self._floats = {
            name: strategy.experimental_local_results(held(variable))[0]
            for name, variable in self.variables.items()
            if variable.dtype.is_floating
        }

    def save(self, prefix: Path) -> None:
        write_tf2(prefix, self.variables, self._model)

    def first_non_finite(self) -> str | None:
        bad = (n for n, v in self._floats.items() if not tf.reduce_all(tf.math.is_finite(v)))
        return next(bad, None)

    @tf.function(autograph=False)
    def looks_finite(self) -> tf.Tensor:
        """Checks the small variables for NaN and infinity, which is cheap enough for every step.

        NaN in a layer's gradient reaches that layer's bias or batch norm in the same step.
        """
        small = [
            tf.reduce_sum(v) for v in self._floats.values() if v.shape.num_elements() <= _SMALL
        ]
        return tf.math.is_finite(tf.reduce_sum(small))


def run_training(trainer_class: type[Trainer[Any]], settings: Settings) -> TrainingResult:
    """Trains from the start, from `--checkpoint`, or from where the run's folder left off."""
    start = trainer_class.program.start(settings, open_checkpoint)
    return _TrainingLoop(trainer_class, start).train()


class _TrainingLoop:
    """Drives a trainer, whose hooks use it to save, to write summaries and to compile steps."""

    def __init__(self, trainer_class: type[Trainer[Any]], start: Start[Any]) -> None:
        self.start = start
        self.strategy = choose_strategy(start.settings)
        with self.strategy.scope():
            self.trainer = trainer_class.create(start.settings)
            self._state = TrainerState(self.trainer, self.strategy)
        variables = self._state.variables
        for name, value in trainer_class.program.starting_values(start, layout_of(variables)):
            variables[name].assign(value)
        cluster.check_same_start(self.strategy, start.position, start.settings.seed)
        team = cluster.team_of(self.strategy)
        self.run = Run(self.trainer.program, start, self._state, self.trainer.total_steps(), team)
        self._step = self.compile(lambda batch: self.trainer.step(batch).outputs)
        self._writers: dict[Path, tf.summary.SummaryWriter] = {}
        self._resources = contextlib.ExitStack()

    @property
    def position(self) -> Position:
        """Returns the position, which in `after_step` and `after_epoch` counts what just
        finished.
        """
        return self.run.position

    def train(self) -> TrainingResult:
        trainer, run = self.trainer, self.run
        with cluster.reporting_lost_workers(self.strategy), run, self._resources:
            trainer.before_training(self)
            while not self._should_stop():
                self._train_epoch()
            if trainer.is_finished(run.position) and run.needs_final_checkpoint:
                trainer.after_training(self)
        return run.result()

    def compile(
        self, step: Callable[[Batch], Mapping[str, tf.Tensor]]
    ) -> Callable[[Batch], dict[str, tf.Tensor]]:
        """Returns a function of a whole batch that runs `step` on every replica."""
        return distribute(self.strategy, step, self.trainer.batch_spec())

    @contextlib.contextmanager
    def summaries(self, folder: Path) -> Iterator[None]:
        """Points `tf.summary` at the folder inside the block, by default at this step."""
        with reporting_write_errors(tf.errors.OpError, folder):
            if self.run.is_chief and folder not in self._writers:
                self._writers[folder] = tf.summary.create_file_writer(str(folder))
                self._resources.callback(self._close_writer, folder)
            writer = self._writers.get(folder) or tf.summary.create_noop_writer()
            with writer.as_default(step=self.position.step):
                yield

    def write_scalars(
        self, folder: Path, scalars: Mapping[str, float], step: int | None = None
    ) -> None:
        with self.summaries(folder):
            for tag, value in scalars.items():
                tf.summary.scalar(tag, value, step)

    def _should_stop(self) -> bool:
        return self.run.should_stop or self.trainer.is_finished(self.position)

    def _train_epoch(self) -> None:
        trainer = self.trainer
        for batch in trainer.batches(self.position):
            # Asked with a batch in hand, so that a limit on an epoch's last step ends the epoch.
            if self._should_stop():
                return
            trainer.before_step(self, batch)
            scalars = {name: float(value) for name, value in self._step(batch).items()}
            self.run.finish_step(scalars[trainer.program.loss_name])
            if not self._state.looks_finite():
                self.run.check_finite()
            trainer.after_step(self, batch, scalars)
        self.run.finish_epoch()
        trainer.after_epoch(self)

    def _close_writer(self, folder: Path) -> None:
        with reporting_write_errors(tf.errors.OpError, folder):
            self._writers.pop(folder).close()
