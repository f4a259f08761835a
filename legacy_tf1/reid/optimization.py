"""The rate, the optimizer, the variables that it trains, and where they start."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from legacy_tf1 import checkpoints
from legacy_tf1.compat import tf
from lockstep_common import console
from lockstep_common.reid.scopes import trained
from lockstep_common.reid.script_flags import as_settings
from lockstep_common.reid.warm_start import find_warm_start


def _configure_learning_rate(num_samples_per_epoch: int, global_step: Any, FLAGS: Any) -> tf.Tensor:
    settings = as_settings(FLAGS)
    return tf.train.exponential_decay(
        settings.learning_rate,
        global_step,
        settings.decay_steps(num_samples_per_epoch),
        settings.learning_rate_decay_factor,
        staircase=True,
    )


def _configure_optimizer(learning_rate: Any, FLAGS: Any = None) -> tf.train.Optimizer:
    settings = as_settings(FLAGS)
    return tf.train.AdamOptimizer(
        learning_rate, settings.adam_beta1, settings.adam_beta2, settings.opt_epsilon
    )


def _get_variables_to_train(FLAGS: Any = None) -> list[tf.Variable]:
    variables = checkpoints.by_name(tf.trainable_variables())
    return [variables[name] for name in trained(variables, as_settings(FLAGS))]


def _get_init_fn(FLAGS: Any = None) -> Callable[[tf.Session], None] | None:
    """A function that warm-starts the default graph's variables in a session, or None."""
    warm = find_warm_start(as_settings(FLAGS), checkpoints.open_checkpoint)
    if warm is None:
        return None
    console.say(f"Fine-tuning from {warm.checkpoint.prefix}")
    variables = [variable for variable in tf.global_variables() if warm.loads(variable.op.name)]
    return lambda session: checkpoints.restore(session, warm.checkpoint, variables)
