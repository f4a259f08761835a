"""The terms of the loss, added to the graph's collection."""

from __future__ import annotations

import math
from typing import Any

from legacy_tf1.compat import tf
from legacy_tf1.reid.model import EndPoints, NetworkFn
from lockstep_common.reid.script_flags import as_settings

_GAUSSIAN_ENTROPY = (1 + math.log(2 * math.pi)) / 2


def loss_entropy(mu: tf.Tensor, sig: tf.Tensor, weights: float = 0.001) -> tf.Tensor:
    """Penalises a Gaussian with less entropy than one whose deviations are all 5.

    The deviation is `softplus(sig)`. The entropy does not depend on `mu`.
    """
    sig = tf.convert_to_tensor(sig)
    entropy = tf.reduce_sum(_GAUSSIAN_ENTROPY + tf.log(tf.nn.softplus(sig)), axis=-1)
    shortfall = math.log(5) + _GAUSSIAN_ENTROPY - entropy / sig.shape[-1]
    return tf.multiply(weights, tf.reduce_mean(tf.nn.relu(shortfall)), name="entropy_loss")


def build_graph(tf_batch_queue: Any, network_fn: NetworkFn, FLAGS: Any = None) -> EndPoints:
    """Takes images and one-hot labels, as a pair or a queue, and returns the end points.

    Each weighted term joins `tf.GraphKeys.LOSSES`, and the end points under a name with `_loss`.
    """
    settings = as_settings(FLAGS)
    is_queue = hasattr(tf_batch_queue, "dequeue")
    images, labels = tf_batch_queue.dequeue() if is_queue else tf_batch_queue
    logits, end_points = network_fn(images)

    def add_cross_entropy(name: str, scores: tf.Tensor, weight: float) -> None:
        end_points[name] = tf.losses.softmax_cross_entropy(
            labels, scores, weight, settings.label_smoothing, scope=name
        )

    if settings.use_clf:
        add_cross_entropy("clf_loss", logits, settings.boot_weight)
        if "AuxLogits" in end_points:
            add_cross_entropy("aux_clf_loss", end_points["AuxLogits"], 0.4)
        for i in range(settings.draws):
            scores = end_points[f"sample_logits_{i}"]
            add_cross_entropy(f"sample_clf_loss_{i}", scores, settings.sampled_ce_loss_weight)
    if settings.entropy_loss:
        entropy = loss_entropy(end_points["PreLogits_mean"], end_points["PreLogits_sig"])
        tf.losses.add_loss(entropy)
        end_points["entropy_loss"] = entropy
    return end_points
