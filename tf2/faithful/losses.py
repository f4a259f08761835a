"""Reductions as `tf.losses` made them."""

import tensorflow as tf


def safe_mean(values: tf.Tensor) -> tf.Tensor:
    """Returns the mean of all elements, and 0 where there are none, as after a mask."""
    return tf.math.divide_no_nan(tf.reduce_sum(values), tf.cast(tf.size(values), values.dtype))
