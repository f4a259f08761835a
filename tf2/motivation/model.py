"""The three conditioned classifiers and their TF1 names."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf
import tf_keras

from lockstep_common.motivation.settings import HEADS, INPUTS, KEEP_PROBABILITY, Settings
from tf2.checkpoints.name_map import NameMap, layer_names
from tf2.speed.functions import Dense

Tensors = Mapping[str, tf.Tensor]

_SCOPE = "var_name"
# The TF1 name of the matrix that mixes a head's own output, and of the one for each condition.
_MIXERS = {"ac": "Ua", "mc": "Um"}
_CONDITIONS = {"ac": {"sc": "alpha_learn"}, "mc": {"ac": "beta_learn", "sc": "gama_learn"}}


class HeadOutput(NamedTuple):
    logits: tf.Tensor
    """The values before the sigmoid."""
    scores: tf.Tensor
    layers: dict[str, tf.Tensor]
    """By the TF1 name of each layer's matrix."""


class _Head(tf_keras.layers.Layer):
    def __init__(self, head: str, settings: Settings) -> None:
        super().__init__(name=head, dtype="float32")  # Only the dense layers may use 16 bits.
        classes = settings.classes
        self.dense = {
            # The original drew its biases like its matrices.
            suffix: Dense(units, bias_initializer="glorot_uniform")
            for suffix, units in {
                "1": settings.fc1_size,
                "2": settings.fc2_size,
                "out": classes[head],
            }.items()
        }
        sources = {head: _MIXERS[head], **_CONDITIONS[head]} if head in _MIXERS else {}
        # As in TF1 each is [own classes, the source's classes], to multiply a column vector.
        self.matrices = {
            name: self.add_weight(name, (classes[head], classes[source]), None, "glorot_uniform")
            for source, name in sources.items()
        }

    def call(
        self, x: tf.Tensor, conditions: Tensors, masks: Tensors, training: bool = False
    ) -> dict[str, tf.Tensor]:
        """Returns each layer's output, the logits last."""
        head, layers = self.name, {}
        for suffix in ("1", "2"):
            x = tf.nn.relu(tf.cast(self.dense[suffix](x), tf.float32))
            if training and masks:
                x = x / KEEP_PROBABILITY * masks[f"dropout/{head}_fc{suffix}"]
            elif training:
                x = tf.nn.dropout(x, rate=1 - KEEP_PROBABILITY)
            layers[f"{_SCOPE}/{head}_w{suffix}"] = x
        x = layers[f"{_SCOPE}/{head}_wout"] = tf.cast(self.dense["out"](x), tf.float32)
        if head in _MIXERS:
            x = tf.matmul(tf.nn.relu(x), self.matrices[_MIXERS[head]], transpose_b=True)
            for source, name in _CONDITIONS[head].items():
                x += tf.matmul(conditions[source], self.matrices[name], transpose_b=True)
            layers[f"{_SCOPE}/{_MIXERS[head]}"] = x
        return layers

    def name_map(self) -> NameMap:
        names: NameMap = {}
        for suffix in ("1", "2", "out"):
            kernel, bias = f"{self.name}_w{suffix}", f"{self.name}_b{suffix}"
            names |= layer_names(_SCOPE, self.dense[suffix], kernel, bias)
        return names | {f"{_SCOPE}/{name}": matrix for name, matrix in self.matrices.items()}


class MotivationModel(tf_keras.Model):
    """Maps `scenes`, `actions` and `motivations`, each `[batch, width]`, to scores by head.

    Later heads are conditioned on `sc_labels` and `ac_labels` where the batch has them, and
    otherwise on the earlier heads' scores. `dropout/…` masks replace dropout's own draws. With
    `softmax`, the scores are those of a model that was trained with `--fix=logits`.
    """

    def __init__(self, settings: Settings | None = None, softmax: bool = False) -> None:
        super().__init__(name="motivation", dtype="float32")
        settings = settings or Settings()
        self.heads = {head: _Head(head, settings) for head in HEADS}
        self.softmax = softmax
        self({name: tf.zeros([1, settings.input_size]) for name in INPUTS.values()})

    def call(self, batch: Tensors, training: bool = False) -> dict[str, tf.Tensor]:
        return {head: output.scores for head, output in self.run(batch, training).items()}

    def run(self, batch: Tensors, training: bool = False) -> dict[str, HeadOutput]:
        masks = {name: mask for name, mask in batch.items() if name.startswith("dropout/")}
        outputs: dict[str, HeadOutput] = {}
        conditions: dict[str, tf.Tensor] = {}
        for head, vectors in INPUTS.items():
            layers = self.heads[head](batch[vectors], conditions, masks, training=training)
            logits = [*layers.values()][-1]
            scores = tf.nn.softmax(logits) if self.softmax else tf.sigmoid(logits)
            outputs[head] = HeadOutput(logits, scores, layers)
            labels = batch.get(f"{head}_labels")
            conditions[head] = scores if labels is None else tf.one_hot(labels, scores.shape[1])
        return outputs

    def name_map(self) -> NameMap:
        return {n: v for head in HEADS for n, v in self.heads[head].name_map().items()}
