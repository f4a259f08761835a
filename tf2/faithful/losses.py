"""Losses and their reduction, as `tf.losses` made them."""

import tensorflow as tf


def safe_mean(values: tf.Tensor) -> tf.Tensor:
    """Returns the mean of all elements, and 0 where there are none, as after a mask."""
    return tf.math.divide_no_nan(tf.reduce_sum(values), tf.cast(tf.size(values), values.dtype))


def huber(labels: tf.Tensor, predictions: tf.Tensor, delta: float = 1.0) -> tf.Tensor:
    """Returns half the square of each error up to `delta`, and a straight line beyond that."""
    error = tf.abs(predictions - labels)
    near = tf.minimum(error, delta)
    return 0.5 * (near * near) + delta * (error - near)


def log_loss(labels: tf.Tensor, predictions: tf.Tensor, epsilon: float = 1e-7) -> tf.Tensor:
    """Returns each probability's cross-entropy. Unlike Keras's, it clips nothing."""
    of_ones = labels * tf.math.log(predictions + epsilon)
    return -of_ones - (1 - labels) * tf.math.log(1 - predictions + epsilon)


def hinge(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Takes labels of 0 and 1."""
    return tf.nn.relu(1 - (2 * labels - 1) * logits)
