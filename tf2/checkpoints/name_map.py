"""The map from TF1 checkpoint names to the variables of a TF2 program."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from lockstep_common.checkpoints.roles import Role, role_of
from lockstep_common.tensors import Array, TensorInfo
from tf2.faithful import BatchNorm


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
    """Returns the variable behind an entry, in whatever layout."""
    return entry.variable if isinstance(entry, Transposed) else entry


def saveable(entry: Any) -> tf.Variable:
    return tf.Variable(tf.convert_to_tensor(entry)) if isinstance(entry, Transposed) else entry


NameMap = dict[str, tf.Variable]


def layer_names(
    scope: str, layer: tf_keras.layers.Layer, kernel: str = "kernel", bias: str = "bias"
) -> NameMap:
    """Returns a built layer's variables under a TF1 scope. slim called them `weights` and
    `biases`.
    """
    if isinstance(layer, BatchNorm):
        parts = {n: getattr(layer, n) for n in ("gamma", "beta", "moving_mean", "moving_variance")}
    else:
        parts = {kernel: layer.kernel, bias: layer.bias}
    return {f"{scope}/{name}": variable for name, variable in parts.items() if variable is not None}


def weights_of(names: Mapping[str, tf.Variable]) -> NameMap:
    """Returns the variables that an optimizer can train: no statistics, slots or counters."""
    return {name: variable for name, variable in names.items() if role_of(name) is Role.WEIGHT}


def layout_of(names: Mapping[str, tf.Variable]) -> dict[str, TensorInfo]:
    return {name: TensorInfo(tuple(v.shape), v.dtype.name) for name, v in names.items()}
