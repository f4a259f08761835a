"""The training step of `motivation`, with the original's log lines and checkpoints."""

import functools
import time
from collections.abc import Mapping

import tensorflow as tf
import tf_keras

from lockstep_common import console
from lockstep_common.checkpoints.record import Position
from lockstep_common.motivation import reporting
from lockstep_common.motivation.examples import open_split, training_batch, validation_batch
from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.settings import HEADS, RATE_DECAY, Settings
from lockstep_common.tensors import Array, Computed
from tf2 import faithful
from tf2.checkpoints.name_map import NameMap
from tf2.motivation import losses
from tf2.motivation.losses import report_on
from tf2.motivation.model import HeadOutput, MotivationModel
from tf2.training import trainer
from tf2.training.distribution import apply_gradients, batch_mean, gradients_of
from tf2.training.hooks import Loop
from tf2.training.trainer import Batch


def training_batches(
    settings: Settings, first_step: int, spec: Mapping[str, tf.TensorSpec]
) -> tf.data.Dataset:
    """Returns an endless dataset of freshly sampled batches with their dropout masks."""
    _, examples = open_split(settings, "train")

    def draw(step: Array) -> list[Array]:
        batch = training_batch(examples, settings, int(step))
        return [batch[name] for name in spec]

    def batch_at(step: tf.Tensor) -> dict[str, tf.Tensor]:
        values = tf.numpy_function(draw, [step], [s.dtype for s in spec.values()], stateful=False)
        return {n: tf.ensure_shape(v, spec[n].shape) for n, v in zip(spec, values, strict=True)}

    return tf.data.Dataset.counter(first_step).map(batch_at).prefetch(2)


_POWER_SUFFIXES = {"sc": "", "ac": "_1", "mc": "_2"}


class Trainer(trainer.Trainer[Settings]):
    program = PROGRAM
    model: MotivationModel

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.model = MotivationModel(settings)
        self.global_step = tf.Variable(
            0.0, trainable=False, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA
        )
        self._schedule = tf_keras.optimizers.schedules.ExponentialDecay(
            settings.learning_rate, settings.decay_steps, RATE_DECAY, staircase=True
        )
        self._weights = {head: self.model.heads[head].name_map() for head in HEADS}
        self.optimizers = {h: faithful.Adam(functools.partial(self._rate_of, h)) for h in HEADS}

    def name_map(self) -> NameMap:
        names = self.model.name_map() | {"global_step": self.global_step}
        for head, optimizer in self.optimizers.items():
            names |= optimizer.name_map(self._weights[head], _POWER_SUFFIXES[head])
        return names

    def dataset(self, position: Position) -> tf.data.Dataset:
        return training_batches(self.settings, position.step, self.batch_spec())

    def step(self, batch: Batch) -> Computed:
        """Trains on one batch. Replaces the three `sess.run` calls and `average_gradients`."""
        # The heads share no weight and are conditioned on labels, so one pass serves all three.
        with tf.GradientTape() as tape:
            heads = self.model.run(batch, training=True)
            head_losses = {head: self._loss(head, heads[head], batch) for head in HEADS}
            loss = tf.add_n(list(head_losses.values()))
        gradients = gradients_of(loss, tape, self.model.name_map())
        computed = _computed(heads)._replace(gradients=gradients)
        for head, weights in self._weights.items():
            computed.outputs[f"{head}_loss"] = head_losses[head]
            computed.outputs[f"{head}_learning_rate"] = self._rate_of(head)
            apply_gradients(self.optimizers[head], {n: gradients[n] for n in weights}, weights)
        self.global_step.assign_add(float(self.settings.global_steps_per_batch))
        computed.outputs["loss"] = loss
        return computed

    def infer(self, batch: Batch) -> Computed:
        return _computed(self.model.run(batch))

    def forward(self, batch: Batch) -> dict[str, tf.Tensor]:
        return self.model(batch, training=True)

    def is_finished(self, position: Position) -> bool:
        return position.step >= self.settings.max_steps

    def total_steps(self) -> int:
        return self.settings.max_steps

    def before_training(self, loop: Loop) -> None:
        reporting.say_lists(self.settings)
        _, self._test_examples = open_split(self.settings, "test")
        self._summary_folders = {
            split: reporting.summary_folder(self.settings, split)
            for split in reporting.REPORT_INTERVALS
        }

    def before_step(self, loop: Loop, batch: Batch) -> None:
        self._began = time.perf_counter()

    def after_step(self, loop: Loop, batch: Batch, scalars: dict[str, float]) -> None:
        settings, step = self.settings, loop.position.step - 1
        seconds = time.perf_counter() - self._began
        reporting.say_step(step, seconds)
        for split in reporting.splits_to_report(step, settings):
            if split == "train":
                shown = {name: value.numpy() for name, value in batch.items()}
            else:
                shown = validation_batch(self._test_examples, settings, step)
            report = report_on(self.model, tf.nest.map_structure(tf.constant, shown), settings)
            reporting.say_heading(split, step, seconds, settings)
            reporting.say_figures(shown, report.scores, report.losses)
            summaries = report.summaries | {"learning_rate": self._schedule(self.global_step)}
            loop.write_scalars(self._summary_folders[split], summaries, step)
        if reporting.is_checkpoint_due(step, settings):
            loop.run.save(PROGRAM.checkpoint_name(loop.position, settings))

    def after_training(self, loop: Loop) -> None:
        console.say("done")

    def _rate_of(self, head: str) -> tf.Tensor:
        """Returns a head's learning rate.

        In the original, each update had added 1 to `global_step` before the next read it.
        """
        earlier_updates = 0 if self.settings.fixes("step_count") else list(HEADS).index(head)
        return self._schedule(self.global_step + earlier_updates)

    def _loss(self, head: str, output: HeadOutput, batch: Batch) -> tf.Tensor:
        values = losses.softmax_input(output, self.settings)
        loss = batch_mean(losses.cross_entropies(values, batch[f"{head}_labels"]))
        if self.settings.fixes("weight_decay"):
            loss += losses.penalty(self._weights[head].values())
        return loss


def _computed(heads: dict[str, HeadOutput]) -> Computed:
    outputs = {f"{head}_scores": output.scores for head, output in heads.items()}
    layers = {name: x for output in heads.values() for name, x in output.layers.items()}
    return Computed(outputs, layers, {})
