"""The critic and generator steps of `dnagan`, with the original's logs, strips and checkpoints."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import tensorflow as tf

from lockstep_common.checkpoints.record import Position
from lockstep_common.dnagan import reporting
from lockstep_common.dnagan.program import FINAL_CHECKPOINT, PROGRAM, stream_names
from lockstep_common.dnagan.reporting import to_bytes
from lockstep_common.dnagan.settings import Settings
from lockstep_common.tensors import Computed
from tf2 import faithful
from tf2.checkpoints.name_map import NameMap, weights_of
from tf2.dnagan.dataset import Dataset
from tf2.dnagan.model import DnaGan, Taps, counted_twice, not_counted
from tf2.training import trainer
from tf2.training.distribution import apply_gradients, batch_mean, gradients_of
from tf2.training.hooks import Loop
from tf2.training.trainer import Batch

PerAttribute = Sequence[Mapping[str, tf.Tensor]]
"""For each attribute, a batch of images or of the critic's scores by kind of image."""


def critic_losses(scores: PerAttribute) -> dict[str, tf.Tensor]:
    having = _total(s["Bx"] - s["Ax"] for s in scores)
    lacking = _total(s["Ae"] - s["Be"] for s in scores)
    return {"d_loss_x": having, "d_loss_e": lacking, "d_loss": having + lacking}


def generator_losses(
    images: PerAttribute, scores: PerAttribute, decay: tf.Tensor
) -> dict[str, tf.Tensor]:
    terms = {
        "cycle_A": _total(tf.abs(i["Ax"] - i["Ax2"]) for i in images) / 255,
        "cycle_B": _total(tf.abs(i["Be"] - i["Be2"]) for i in images) / 255,
        "adversarial_Bx": -_total(s["Bx"] for s in scores),
        "adversarial_Ae": -_total(s["Ae"] for s in scores),
    }
    total = tf.add_n(list(terms.values()))
    return terms | {"g_loss_nodecay": total, "g_loss_decay": decay, "g_loss": total + decay}


def weight_penalty(kernels: Iterable[tf.Variable], weight_decay: float) -> tf.Tensor:
    return weight_decay * tf.add_n([tf.reduce_mean(tf.square(kernel)) / 2 for kernel in kernels])


def score_table(scores: PerAttribute) -> tf.Tensor:
    """Stacks the scores as `[batch, 4 × attributes]`, for traces."""
    return tf.stack([batch for by_kind in scores for batch in by_kind.values()], axis=1)


