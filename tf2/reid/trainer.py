"""The training step of `reid`."""

import itertools
import math
from collections.abc import Iterable

import tensorflow as tf

from lockstep_common.checkpoints.record import Position
from lockstep_common.reid.batches import stored_batches
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.reporting import Reporter
from lockstep_common.reid.settings import Settings
from lockstep_common.tensors import Computed
from tf2.checkpoints.name_map import NameMap
from tf2.reid import utils
from tf2.reid.averages import MovingAverages
from tf2.reid.model import ReidNetwork
from tf2.reid.resnet import Taps
from tf2.reid.utils import for_training, loss_terms, weight_penalty
from tf2.training import trainer
from tf2.training.distribution import apply_gradients, gradients_of
from tf2.training.hooks import Loop
from tf2.training.trainer import Batch


def training_batches(settings: Settings, first_step: int) -> tf.data.Dataset:
    """Endless, from this step on."""
    example = next(stored_batches(settings, first_step))
    stored = tf.data.Dataset.from_generator(
        lambda: stored_batches(settings, first_step),
        output_signature={name: tf.TensorSpec(v.shape, v.dtype) for name, v in example.items()},
    )
    return stored.map(_preprocessed, num_parallel_calls=2).prefetch(2)


def _preprocessed(stored: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    batch = dict(stored)
    images = for_training(batch.pop("pixels"), batch.pop("mirror"), batch.pop("erasure", None))
    return {"images": images, **batch}


class Trainer(trainer.Trainer[Settings]):
    program = PROGRAM

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.log_device_placement:
            tf.debugging.set_log_device_placement(True)
        self.model = ReidNetwork(settings)
        self._variables = self.model.name_map()
        self._trained = utils._get_variables_to_train(self.model, settings)
        if settings.fixes("frozen_batch_norm"):
            self.model.backbone.freeze_statistics_outside(self._trained)
        self.optimizer = utils._configure_optimizer(self._learning_rate, settings)
        self._averages = None
        if settings.moving_average_decay:
            self._averages = MovingAverages(self._variables, settings.moving_average_decay)

    def name_map(self) -> NameMap:
        names = self._variables | self.optimizer.name_map(self._trained)
        names["global_step"] = self.optimizer.iterations
        return names | (self._averages.name_map() if self._averages else {})

    def dataset(self, position: Position) -> tf.data.Dataset:
        return training_batches(self.settings, position.step)

    def calibration_batches(self) -> Iterable[Batch]:
        steps = math.ceil(self.settings.known("num_samples") / self.settings.images_per_step)
        return itertools.islice(self.batches(Position()), steps)

    def step(self, batch: Batch) -> Computed:
        """Trains on one batch. Replaces `sess.run(train_op)` in `run_training`."""
        settings, rate = self.settings, self._learning_rate()
        one_hot = tf.one_hot(batch["labels"], settings.known("num_classes"))
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(list(self._trained.values()))
            end_points, layers = self.forward(batch)
            terms = loss_terms(end_points, one_hot, settings)
            terms["regularization_loss"] = weight_penalty(self._variables, settings.weight_decay)
            loss = tf.add_n(list(terms.values()))
        gradients = gradients_of(loss, tape, self._trained)
        apply_gradients(self.optimizer, gradients, self._trained)
        if self._averages:
            self._averages.update(self.optimizer.iterations)
        outputs = end_points | terms | {"loss": loss, "learning_rate": rate}
        return Computed(outputs, layers, gradients)

    def infer(self, batch: Batch) -> Computed:
        end_points, layers = self.model.run(batch["images"], training=False, noise={})
        return Computed(end_points, layers, {})

    def forward(self, batch: Batch) -> tuple[Taps, Taps]:
        return self.model.run(batch["images"], training=True, noise=batch)

    def is_finished(self, position: Position) -> bool:
        return position.step >= self.settings.total_steps

    def total_steps(self) -> int:
        return self.settings.total_steps

    def before_training(self, loop: Loop) -> None:
        self._reporter = Reporter(loop.start, loop.run)

    def after_step(self, loop: Loop, batch: Batch, scalars: dict[str, float]) -> None:
        loop.write_scalars(loop.run.folder / "summaries", scalars)
        self._reporter.after_step(scalars)

    def _learning_rate(self) -> tf.Tensor:
        """Returns the current rate.

        It is computed on use, because a conversion has no data to count.
        """
        num_samples = self.settings.known("num_samples")
        return utils._configure_learning_rate(num_samples, self.optimizer.iterations, self.settings)
