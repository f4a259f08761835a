"""The three networks and their TF1 names."""

import math
from collections.abc import Mapping

import tensorflow as tf
import tf_keras

from lockstep_common.reid.settings import BASELINE, FEATURES, KEEP_PROBABILITY, Settings
from tf2.checkpoints.name_map import NameMap, layer_names
from tf2.reid.resnet import SCOPE, ResNet50, Taps
from tf2.speed.functions import affine


class WholeMapConvolution(tf_keras.layers.Layer):
    """A convolution as large as its input. That is one matrix product, which runs far faster."""

    def __init__(self, size: tuple[int, int], filters: int) -> None:
        super().__init__()
        self.kernel = self.add_weight("kernel", (*size, FEATURES, filters), initializer="he_normal")
        self.bias = self.add_weight("bias", (filters,), initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        fan_in = math.prod(self.kernel.shape[:-1])
        rows, matrix = tf.reshape(x, [-1, fan_in]), tf.reshape(self.kernel, [fan_in, -1])
        return tf.cast(affine(rows, matrix, self.bias), tf.float32)


class ReidNetwork(tf_keras.Model):
    """Maps preprocessed images to end points: `logits` and the `PreLogits` of `model_name`."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(name=settings.model_name)
        self.settings = settings
        self.backbone = ResNet50()
        self.sig = None
        if settings.has_sig:
            self.sig = WholeMapConvolution(settings.last_map_size, FEATURES)
        self.classify = WholeMapConvolution((1, 1), settings.known("num_classes"))
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False) -> Taps:
        noise = _draw_noise(tf.shape(images)[0], self.settings) if training else {}
        return self.run(images, training, noise)[0]

    def run(
        self, images: tf.Tensor, training: bool, noise: Mapping[str, tf.Tensor]
    ) -> tuple[Taps, Taps]:
        """Returns the end points, and each unit's output. Only training reads `noise`."""
        layers = self.backbone(images, training=training)
        feature_map = self.backbone.feature_map(layers)
        mu = tf.reduce_mean(tf.cast(feature_map, tf.float32), axis=(1, 2))
        if self.sig is None:
            return {"PreLogits": mu, "logits": self.classify(mu)}, layers

        if training:
            mu *= noise["dropout"] / KEEP_PROBABILITY
        sig = self.sig(feature_map)
        if self.settings.model_name == BASELINE:
            both = mu + sig
            end_points = {"PreLogits_mean": mu, "PreLogits_sig": sig, "PreLogits": both}
            return end_points | {"logits": self.classify(both)}, layers

        sig += 1e-10
        end_points = {"PreLogits_mean": mu, "PreLogits_sig": sig, "logits": self.classify(mu)}
        for i in range(self.settings.draws if training else 0):
            drawn = mu + tf.nn.softplus(sig) * noise[f"sample/{i}"]
            end_points[f"sample_logits_{i}"] = self.classify(drawn)
        return end_points, layers

    def name_map(self) -> NameMap:
        names = self.backbone.name_map()
        if self.sig is not None:
            names |= head_names("Distributions/sig", self.sig)
        return names | head_names("logits", self.classify)


def head_names(scope: str, layer: WholeMapConvolution) -> NameMap:
    return layer_names(f"{SCOPE}/{scope}", layer, kernel="weights", bias="biases")


def _draw_noise(batch_size: tf.Tensor, settings: Settings) -> Taps:
    shape = [batch_size, FEATURES]
    draws = {f"sample/{i}": tf.random.normal(shape) for i in range(settings.draws)}
    return {"dropout": tf.cast(tf.random.uniform(shape) < KEEP_PROBABILITY, tf.float32), **draws}
