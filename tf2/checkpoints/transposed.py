"""A name map's entry for a matrix that TF2 keeps the other way round."""

from typing import Any

import numpy as np
import tensorflow as tf

from lockstep_common.tensors import Array


class Transposed:
    """Reads and writes like the variable that TF1 had, so checkpoints keep TF1's layout."""

    def __init__(self, variable: tf.Variable) -> None:
        self.variable = variable
        self.shape, self.dtype = variable.shape[::-1], variable.dtype

    def assign(self, value: Array) -> None:
        self.variable.assign(np.transpose(value))

    def numpy(self) -> Array:
        return self.variable.numpy().T

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> tf.Tensor:
        return tf.transpose(self.variable)


def held(entry: Any) -> tf.Variable:
    """The variable behind an entry, in whatever layout."""
    return entry.variable if isinstance(entry, Transposed) else entry


def saveable(entry: Any) -> tf.Variable:
    return tf.Variable(tf.convert_to_tensor(entry)) if isinstance(entry, Transposed) else entry
