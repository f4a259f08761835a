"""The classifier with an additive angular margin."""

import math

import tensorflow as tf
import tf_keras

from lockstep_common.arcface.program import HEAD
from lockstep_common.arcface.settings import EMBEDDING_SIZE
from tf2.checkpoints.name_map import NameMap

# Far below the 6e-8 that a positive 1 − cos² is at least in float32, so it changes no such value.
_SMALLEST_SQUARED_SINE = 1e-20


class MarginHead(tf_keras.layers.Layer):
    """Maps embeddings `[batch, 512]` and their labels to logits `[batch, classes]`."""

    def __init__(self, num_classes: int, scale: float = 64.0, margin: float = 0.5) -> None:
        super().__init__(name="margin_head")
        self.scale, self.margin = scale, margin
        self.kernel = self.add_weight(
            "kernel", [EMBEDDING_SIZE, num_classes], initializer="glorot_normal"
        )

    def call(self, embeddings: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        # Dividing the product by the columns' lengths spares a normalised copy of the kernel.
        products = tf.matmul(tf.math.l2_normalize(embeddings, axis=1), self.kernel)
        cosines = products * tf.math.rsqrt(tf.reduce_sum(tf.square(self.kernel), axis=0))
        labels = tf.cast(labels, tf.int32)
        true_class = tf.stack([tf.range(tf.shape(labels)[0]), labels], axis=1)
        penalised = self._with_margin(tf.gather_nd(cosines, true_class))
        return self.scale * tf.tensor_scatter_nd_update(cosines, true_class, penalised)

    def name_map(self) -> NameMap:
        return {HEAD: self.kernel}

    def _with_margin(self, cosine: tf.Tensor) -> tf.Tensor:
        """cos(θ + m), or a straight line where θ + m would pass π and the cosine rise again."""
        margin = self.margin
        sine = tf.sqrt(tf.maximum(1.0 - tf.square(cosine), _SMALLEST_SQUARED_SINE))
        return tf.where(
            cosine > math.cos(math.pi - margin),
            cosine * math.cos(margin) - sine * math.sin(margin),
            cosine - margin * math.sin(margin),
        )
