"""The inputs, losses, accuracies and averaged gradients of the towers."""

from __future__ import annotations

from collections.abc import Sequence

from legacy_tf1.compat import tf
from legacy_tf1.motivation.model import INPUT_SIZE
from legacy_tf1.motivation.variables import DECAY_COLLECTION


def placeholder_inputs(
    batch_size: int | None, input_size: int = INPUT_SIZE
) -> tuple[tf.Tensor, ...]:
    """Actions, scenes, motivations, their labels in that order, and the keep probability."""
    subjects = ("action", "scene", "motivation")
    vectors = [tf.placeholder(tf.float32, [batch_size, input_size], f"{s}s") for s in subjects]
    labels = [tf.placeholder(tf.int64, [batch_size], f"{s}_labels") for s in subjects]
    return *vectors, *labels, tf.placeholder(tf.float32, [], "keep")


def average_gradients(
    tower_grads: Sequence[Sequence[tuple[tf.Tensor, tf.Variable]]],
) -> list[tuple[tf.Tensor, tf.Variable]]:
    """One list of `(gradient, variable)` from each tower's."""
    average_grads = []
    for grad_and_vars in zip(*tower_grads, strict=True):
        grads = tf.concat([tf.expand_dims(grad, 0) for grad, _ in grad_and_vars], 0)
        average_grads.append((tf.reduce_mean(grads, 0), grad_and_vars[0][1]))
    return average_grads


def tower_loss(name_scope: str, logit: tf.Tensor, labels: tf.Tensor, classic: int) -> tf.Tensor:
    """The mean cross-entropy over `classic` classes. Weight decay is logged and never added."""
    cross_entropy = tf.reduce_mean(
        tf.nn.softmax_cross_entropy_with_logits_v2(tf.one_hot(labels, classic), logit)
    )
    weight_decay_loss = tf.reduce_mean(tf.get_collection(DECAY_COLLECTION) or [0.0])
    tf.summary.scalar(f"{name_scope}_cross_entropy", cross_entropy)
    tf.summary.scalar(f"{name_scope}_weight_decay_loss", weight_decay_loss)
    tf.summary.scalar(f"{name_scope}_total_loss", cross_entropy)
    return cross_entropy


def tower_acc(logit: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    is_right = tf.equal(tf.argmax(logit, 1), tf.cast(labels, tf.int64))
    return tf.reduce_mean(tf.cast(is_right, tf.float32))


def topk_acc(logit: tf.Tensor, labels: tf.Tensor, k: int) -> tf.Tensor:
    """The share of the batch whose class is in the top `k`. Ties count as hits."""
    return tf.reduce_mean(tf.cast(tf.nn.in_top_k(logit, labels, k), tf.float32))
