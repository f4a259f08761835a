"""The classifier with an additive angular margin, over all classes or over a sample of them."""

import math

import tensorflow as tf
import tf_keras

from lockstep_common.arcface.program import HEAD
from lockstep_common.arcface.settings import EMBEDDING_SIZE
from tf2.checkpoints.name_map import NameMap
from tf2.speed.functions import product

# Far below the 6e-8 that a positive 1 − cos² is at least in float32, so it changes no such value.
_SMALLEST_SQUARED_SINE = 1e-20


class MarginHead(tf_keras.layers.Layer):
    """Maps embeddings `[batch, 512]` and their labels to logits `[batch, classes]`."""

    class_axis = 1
    """The kernel's axis along which the classes lie. TF1's was 1."""

    def __init__(self, num_classes: int, scale: float = 64.0, margin: float = 0.5) -> None:
        # In 16 bits, a cosine times 64 would be off by up to a quarter.
        super().__init__(name="margin_head", dtype="float32")
        self.scale, self.margin = scale, margin
        shape = [EMBEDDING_SIZE]
        shape.insert(self.class_axis, num_classes)
        self.kernel = self.add_weight("kernel", shape, initializer="glorot_normal")

    def call(self, embeddings: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return self._logits(embeddings, labels, self.kernel)

    def score(
        self, embeddings: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the logits to train on, and where each label lies among them."""
        return self(embeddings, labels), labels

    def name_map(self) -> NameMap:
        return {HEAD: self.kernel}

    def _logits(self, embeddings: tf.Tensor, labels: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        # Dividing the product by the classes' lengths spares a normalised copy of the kernel.
        directions = tf.math.l2_normalize(embeddings, axis=1)
        if self.class_axis == 0:
            products = tf.matmul(directions, kernel, transpose_b=True)
        else:
            products = product(directions, kernel)
        cosines = products / tf.math.reduce_euclidean_norm(kernel, 1 - self.class_axis)
        labels = tf.cast(labels, tf.int32)
        true_class = tf.stack([tf.range(tf.shape(labels)[0]), labels], axis=1)
        penalised = self._with_margin(tf.gather_nd(cosines, true_class))
        return self.scale * tf.tensor_scatter_nd_update(cosines, true_class, penalised)

    def _with_margin(self, cosine: tf.Tensor) -> tf.Tensor:
        """Computes cos(θ + m), or a straight line where θ + m would pass π and the cosine rise
        again.
        """
        margin = self.margin
        sine = tf.sqrt(tf.maximum(1.0 - tf.square(cosine), _SMALLEST_SQUARED_SINE))
        return tf.where(
            cosine > math.cos(math.pi - margin),
            cosine * math.cos(margin) - sine * math.sin(margin),
            cosine - margin * math.sin(margin),
        )


class SampledMarginHead(MarginHead):
    """Trains on the batch's classes and a random share of all, as Partial FC does.

    It keeps a class in a row, so that a step touches only the memory of the classes it drew.
    """

    class_axis = 0

    def __init__(self, num_classes: int, sample_rate: float) -> None:
        super().__init__(num_classes)
        self.sample_size = math.ceil(num_classes * sample_rate)

    def score(
        self, embeddings: tf.Tensor, labels: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        # All replicas take the same classes, so their number does not change the loss.
        everyones = tf.distribute.get_replica_context().all_gather(labels, axis=0)
        wanted = tf.concat([labels, everyones, self._draw(seed)], axis=0)
        classes, places = tf.unique(wanted, tf.int64)
        targets = places[: tf.size(labels)]
        return self._logits(embeddings, targets, tf.gather(self.kernel, classes)), targets

    def _draw(self, seed: tf.Tensor) -> tf.Tensor:
        """Draws a class from each of `sample_size` ranges, without a pass over all classes."""
        size, total = self.sample_size, self.kernel.shape[0]
        bounds = tf.range(size + 1, dtype=tf.int64) * total // size
        draws = tf.random.stateless_uniform([size + 1], seed, 0, 2**62, tf.int64)
        # Stretches differ by one in length, so a rotation evens out the classes' chances.
        return (bounds[:-1] + draws[1:] % (bounds[1:] - bounds[:-1]) + draws[0]) % total


def new_head(num_classes: int, sample_rate: float) -> MarginHead:
    if sample_rate == 1:
        return MarginHead(num_classes)
    return SampledMarginHead(num_classes, sample_rate)
