"""The training graph of `dnagan`."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from legacy_tf1.compat import tf
from legacy_tf1.dnagan.dataset import Dataset
from legacy_tf1.dnagan.model import EndPoints, Model
from legacy_tf1.training import TrainingGraph
from lockstep_common.checkpoints.record import Position
from lockstep_common.dnagan import reporting
from lockstep_common.dnagan.program import PROGRAM, stream_names
from lockstep_common.dnagan.settings import Settings
from lockstep_common.tensors import Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        settings = self.settings
        self.inputs = {
            name: tf.placeholder(tf.float32, info.shape, name)
            for name, info in PROGRAM.feed_layout(settings).items()
        }
        self.rates = {
            name: tf.placeholder_with_default(rate, [], name)
            for name, rate in settings.rates(0).items()
        }
        model = Model(settings, is_train=True)
        self._build_losses(model)
        self._build_steps(model.update_moving_averages())
        self.image_summaries = self._image_summaries()

        layers: EndPoints = {}
        images = Model(settings, is_train=False).generate(
            self.inputs["Ax_0"], self.inputs["Be_0"], 0, layers
        )
        self.inference = Computed({n: images[n] for n in ("code", "Ae", "Bx")}, layers, {})

    def feed_dict(self, feed: Feed, iteration: int = 0) -> dict[Any, Any]:
        rates = {self.rates[name]: rate for name, rate in self.settings.rates(iteration).items()}
        return {placeholder: feed[name] for name, placeholder in self.inputs.items()} | rates

    def feeds(self, position: Position) -> Iterator[Feed]:
        settings = self.settings
        dataset = Dataset.from_settings(settings, settings.data_folder)
        with self.graph.as_default():
            images, labels = dataset.input(position.step)
        fetches: dict[str, tf.Tensor] = {}
        for index, name in enumerate(stream_names(len(settings.attributes))):
            fetches |= {name: images[index], f"label_{name}": labels[index]}
        with self.naming_bad_data():
            while True:
                yield self.session.run(fetches)

    def trace_inference(self, feed: Feed) -> Computed:
        return self.session.run(self.inference, self.feed_dict(feed))

    def trace_step(self, feed: Feed) -> Computed:
        feed_dict = self.feed_dict(feed)
        d_outputs, layers, d_gradients, _ = self.session.run(
            (
                self.d_losses | {"d_scores": self._scores},
                self._layers,
                self._d_gradients,
                self.d_step,
            ),
            feed_dict,
        )
        g_outputs, g_gradients, _ = self.session.run(
            (self.g_losses | {"g_scores": self._scores}, self._g_gradients, self.g_step), feed_dict
        )
        return Computed(d_outputs | g_outputs, layers, g_gradients | d_gradients)

    def _build_losses(self, model: Model) -> None:
        self._layers: EndPoints = {}
        self.images: list[dict[str, tf.Tensor]] = []
        terms, scores = collections.defaultdict(list), []
        for i in range(model.n_feat):
            layers = self._layers if i == 0 else None
            Ax, Be = self.inputs[f"Ax_{i}"], self.inputs[f"Be_{i}"]
            label_Ax, label_Be = self.inputs[f"label_Ax_{i}"], self.inputs[f"label_Be_{i}"]
            images = model.generate(Ax, Be, i, layers)
            self.images.append({kind: images[kind] for kind in reporting.IMAGE_KINDS})
            D_Ax = model.discriminator(Ax, label_Ax, i)
            D_Bx = model.discriminator(images["Bx"], label_Ax, i, layers)
            D_Be = model.discriminator(Be, label_Be, i)
            D_Ae = model.discriminator(images["Ae"], label_Be, i)
            scores += [D_Ax, D_Bx, D_Be, D_Ae]
            terms["cycle_A"].append(tf.reduce_mean(tf.abs(Ax - images["Ax2"])) / 255)
            terms["cycle_B"].append(tf.reduce_mean(tf.abs(Be - images["Be2"])) / 255)
            terms["adversarial_Bx"].append(-tf.reduce_mean(D_Bx))
            terms["adversarial_Ae"].append(-tf.reduce_mean(D_Ae))
            terms["d_loss_x"].append(tf.reduce_mean(D_Bx - D_Ax))
            terms["d_loss_e"].append(tf.reduce_mean(D_Ae - D_Be))

        self._scores = tf.stack(scores, axis=1)
        self.d_losses = {name: tf.add_n(terms.pop(name)) for name in ("d_loss_x", "d_loss_e")}
        self.d_losses["d_loss"] = tf.add_n(list(self.d_losses.values()))
        self.g_losses = {name: tf.add_n(per_attribute) for name, per_attribute in terms.items()}
        total = tf.add_n(list(self.g_losses.values()))
        # The original's weight decay matched no variable.
        self.g_losses |= {"g_loss_nodecay": total, "g_loss_decay": tf.zeros([]), "g_loss": total}

    def _build_steps(self, moving_averages: tf.Operation) -> None:
        g_optimizer = tf.train.RMSPropOptimizer(self.rates["g_lr"], decay=0.8)
        d_optimizer = tf.train.RMSPropOptimizer(self.rates["d_lr"], decay=0.8)
        g_pairs = g_optimizer.compute_gradients(
            self.g_losses["g_loss"], tf.trainable_variables("(encoder|decoder)/")
        )
        d_pairs = d_optimizer.compute_gradients(
            self.d_losses["d_loss"], tf.trainable_variables("D/")
        )
        self._g_gradients = {variable.op.name: gradient for gradient, variable in g_pairs}
        self._d_gradients = {variable.op.name: gradient for gradient, variable in d_pairs}

        with tf.control_dependencies([self.g_losses["g_loss"], moving_averages]):
            self.g_step = g_optimizer.apply_gradients(g_pairs)
        # The original listed every critic variable twice.
        with tf.control_dependencies([self.d_losses["d_loss"], moving_averages]):
            first_update = d_optimizer.apply_gradients(d_pairs)
        with tf.control_dependencies([first_update]):
            second_update = d_optimizer.apply_gradients(d_pairs)
        with tf.control_dependencies([second_update]):
            clips = [v.assign(tf.clip_by_value(v.read_value(), -0.01, 0.01)) for _, v in d_pairs]
        self.d_step = tf.group(*clips)

    def _image_summaries(self) -> tf.Tensor:
        summaries = [
            tf.summary.image(
                reporting.image_tag(kind, attribute),
                tf.saturate_cast(tf.round(batch), tf.uint8),
                reporting.IMAGES_PER_SUMMARY,
            )
            for attribute, images in zip(self.settings.attributes, self.images, strict=True)
            for kind, batch in images.items()
        ]
        return tf.summary.merge(summaries)
