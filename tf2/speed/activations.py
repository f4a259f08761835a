"""Activations that keep less for the backward pass."""

from typing import Any

import tensorflow as tf


def leaky_relu(x: tf.Tensor, alpha: float, training: bool) -> tf.Tensor:
    """TensorFlow's gradient keeps the input. The output has the same signs, and is kept anyway."""

    @tf.custom_gradient
    def from_output(x: tf.Tensor) -> tuple[tf.Tensor, Any]:
        y = tf.nn.leaky_relu(x, alpha)
        return y, lambda dy: tf.raw_ops.LeakyReluGrad(gradients=dy, features=y, alpha=alpha)

    return from_output(x) if training else tf.nn.leaky_relu(x, alpha)
