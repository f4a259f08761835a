"""The training graph of `reid`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from legacy_tf1.compat import building, tf
from legacy_tf1.reid import utils
from legacy_tf1.reid.model import EndPoints, get_network_fn
from legacy_tf1.reid.preprocessing import augmented
from legacy_tf1.training import TrainingGraph
from lockstep_common.checkpoints.record import Position
from lockstep_common.reid.batches import stored_batches
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.settings import Settings
from lockstep_common.tensors import Array, Computed, Feed


class Graph(TrainingGraph[Settings]):
    program = PROGRAM

    def build(self) -> None:
        settings = self.settings
        self._build_inputs()
        clones = [self._clone(index) for index in range(settings.num_clones)]
        model_variables = tf.global_variables()
        self.scalars = {
            name: tf.add_n([clone[name] for clone in clones]) / len(clones)
            for name in clones[0]
            if "_loss" in name
        }
        self.scalars["regularization_loss"] = tf.losses.get_regularization_loss()
        self.scalars["loss"] = loss = tf.add_n(list(self.scalars.values()), name="total_loss")

        global_step = tf.train.get_or_create_global_step()
        rate = utils._configure_learning_rate(settings.known("num_samples"), global_step, settings)
        self.scalars["learning_rate"] = rate
        optimizer = utils._configure_optimizer(rate, settings)
        gradients = optimizer.compute_gradients(
            loss, utils._get_variables_to_train(settings), colocate_gradients_with_ops=True
        )
        # As in slim, the first clone updates the moving statistics, those of frozen layers too.
        with tf.control_dependencies(
            [loss, *tf.get_collection(tf.GraphKeys.UPDATE_OPS, "clone_0/")]
        ):
            self.train_op = optimizer.apply_gradients(gradients, global_step)
        if settings.moving_average_decay:
            self.train_op = self._averaging(model_variables, global_step)

        tensors = {n: tf.concat([c[n] for c in clones], 0) for n in clones[0] if "_loss" not in n}
        self.training = _computed(tensors)
        self.training.outputs.update(self.scalars)
        self.training.gradients.update({v.op.name: gradient for gradient, v in gradients})

    def session_config(self) -> tf.ConfigProto:
        config = super().session_config()
        config.log_device_placement = self.settings.log_device_placement
        return config

    def raw_feeds(self, position: Position) -> Iterator[dict[Any, Array]]:
        """Feed dicts of stored pixels, labels and noise, from this step on."""
        for batch in stored_batches(self.settings, position.step):
            yield {self._stored[name]: value for name, value in batch.items()}

    def feeds(self, position: Position) -> Iterator[Feed]:
        return (self.session.run(self.inputs, raw) for raw in self.raw_feeds(position))

    def trace_inference(self, feed: Feed) -> Computed:
        return self.session.run(self._inference, {self.inputs["images"]: feed["images"]})

    def trace_step(self, feed: Feed) -> Computed:
        feed_dict = {tensor: feed[name] for name, tensor in self.inputs.items()}
        return self.session.run((self.training, self.train_op), feed_dict)[0]

    @functools.cached_property
    def _inference(self) -> Computed:
        with building(self.graph), tf.name_scope("inference"):
            _, end_points = get_network_fn(self.settings, is_training=False)(self.inputs["images"])
        return _computed(end_points)

    def _build_inputs(self) -> None:
        """Training feeds what is stored; a trace feeds `inputs`, past the preprocessing."""
        layout = PROGRAM.feed_layout(self.settings)
        self.inputs = {n: tf.placeholder(info.dtype, info.shape, n) for n, info in layout.items()}
        raw = {"pixels": self.inputs.pop("images"), "mirror": tf.placeholder(tf.bool, [None])}
        if self.settings.rand_erase:
            raw["erasure"] = tf.placeholder(tf.float32, raw["pixels"].shape)
        self._stored = raw | self.inputs
        self.inputs["images"] = augmented(raw["pixels"], raw["mirror"], raw.get("erasure"))

    def _clone(self, index: int) -> EndPoints:
        settings, share = self.settings, dict(self.inputs)
        device = None
        if settings.num_clones > 1:
            share = {n: tf.split(value, settings.num_clones)[index] for n, value in share.items()}
            device = f"/device:GPU:{index}"
        with (
            tf.name_scope(f"clone_{index}"),
            tf.device("/CPU:0" if settings.clone_on_cpu else device),
        ):
            images = share.pop("images")
            labels = tf.one_hot(share.pop("labels"), settings.known("num_classes"))
            network_fn = get_network_fn(settings, is_training=True, noise=share)
            return utils.build_graph((images, labels), network_fn, settings)

    def _averaging(self, variables: list[tf.Variable], global_step: tf.Variable) -> tf.Operation:
        """The original let the averages race with the update; here they follow it."""
        with tf.control_dependencies([self.train_op]):
            averages = tf.train.ExponentialMovingAverage(
                self.settings.moving_average_decay, num_updates=global_step.read_value()
            )
            return averages.apply(variables)


def _computed(end_points: EndPoints) -> Computed:
    """Layers go by their scope, and outputs by a plain name."""
    layers = {name: tensor for name, tensor in end_points.items() if "/" in name}
    return Computed({n: tensor for n, tensor in end_points.items() if n not in layers}, layers, {})
