"""The terms of a head's loss."""

from collections.abc import Iterable

import tensorflow as tf

from lockstep_common.motivation.settings import WEIGHT_DECAY, Settings
from tf2.motivation.model import HeadOutput


def softmax_input(output: HeadOutput, settings: Settings) -> tf.Tensor:
    """The original took the softmax of the sigmoid outputs."""
    return output.logits if settings.fixes("logits") else output.scores


def cross_entropies(values: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, values)


def penalty(variables: Iterable[tf.Variable]) -> tf.Tensor:
    """On matrices only."""
    return WEIGHT_DECAY * tf.add_n([tf.nn.l2_loss(v) for v in variables if v.shape.rank == 2])
