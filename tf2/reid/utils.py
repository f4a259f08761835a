"""The helpers of the original's `utils.py`, under their names, for TF2."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
import tf_keras

from lockstep_common import console
from lockstep_common.cli.script_flags import global_flags
from lockstep_common.reid import scopes
from lockstep_common.reid.batches import draw_augmentation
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
from lockstep_common.reid.settings import FEATURES, Settings
from tf2 import faithful
from tf2.checkpoints.name_map import NameMap, weights_of
from tf2.checkpoints.reading import open_checkpoint, restore
from tf2.faithful import resize_bilinear
from tf2.reid.model import ReidNetwork
from tf2.reid.resnet import Taps
from tf2.training.distribution import batch_mean

_MEAN_RGB = (123.68, 116.78, 103.94)
_GAUSSIAN_ENTROPY = (1 + math.log(2 * math.pi)) / 2


def get_img_func(is_training: bool = True, FLAGS: Any = None) -> Callable[[Any], tf.Tensor]:
    """Replaces the original's function of this name. The result takes `[N, H, W, 3]` pixels."""
    settings = as_settings(FLAGS)

    def augment(pixels: Any) -> tf.Tensor:
        mirror, erasure = tf.numpy_function(
            draw_augmentation, [tf.shape(pixels), settings.rand_erase], [tf.bool, tf.float32]
        )
        return for_training(tf.cast(pixels, tf.float32), mirror, erasure)

    return augment if is_training else lambda pixels: for_inference(pixels, settings.image_size)


def for_inference(pixels: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    return resize_bilinear(tf.cast(pixels, tf.float32), size) - _MEAN_RGB


def for_training(pixels: tf.Tensor, mirror: tf.Tensor, erasure: tf.Tensor | None) -> tf.Tensor:
    """Mirrors, erases and centres training images, without a resize."""
    images = tf.where(tf.reshape(mirror, [-1, 1, 1, 1]), tf.image.flip_left_right(pixels), pixels)
    if erasure is not None:
        images = tf.ensure_shape(tf.where(erasure < 0, images, erasure), pixels.shape)
    return images - _MEAN_RGB


def _configure_learning_rate(num_samples_per_epoch: int, global_step: Any, FLAGS: Any) -> tf.Tensor:
    """Replaces the original's function of this name, with a Keras schedule."""
    settings = as_settings(FLAGS)
    schedule = tf_keras.optimizers.schedules.ExponentialDecay(
        settings.learning_rate,
        settings.decay_steps(num_samples_per_epoch),
        settings.learning_rate_decay_factor,
        staircase=True,
    )
    return schedule(global_step)


def _configure_optimizer(learning_rate: Any, FLAGS: Any = None) -> faithful.Adam:
    """Replaces the original's function of this name, with TF1's Adam."""
    settings = as_settings(FLAGS)
    return faithful.Adam(
        learning_rate, settings.adam_beta1, settings.adam_beta2, settings.opt_epsilon
    )


def _get_variables_to_train(model: ReidNetwork, FLAGS: Any = None) -> NameMap:
    """Replaces the original's function of this name. Returns the variables by TF1 name."""
    weights = weights_of(model.name_map())
    settings = as_settings(FLAGS or global_flags(Settings) or model.settings)
    return {name: weights[name] for name in scopes.trained(weights, settings)}


def _get_init_fn(FLAGS: Any = None) -> Callable[[ReidNetwork], None] | None:
    """Replaces the original's function of this name. The result takes a model, not a session."""
    warm = warm_start_for(FLAGS, open_checkpoint)
    if warm is None:
        return None
    console.say(f"Fine-tuning from {warm.checkpoint.prefix}")
    return lambda model: restore(
        warm.checkpoint, {name: v for name, v in model.name_map().items() if warm.loads(name)}
    )


def loss_entropy(
    mu: tf.Tensor,
    sig: tf.Tensor,
    weights: float = 0.001,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: list[tf.Tensor] | None = None,
    reduction: str = "weighted_sum_by_nonzero_weights",
) -> tf.Tensor:
    """Replaces the original's `loss_entropy`. TF2 has no collections, so pass a list to fill.

    Only `sig` and `weights` change the value: every reduction of one number gives that number.
    """
    log_deviations = tf.math.log(tf.nn.softplus(sig)) + _GAUSSIAN_ENTROPY
    entropy = tf.reduce_sum(log_deviations, axis=-1) / FEATURES
    loss = weights * batch_mean(tf.nn.relu(math.log(5) + _GAUSSIAN_ENTROPY - entropy))
    if isinstance(loss_collection, list):
        loss_collection.append(loss)
    return loss


def build_graph(batch: Sequence[Any], network_fn: Callable[..., Any], FLAGS: Any = None) -> Taps:
    """Replaces the original's `build_graph`. The loss terms are returned among the end points.

    `network_fn` returns the end points, or a tuple in either of the original's forms.
    """
    images, labels = batch[:2]
    end_points = found = network_fn(images)
    if not isinstance(found, Mapping):
        logits, *sampled, end_points = found
        end_points = {**end_points, "logits": logits}
        for i, scores in enumerate(sampled[0] if sampled else ()):
            end_points[f"sample_logits_{i}"] = scores
    return end_points | loss_terms(end_points, labels, FLAGS)


def loss_terms(end_points: Taps, one_hot: tf.Tensor, FLAGS: Any = None) -> Taps:
    """Returns each weighted term but the weight penalty."""
    settings = as_settings(FLAGS)
    smoothing = settings.label_smoothing
    targets = one_hot * (1 - smoothing) + smoothing / one_hot.shape[-1]

    def cross_entropy(logits: tf.Tensor) -> tf.Tensor:
        return batch_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits))

    terms = {}
    if settings.use_clf:
        terms["clf_loss"] = settings.boot_weight * cross_entropy(end_points["logits"])
        if "AuxLogits" in end_points:
            terms["aux_clf_loss"] = 0.4 * cross_entropy(end_points["AuxLogits"])
        for i, logits in enumerate(sampled_logits([], end_points, settings)):
            terms[f"sample_clf_loss_{i}"] = settings.sampled_ce_loss_weight * cross_entropy(logits)
    if settings.entropy_loss:
        mu, sig = end_points["PreLogits_mean"], end_points["PreLogits_sig"]
        terms["entropy_loss"] = loss_entropy(mu, sig)
    return terms


def weight_penalty(variables: Mapping[str, tf.Variable], weight_decay: float) -> tf.Tensor:
    """Returns the penalty on every kernel, frozen or not."""
    kernels = [variable for name, variable in variables.items() if name.endswith("/weights")]
    return weight_decay * tf.add_n([tf.nn.l2_loss(kernel) for kernel in kernels])
