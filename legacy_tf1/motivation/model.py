"""The three classifiers. Each returns its sigmoid scores, `[batch, classes]`.

A `scene` or `action` is a batch of class numbers, one-hot rows or score vectors. `masks` replaces
dropout's own draws after `fc1` and `fc2`, and `layers` collects each layer's output by the name of
its matrix, the values before the sigmoid last.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from legacy_tf1.compat import tf
from lockstep_common.motivation.settings import INPUTS, Settings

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
    """Multiplies the matrix by each row, taken as a column vector."""
    rows = tf.convert_to_tensor(rows)
    if rows.dtype.is_integer and rows.shape.rank == 1:
        rows = tf.one_hot(rows, matrix.shape[1])
    return tf.transpose(tf.matmul(matrix, tf.transpose(tf.cast(rows, tf.float32))))


class HeadVariables(NamedTuple):
    weights: dict[str, tf.Variable]
    biases: dict[str, tf.Variable]

    def in_order(self) -> list[tf.Variable]:
        """Lists them from the first layer to the last."""
        weights, biases = self
        pairs = (("w1", "b1"), ("w2", "b2"), ("out", "out"))
        layers = [variable for w, b in pairs for variable in (weights[w], biases[b])]
        return layers + [matrix for key, matrix in weights.items() if key.startswith("W_")]


class HeadOutput(NamedTuple):
    scores: tf.Tensor
    layers: dict[str, tf.Tensor]
    """By the TF1 name of each layer's matrix."""


def build_network(
    inputs: Mapping[str, tf.Tensor],
    variables: Mapping[str, HeadVariables],
    keep: tf.Tensor | float,
    softmax: bool = False,
) -> dict[str, HeadOutput]:
    """Chains the three models, on the labels in `inputs` or else on the earlier heads' scores."""
    models: dict[str, Callable[..., Any]] = {"sc": sc_model, "ac": ac_model, "mc": mc_model}
    outputs = {}
    conditions: list[tf.Tensor] = []
    for head, model in models.items():
        weights, biases = variables[head]
        prefix, layers = f"dropout/{head}_", dict[str, Any]()
        masks = {n.removeprefix(prefix): t for n, t in inputs.items() if n.startswith(prefix)}
        x = inputs[INPUTS[head]]
        scores = model(x, *conditions, keep, None, weights, biases, masks or None, layers)
        if softmax:
            scores = tf.nn.softmax([*layers.values()][-1])
        outputs[head] = HeadOutput(scores, {weights[k].op.name: t for k, t in layers.items()})
        conditions.append(inputs.get(f"{head}_labels", scores))
    return outputs
