"""The helpers of the original's `utils.py`, under their names."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from legacy_tf1 import checkpoints
from legacy_tf1.compat import tf
from legacy_tf1.reid.model import EndPoints, NetworkFn
from lockstep_common import console
from lockstep_common.reid.batches import draw_augmentation
from lockstep_common.reid.scopes import in_scopes
from lockstep_common.reid.set_up import (  # noqa: F401  The original's `utils` had these too.
    Tee,
    _config_pretrain_model,
    as_settings,
    config_and_print_log,
    config_eval_ckpt_path,
    get_pair_type,
    print_log,
    sampled_logits,
    warm_start_for,
)
from lockstep_common.reid.settings import FEATURES

_MEAN_RGB = (123.68, 116.78, 103.94)


def get_img_func(is_training: bool = True, FLAGS: Any = None) -> Callable[[Any], tf.Tensor]:
    """Returns a function that preprocesses a batch `[N, H, W, 3]` of values from 0 to 255."""
    settings = as_settings(FLAGS)

    def img_func(pixels: Any) -> tf.Tensor:
        pixels = tf.cast(pixels, tf.float32)
        if not is_training:
            return tf.image.resize_bilinear(pixels, settings.image_size) - _MEAN_RGB
        mirror, erasure = tf.py_func(
            draw_augmentation, [tf.shape(pixels), settings.rand_erase], [tf.bool, tf.float32]
        )
        return augmented(pixels, mirror, erasure)

    return img_func


def augmented(pixels: tf.Tensor, mirror: tf.Tensor, erasure: tf.Tensor | None) -> tf.Tensor:
    """Mirrors, erases and centres training images, without a resize."""
    images = tf.where(mirror, tf.reverse(pixels, [2]), pixels)
    if erasure is not None:
        images = tf.where_v2(erasure >= 0, erasure, images)
    return tf.ensure_shape(images, pixels.shape) - _MEAN_RGB


def _configure_learning_rate(num_samples_per_epoch: int, global_step: Any, FLAGS: Any) -> tf.Tensor:
    settings = as_settings(FLAGS)
    return tf.train.exponential_decay(
        settings.learning_rate,
        global_step,
        settings.decay_steps(num_samples_per_epoch),
        settings.learning_rate_decay_factor,
        staircase=True,
        name="exponential_decay_learning_rate",
    )


def _configure_optimizer(learning_rate: Any, FLAGS: Any = None) -> tf.train.Optimizer:
    settings = as_settings(FLAGS)
    return tf.train.AdamOptimizer(
        learning_rate, settings.adam_beta1, settings.adam_beta2, settings.opt_epsilon
    )


def _get_variables_to_train(FLAGS: Any = None) -> list[tf.Variable]:
    variables = checkpoints.by_name(tf.trainable_variables())
    return [variables[name] for name in in_scopes(variables, as_settings(FLAGS).trainable_scopes)]


def _get_init_fn(FLAGS: Any = None) -> Callable[[tf.Session], None] | None:
    """Returns a function that warm-starts the default graph's variables in a session, or None."""
    warm = warm_start_for(FLAGS, checkpoints.open_checkpoint)
    if warm is None:
        return None
    console.say(f"Fine-tuning from {warm.checkpoint.prefix}")
    variables = [variable for variable in tf.global_variables() if warm.loads(variable.op.name)]
    return lambda session: checkpoints.restore(session, warm.checkpoint, variables)


_GAUSSIAN_ENTROPY = (1 + math.log(2 * math.pi)) / 2


def loss_entropy(
    mu: tf.Tensor,
    sig: tf.Tensor,
    weights: float = 0.001,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = "losses",
    reduction: str = "weighted_sum_by_nonzero_weights",
) -> tf.Tensor:
    """Adds a penalty to `loss_collection` for less entropy than 2048 deviations of 5 have.

    The deviation is `softplus(sig)`. As in the original, `mu` and `label_smoothing` have no effect.
    """
    entropy = tf.reduce_sum(_GAUSSIAN_ENTROPY + tf.log(tf.nn.softplus(sig)), axis=-1)
    shortfall = tf.reduce_mean(tf.nn.relu(math.log(5) + _GAUSSIAN_ENTROPY - entropy / FEATURES))
    return tf.losses.compute_weighted_loss(
        shortfall, weights, scope or "entropy_loss", loss_collection, reduction
    )


def build_graph(tf_batch_queue: Any, network_fn: NetworkFn, FLAGS: Any = None) -> EndPoints:
    """Runs the network on a batch, adds each loss term to `LOSSES`, and returns the end points.

    Args:
      tf_batch_queue: A queue or a sequence that starts with the images and the one-hot labels.
      network_fn: Returns `(logits, end_points)`, or `(logits, sampled logits, end_points)`.
      FLAGS: The settings. Default: the script's `tf.app.flags.FLAGS`.
    """
    settings = as_settings(FLAGS)
    is_queue = hasattr(tf_batch_queue, "dequeue")
    images, labels = (tf_batch_queue.dequeue() if is_queue else tf_batch_queue)[:2]
    returned: Sequence[Any] = network_fn(images)
    logits, *sampled, end_points = returned

    def add_cross_entropy(name: str, scores: tf.Tensor, weight: float) -> None:
        end_points[name] = tf.losses.softmax_cross_entropy(
            labels, scores, weight, settings.label_smoothing, scope=name
        )

    if settings.use_clf:
        if "AuxLogits" in end_points:
            add_cross_entropy("aux_clf_loss", end_points["AuxLogits"], 0.4)
        add_cross_entropy("clf_loss", logits, settings.boot_weight)
        for i, scores in enumerate(sampled_logits(sampled, end_points, settings)):
            add_cross_entropy(f"sample_clf_loss_{i}", scores, settings.sampled_ce_loss_weight)
    if settings.entropy_loss:
        mu, sig = end_points["PreLogits_mean"], end_points["PreLogits_sig"]
        end_points["entropy_loss"] = loss_entropy(mu, sig)
    return end_points
