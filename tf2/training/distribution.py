"""Runs a step on the replicas of a `tf.distribute` strategy.

Each replica takes its share of the batch. Its loss is written so that the mean over the replicas
is the loss of the whole batch: `batch_mean` for terms per example, and penalties as they are.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from lockstep_common.errors import InputError
from lockstep_common.runs.settings import Settings
from tf2.faithful.trainer.replicas import devices_for
from tf2.internals import sums_in_fixed_order
from tf2.training.cluster import check_tf_config


def choose_strategy(settings: Settings) -> tf.distribute.Strategy:
    name, count = settings.distribution()
    if name == "default":
        return tf.distribute.get_strategy()
    if name == "multi_worker":
        check_tf_config()
        return _checked_size(_mirrored(None), count)
    kind, devices = devices_for(count)
    if count > len(devices):
        raise InputError(
            f"{count} replicas were asked for, but this process has {len(devices)} {kind} devices. "
            "Ask for fewer."
        )
    return _mirrored(tuple(devices[: count or None]))


def _checked_size(strategy: tf.distribute.Strategy, count: int) -> tf.distribute.Strategy:
    if count not in (0, strategy.num_replicas_in_sync):
        raise InputError(
            f"{count} replicas were asked for, but the workers in TF_CONFIG have "
            f"{strategy.num_replicas_in_sync} devices in all. Make the two agree."
        )
    return strategy


@functools.cache
def _mirrored(devices: tuple[str, ...] | None) -> tf.distribute.Strategy:
    """Returns the strategy for these devices, or for the workers of TF_CONFIG if None.

    One per process: a second strategy would reuse the first one's keys for its all-reduces.
    """
    if devices is None:
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy(list(devices))


def distribute(
    strategy: tf.distribute.Strategy,
    step: Callable[[Any], Mapping[str, tf.Tensor]],
    spec: Mapping[str, tf.TensorSpec],
) -> Callable[[Any], dict[str, tf.Tensor]]:
    """Compiles `step` once for all batch sizes. The result is the mean of its scalar outputs."""

    def on_replica(share: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        # The share is on no device yet, and a lone replica's all-gather needs it to be on one.
        outputs = step(tf.nest.map_structure(tf.identity, share))
        return {n: tf.cast(v, tf.float32) for n, v in outputs.items() if v.shape.rank == 0}

    @tf.function(input_signature=[dict(spec)], autograph=False)
    def on_all(batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        shares = strategy.experimental_distribute_values_from_function(
            lambda context: {name: _replica_rows(value, context) for name, value in batch.items()}
        )
        outputs = strategy.run(on_replica, args=(shares,))
        return {name: strategy.reduce("MEAN", value, axis=None) for name, value in outputs.items()}

    return sums_in_fixed_order(strategy.num_replicas_in_sync)(on_all)


def batch_mean(per_example: tf.Tensor) -> tf.Tensor:
    """Returns this replica's part of a mean over the whole batch, right also for unequal shares."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return tf.reduce_mean(per_example)
    usual_size = context.all_reduce("MEAN", tf.cast(tf.size(per_example), per_example.dtype))
    return tf.reduce_sum(per_example) / usual_size


def gradients_of(
    loss: tf.Tensor, tape: tf.GradientTape, variables: Mapping[str, tf.Variable]
) -> dict[str, tf.Tensor]:
    """Returns gradients by TF1 name, scaled so that the optimizer's sum over replicas is their
    mean.
    """
    replicas = tf.distribute.get_replica_context().num_replicas_in_sync
    found = tape.gradient(loss, list(variables.values()), tf.constant(1 / replicas, loss.dtype))
    return dict(zip(variables, found, strict=True))


def apply_gradients(
    optimizer: Any, gradients: Mapping[str, tf.Tensor], variables: Mapping[str, tf.Variable]
) -> None:
    optimizer.apply_gradients([(gradient, variables[name]) for name, gradient in gradients.items()])


def _replica_rows(value: tf.Tensor, context: tf.distribute.experimental.ValueContext) -> tf.Tensor:
    replicas, index = context.num_replicas_in_sync, context.replica_id_in_sync_group
    if replicas == 1:
        return value
    rows = tf.shape(value)[0]
    # No replica may go empty. With too few rows each takes them all, which leaves the mean as is.
    is_short = rows < replicas
    first = tf.where(is_short, 0, index * rows // replicas)
    return value[first : tf.where(is_short, rows, (index + 1) * rows // replicas)]
