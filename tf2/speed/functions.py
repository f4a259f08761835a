"""Small functions that compute the usual result more quickly on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras


def joined(
    layer: Callable[[tf.Tensor], tf.Tensor], batches: Sequence[tf.Tensor], lanes: int | None
) -> list[tf.Tensor]:
    """Computes `[layer(batch) for batch in batches]` at once, for a per-example layer.

    The batches are dealt out to `lanes` calls, or with None each gets its own. A call reads its
    kernel and writes that kernel's gradient once, which is most of the cost of a small batch.
    """
    if lanes is None or lanes >= len(batches):
        return [layer(batch) for batch in batches]
    results = list(batches)
    for lane in range(lanes):
        members = results[lane::lanes]
        results[lane::lanes] = tf.split(layer(tf.concat(members, axis=0)), len(members))
    return results


def affine(rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """Computes `rows @ kernel + bias` so that oneDNN does not fuse it and copy the kernel."""
    return tf.transpose(tf.matmul(kernel, rows, transpose_a=True, transpose_b=True)) + bias


class Dense(tf_keras.layers.Dense):
    """For inputs `[batch, width]`. It has a bias and no activation."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return affine(inputs, self.kernel, self.bias)


def leaky_relu(x: tf.Tensor, alpha: float, training: bool) -> tf.Tensor:
    """Applies a leaky ReLU whose gradient reads the output.

    TensorFlow's gradient keeps the input. The output has the same signs, and is kept anyway.
    """

    @tf.custom_gradient
    def from_output(x: tf.Tensor) -> tuple[tf.Tensor, Any]:
        y = tf.nn.leaky_relu(x, alpha)
        return y, lambda dy: tf.raw_ops.LeakyReluGrad(gradients=dy, features=y, alpha=alpha)

    return from_output(x) if training else tf.nn.leaky_relu(x, alpha)
