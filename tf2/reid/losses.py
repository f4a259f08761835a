"""The terms of the loss."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from lockstep_common.reid.script_flags import as_settings
from tf2.reid.resnet import Taps
from tf2.training.distribution import batch_mean


def loss_entropy(mu: tf.Tensor, sig: tf.Tensor, weights: float = 0.001) -> tf.Tensor:
    """Penalises a Gaussian with less entropy than one whose deviations are all 5.

    The deviation is `softplus(sig)`. Neither `mu` nor the entropies' common constant matters.
    """
    mean_log_deviation = tf.reduce_mean(tf.math.log(tf.nn.softplus(sig)), axis=-1)
    return weights * batch_mean(tf.nn.relu(math.log(5) - mean_log_deviation))


def build_graph(
    batch: tuple[tf.Tensor, tf.Tensor], network_fn: Callable[[tf.Tensor], Taps], FLAGS: Any = None
) -> Taps:
    """Takes images and one-hot labels. Returns the end points, with the weighted loss terms."""
    images, labels = batch
    end_points = network_fn(images)
    return end_points | loss_terms(end_points, labels, FLAGS)


def loss_terms(end_points: Taps, one_hot: tf.Tensor, FLAGS: Any = None) -> Taps:
    """Each weighted term but the weight penalty."""
    settings = as_settings(FLAGS)
    smoothing = settings.label_smoothing
    targets = one_hot * (1 - smoothing) + smoothing / one_hot.shape[-1]

    def cross_entropy(name: str) -> tf.Tensor:
        return batch_mean(tf.nn.softmax_cross_entropy_with_logits(targets, end_points[name]))

    terms = {}
    if settings.use_clf:
        terms["clf_loss"] = settings.boot_weight * cross_entropy("logits")
        if "AuxLogits" in end_points:
            terms["aux_clf_loss"] = 0.4 * cross_entropy("AuxLogits")
        for i in range(settings.draws):
            sampled = cross_entropy(f"sample_logits_{i}")
            terms[f"sample_clf_loss_{i}"] = settings.sampled_ce_loss_weight * sampled
    if settings.entropy_loss:
        mu, sig = end_points["PreLogits_mean"], end_points["PreLogits_sig"]
        terms["entropy_loss"] = loss_entropy(mu, sig)
    return terms


def weight_penalty(variables: Mapping[str, tf.Variable], weight_decay: float) -> tf.Tensor:
    """Over every kernel, frozen or not."""
    kernels = [variable for name, variable in variables.items() if name.endswith("/weights")]
    return weight_decay * tf.add_n([tf.nn.l2_loss(kernel) for kernel in kernels])
