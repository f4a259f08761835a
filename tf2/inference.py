"""Keeping a network quick on a single example."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def never_alone(network: Callable[[tf.Tensor], Any], images: tf.Tensor) -> Any:
    """`network(images)`, with a batch of one run as two copies. Its results are per example.

    With oneDNN, a convolution over one example takes a reference kernel that is about a hundred
    times slower. A copy changes neither the example's result nor the batch's statistics.
    """
    count = tf.shape(images)[0]
    doubled = tf.gather(images, tf.range(tf.maximum(count, 2)) % count)
    return tf.nest.map_structure(lambda result: result[:count], network(doubled))
