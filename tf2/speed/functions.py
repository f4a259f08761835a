"""Small functions that compute the usual result more quickly on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras

from tf2.speed.choice import is_on


def joined(
    layer: Callable[[tf.Tensor], tf.Tensor], batches: Sequence[tf.Tensor], lanes: int | None
) -> list[tf.Tensor]:
    """Computes `[layer(batch) for batch in batches]` at once, for a per-example layer.

    The batches are dealt out to `lanes` calls, or with None each gets its own. A call reads its
    kernel and writes that kernel's gradient once, which is most of the cost of a small batch.
    """
    if lanes is None or lanes >= len(batches) or not is_on("joined_batches"):
        return [layer(batch) for batch in batches]
    results = list(batches)
    for lane in range(lanes):
        members = results[lane::lanes]
        results[lane::lanes] = tf.split(layer(tf.concat(members, axis=0)), len(members))
    return results


def affine(rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """Computes `rows @ kernel + bias` for a few rows and a large kernel."""
    if not is_on("thin_products"):
        return tf.matmul(rows, kernel) + bias
    # Without the axis between them, oneDNN would fuse the two and copy the kernel each time.
    return tf.squeeze(tf.expand_dims(product(rows, kernel), 0) + bias, 0)


def product(rows: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Computes `rows @ kernel` for a few rows and a large kernel."""
    multiply = _thin_product if is_on("thin_products") else tf.matmul
    return multiply(rows, tf.convert_to_tensor(kernel))


@tf.custom_gradient
def _thin_product(rows: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # As a batch of one, oneDNN reads the transposed kernel where it lies.
        d_rows = tf.matmul(tf.expand_dims(dy, 0), tf.expand_dims(kernel, 0), transpose_b=True)
        return tf.squeeze(d_rows, 0), tf.matmul(rows, dy, transpose_a=True)

    return tf.matmul(rows, kernel), gradients


class Dense(tf_keras.layers.Dense):
    """For inputs `[batch, width]`. It has a bias and no activation."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return affine(inputs, self.kernel, self.bias)


def leaky_relu(x: tf.Tensor, alpha: float, training: bool) -> tf.Tensor:
    """Applies a leaky ReLU whose gradient reads the output, which saves memory and not time.

    TensorFlow's gradient keeps the input. The output has the same signs, and is kept anyway.
    """

    @tf.custom_gradient
    def from_output(x: tf.Tensor) -> tuple[tf.Tensor, Any]:
        y = tf.nn.leaky_relu(x, alpha)
        return y, lambda dy: tf.raw_ops.LeakyReluGrad(gradients=dy, features=y, alpha=alpha)

    return from_output(x) if training else tf.nn.leaky_relu(x, alpha)