def _total(batches: Iterable[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([batch_mean(batch) for batch in batches])


CLIP = 0.01
_LABELLED_BY = {"Ax": "Ax", "Bx": "Ax", "Be": "Be", "Ae": "Be"}
# Larger batches gain little from being joined, and their copies would cost memory.
_LARGEST_JOINED_BATCH = 16


class Trainer(trainer.Trainer[Settings]):
    program = PROGRAM

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.model = DnaGan(settings)
        self.g_optimizer = faithful.RMSProp(settings.g_lr, decay=0.8)
        self.d_optimizer = faithful.RMSProp(settings.d_lr, decay=0.8)
        self._g_weights = weights_of(self.model.generator.name_map())
        self._d_weights = weights_of(self.model.critic.name_map())

    def name_map(self) -> NameMap:
        return (
            self.model.name_map()
            | self.g_optimizer.name_map(self._g_weights)
            | self.d_optimizer.name_map(self._d_weights)
        )

    def dataset(self, position: Position) -> tf.data.Dataset:
        return self._feeds(self._faces(), position.step)

    def calibration_batches(self) -> Iterable[Batch]:
        faces = self._faces()
        images_per_step = 2 * len(self.settings.attributes) * self.settings.batch_size
        return itertools.islice(self._feeds(faces, 0), math.ceil(len(faces) / images_per_step))

    def step(self, batch: Batch) -> Computed:
        """Takes one critic step and one generator step.

        Replaces the `sess.run` calls of `_iterate`.
        """
        generator, count = self.model.generator, len(self.settings.attributes)
        # The original generated the same images for both steps. Here one pass serves the two.
        with (
            counted_twice(generator.encoder, calls=2 * count),
            counted_twice(generator.decoder, calls=4 * count),
            tf.GradientTape() as tape,
        ):
            images, layers = self._generate(batch)
        critic = self._update_critic(batch, images)
        with tape:
            scores, _ = self._score(batch, images)
            g_losses = generator_losses(images, scores, self._weight_penalty())
        gradients = gradients_of(g_losses["g_loss"], tape, self._g_weights)
        apply_gradients(self.g_optimizer, gradients, self._g_weights)
        outputs = critic.outputs | g_losses | {"g_scores": score_table(scores)}
        return Computed(outputs, layers | critic.layers, gradients | critic.gradients)

    def critic_step(self, batch: Batch) -> dict[str, tf.Tensor]:
        """Takes one of the further critic steps of a burst."""
        return self._update_critic(batch, self._generate(batch)[0]).outputs

    def infer(self, batch: Batch) -> Computed:
        (made,), layers = self.model.generator.cross([batch["Ax_0"], batch["Be_0"]], False)
        return Computed({name: made[name] for name in ("code", "Ae", "Bx")}, layers, {})

    def forward(self, batch: Batch) -> PerAttribute:
        return self._score(batch, self._generate(batch)[0])[0]

    def is_finished(self, position: Position) -> bool:
        return position.step >= self.settings.max_iter

    def total_steps(self) -> int:
        return self.settings.max_iter

    def before_training(self, loop: Loop) -> None:
        self._compiled_critic_step = loop.compile(self.critic_step)

    def before_step(self, loop: Loop, batch: Batch) -> None:
        iteration = loop.position.step
        rates = self.settings.rates(iteration)
        self.g_optimizer.learning_rate.assign(rates["g_lr"])
        self.d_optimizer.learning_rate.assign(rates["d_lr"])
        for _ in range(self.settings.critic_steps(iteration) - 1):
            self._compiled_critic_step(batch)

    def after_step(self, loop: Loop, batch: Batch, scalars: dict[str, float]) -> None:
        settings, iteration = self.settings, loop.position.step - 1
        reporting.log_iteration(iteration, scalars)
        summarises = iteration % settings.summary_interval == 0
        saves = iteration % settings.checkpoint_interval == 0
        if not (summarises or saves):
            return
        with not_counted(self.model.generator):
            images = [
                {kind: made[kind].numpy() for kind in reporting.IMAGE_KINDS}
                for made in self._generate(batch)[0]
            ]
        if summarises:
            tagged = reporting.summary_scalars(settings, iteration, scalars)
            loop.write_scalars(settings.summary_folder, tagged, iteration)
            with loop.summaries(settings.summary_folder):
                self._summarise_images(iteration, images)
        if saves:
            loop.run.save(PROGRAM.checkpoint_name(loop.position, settings))
        if saves and loop.run.is_chief:
            reporting.write_strips(settings, iteration, images)

    def after_training(self, loop: Loop) -> None:
        loop.run.save(FINAL_CHECKPOINT)

    def _faces(self) -> Dataset:
        return Dataset.from_settings(self.settings, self.settings.data_folder)

    def _feeds(self, faces: Dataset, start: int) -> tf.data.Dataset:
        names = stream_names(len(self.settings.attributes))
        keys = [*names, *(f"label_{name}" for name in names)]
        return faces.batches(start).map(
            lambda images, labels: dict(zip(keys, images + labels, strict=True))
        )

    def _generate(self, batch: Batch) -> tuple[PerAttribute, Taps]:
        """Returns each attribute's images in training mode, and the first attribute's layers."""
        streams = [batch[name] for name in stream_names(len(self.settings.attributes))]
        return self.model.generator.cross(streams, training=True, lanes=self._lanes(1))

    def _score(self, batch: Batch, images: PerAttribute) -> tuple[PerAttribute, Taps]:
        """Returns each attribute's scores, and the layers that score the first attribute's Bx."""
        inputs = {
            (i, kind): (made[kind], batch[f"label_{stream}_{i}"])
            for i, made in enumerate(images)
            for kind, stream in _LABELLED_BY.items()
        }
        # Real and generated images alternate. Kept apart, only the latter cost a backward pass.
        results = self.model.critic.run(list(inputs.values()), True, self._lanes(2))
        scored = dict(zip(inputs, results, strict=True))
        scores = [{k: scored[i, k][0][:, i] for k in _LABELLED_BY} for i in range(len(images))]
        columns, layers = scored[0, "Bx"]
        return scores, layers | {"D/fct": columns}

    def _lanes(self, count: int) -> int | None:
        return count if self.settings.batch_size <= _LARGEST_JOINED_BATCH else None

    def _update_critic(self, batch: Batch, images: PerAttribute) -> Computed:
        with tf.GradientTape() as tape:
            scores, layers = self._score(batch, images)
            d_losses = critic_losses(scores)
        gradients = gradients_of(d_losses["d_loss"], tape, self._d_weights)
        for _ in range(1 if self.settings.fixes("double_update") else 2):
            apply_gradients(self.d_optimizer, gradients, self._d_weights)
        tf.distribute.get_replica_context().merge_call(self._clip_critic)
        return Computed(d_losses | {"d_scores": score_table(scores)}, layers, gradients)

    def _clip_critic(self, strategy: tf.distribute.Strategy) -> None:
        for weight in self._d_weights.values():
            strategy.extended.update(weight, lambda w: w.assign(tf.clip_by_value(w, -CLIP, CLIP)))

    def _weight_penalty(self) -> tf.Tensor:
        if not self.settings.fixes("weight_decay"):
            return tf.zeros([])
        kernels = [weight for name, weight in self._g_weights.items() if name.endswith("/W")]
        return weight_penalty(kernels, self.settings.weight_decay)

    def _summarise_images(self, iteration: int, images: PerAttribute) -> None:
        for attribute, made in zip(self.settings.attributes, images, strict=True):
            for kind, pixels in made.items():
                tag = reporting.image_tag(kind, attribute)
                tf.summary.image(tag, to_bytes(pixels), iteration, reporting.IMAGES_PER_SUMMARY)
