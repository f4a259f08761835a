"""Keeps large constants out of the graphs of a trainer's methods."""

from typing import Any

import tensorflow as tf

_tensors: dict[int, tuple[Any, tf.Tensor]] = {}


def large_constant(array: Any) -> tf.Tensor:
    """Returns one tensor for all methods. TensorFlow would copy a `tf.constant` many times over."""
    if id(array) not in _tensors:
        with tf.init_scope():
            _tensors[id(array)] = array, tf.constant(array)  # The array keeps its id taken.
    return _tensors[id(array)][1]
