"""The three classifiers. Each returns its sigmoid scores, `[batch, classes]`.

A `scene` or `action` is a batch of class numbers, one-hot rows or score vectors. `masks` replaces
dropout's own draws after `fc1` and `fc2`, and `layers` collects each layer's output by the name of
its matrix, the values before the sigmoid last.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from legacy_tf1.compat import tf
from lockstep_common.motivation.settings import Settings

INPUT_SIZE = Settings.input_size
SCNUM_CLASSES = Settings.sc_classes
ACNUM_CLASSES = Settings.ac_classes
MCNUM_CLASSES = Settings.mc_classes

Tensors = Mapping[str, Any]


def sc_model(
    x: tf.Tensor,
    keep: tf.Tensor | float,
    batch_size: int | None,
    weights: Tensors,
    biases: Tensors,
    masks: Tensors | None = None,
    layers: dict[str, Any] | None = None,
) -> tf.Tensor:
    layers = {} if layers is None else layers
    return tf.sigmoid(_perceptron(x, keep, batch_size, weights, biases, masks, layers))


def ac_model(
    x: tf.Tensor,
    scene: tf.Tensor,
    keep: tf.Tensor | float,
    batch_size: int | None,
    weights: Tensors,
    biases: Tensors,
    masks: Tensors | None = None,
    layers: dict[str, Any] | None = None,
) -> tf.Tensor:
    layers = {} if layers is None else layers
    u = _perceptron(x, keep, batch_size, weights, biases, masks, layers)
    layers["W_Ua"] = _times(weights["W_Ua"], tf.nn.relu(u)) + _times(weights["W_alpha"], scene)
    return tf.sigmoid(layers["W_Ua"])


def mc_model(
    x: tf.Tensor,
    scene: tf.Tensor,
    action: tf.Tensor,
    keep: tf.Tensor | float,
    batch_size: int | None,
    weights: Tensors,
    biases: Tensors,
    masks: Tensors | None = None,
    layers: dict[str, Any] | None = None,
) -> tf.Tensor:
    layers = {} if layers is None else layers
    u = _perceptron(x, keep, batch_size, weights, biases, masks, layers)
    layers["W_Um"] = (
        _times(weights["W_Um"], tf.nn.relu(u))
        + _times(weights["W_beta"], action)
        + _times(weights["W_gama"], scene)
    )
    return tf.sigmoid(layers["W_Um"])


def _perceptron(
    x: tf.Tensor,
    keep: tf.Tensor | float,
    batch_size: int | None,
    weights: Tensors,
    biases: Tensors,
    masks: Tensors | None,
    layers: dict[str, Any],
) -> tf.Tensor:
    x = tf.reshape(x, [batch_size or -1, weights["w1"].shape[0]])
    for number in (1, 2):
        x = tf.nn.relu(tf.matmul(x, weights[f"w{number}"]) + biases[f"b{number}"])
        x = tf.nn.dropout(x, rate=1 - keep) if masks is None else x / keep * masks[f"fc{number}"]
        layers[f"w{number}"] = x
    layers["out"] = tf.matmul(x, weights["out"]) + biases["out"]
    return layers["out"]


def _times(matrix: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """The matrix times each row taken as a column vector."""
    rows = tf.convert_to_tensor(rows)
    if rows.dtype.is_integer and rows.shape.rank == 1:
        rows = tf.one_hot(rows, matrix.shape[1])
    return tf.transpose(tf.matmul(matrix, tf.transpose(tf.cast(rows, tf.float32))))
