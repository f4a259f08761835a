"""Plain TensorFlow access to checkpoints, independent of the code under test."""

import numpy as np
import tensorflow as tf


def save_tensors(prefix, tensors):
    prefix.parent.mkdir(parents=True, exist_ok=True)
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=[tf.constant(value) for value in tensors.values()],
    )
    return prefix


def load_tensors(path):
    reader = tf.train.load_checkpoint(str(path))
    return {key: np.asarray(reader.get_tensor(key)) for key in reader.get_variable_to_shape_map()}


def assert_same_bits(first, second):
    """Two mappings of names to arrays, such as `load_tensors` and `open_checkpoint` give."""
    assert sorted(first) == sorted(second)
    for name in first:
        a, b = first[name], second[name]
        assert (a.dtype, a.shape) == (b.dtype, b.shape), name
        assert a.tobytes() == b.tobytes(), name
