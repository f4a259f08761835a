"""The rate, the optimizer, the variables that it trains, and where they start."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tf_keras

from lockstep_common import console
from lockstep_common.reid import scopes
from lockstep_common.reid.script_flags import as_settings
from lockstep_common.reid.warm_start import find_warm_start
from tf2 import faithful
from tf2.checkpoints.name_map import NameMap, weights_of
from tf2.checkpoints.reading import open_checkpoint, restore
from tf2.reid.model import ReidNetwork


def _configure_learning_rate(num_samples_per_epoch: int, global_step: Any, FLAGS: Any) -> tf.Tensor:
    settings = as_settings(FLAGS)
    schedule = tf_keras.optimizers.schedules.ExponentialDecay(
        settings.learning_rate,
        settings.decay_steps(num_samples_per_epoch),
        settings.learning_rate_decay_factor,
        staircase=True,
    )
    return schedule(global_step)


def _configure_optimizer(learning_rate: Any, FLAGS: Any = None) -> faithful.Adam:
    settings = as_settings(FLAGS)
    return faithful.Adam(
        learning_rate, settings.adam_beta1, settings.adam_beta2, settings.opt_epsilon
    )


def _get_variables_to_train(model: ReidNetwork, FLAGS: Any = None) -> NameMap:
    """By TF1 name. Without flags, the model's own settings choose."""
    weights = weights_of(model.name_map())
    settings = model.settings if FLAGS is None else as_settings(FLAGS)
    return {name: weights[name] for name in scopes.trained(weights, settings)}


def _get_init_fn(FLAGS: Any = None) -> Callable[[ReidNetwork], None] | None:
    """A function that warm-starts a model from a TF1 or TF2 checkpoint, or None."""
    warm = find_warm_start(as_settings(FLAGS), open_checkpoint)
    if warm is None:
        return None
    console.say(f"Fine-tuning from {warm.checkpoint.prefix}")
    return lambda model: restore(
        warm.checkpoint, {name: v for name, v in model.name_map().items() if warm.loads(name)}
    )
