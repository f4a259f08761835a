"""Trains a generated trainer on several devices, each of which takes its rows of a batch.

Every device holds a copy of all variables. Gradients are pooled as they leave the tape, so that
clipping, optimizers and averages then do on each device what they do on one.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf2.faithful.noise import replaying
from tf2.faithful.trainer.shares import Pool, Shares
from tf2.faithful.variables import keeping_values

_TOLERANCE = 2e-4
_replica = threading.local()
"""On a replica's thread: its `weight` in a pool, and the `gradients` that it has pooled."""


def all_reduce_gradients(gradients: Sequence[Any]) -> list[Any]:
    """Returns the gradients of the whole batch. On one device, those are the given ones."""
    if not hasattr(_replica, "weight"):
        return list(gradients)

    def weighted(gradient: Any) -> Any:
        if isinstance(gradient, tf.IndexedSlices):
            values = weighted(gradient.values)
            return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape)
        return gradient * tf.cast(_replica.weight, gradient.dtype)

    own = [weighted(gradient) for gradient in gradients if gradient is not None]
    sums = tf.distribute.get_replica_context().all_reduce("SUM", own)
    _replica.gradients += sums
    remaining = iter(sums)
    return [gradient if gradient is None else next(remaining) for gradient in gradients]


def devices_for(count: int) -> tuple[str, list[str]]:
    """Returns the kind and the names of all GPUs, or else of the CPU split in `count` parts."""
    kind = "GPU" if tf.config.list_physical_devices("GPU") else "CPU"
    if kind == "CPU" and count > 1:
        # Once TensorFlow has started, its devices are fixed, so the caller checks their number.
        with contextlib.suppress(RuntimeError):
            parts = [tf.config.LogicalDeviceConfiguration()] * count
            tf.config.set_logical_device_configuration(
                tf.config.list_physical_devices("CPU")[0], parts
            )
    return kind, [device.name for device in tf.config.list_logical_devices(kind)]


def mirrored(count: int | None) -> tf.distribute.Strategy:
    """Returns a strategy for every GPU or for `count` of them. Without GPUs it splits the CPU."""
    kind, devices = devices_for(count or 0)
    if count and count > len(devices):
        sys.exit(f"--replicas={count} is more than this process's {len(devices)} {kind} devices.")
    # The default for a CPU, collective ops, works for only one strategy in a process.
    reduction = tf.distribute.ReductionToOneDevice() if kind == "CPU" else None
    return tf.distribute.MirroredStrategy(devices[:count], reduction)


def _same_for_all_rows(kind: str, fresh: tf.Tensor) -> tf.Tensor:
    """Replaces a draw, so that a trial does not depend on how rows are dealt."""
    if kind == "shuffle":
        return tf.sort(fresh, axis=0)
    return tf.zeros_like(fresh) + (0.99 if fresh.dtype.is_floating else 0)  # Drops nothing.


class Replicas:
    """A trainer on the devices of a strategy, whose steps take whole batches."""

    def __init__(
        self, strategy: tf.distribute.Strategy, build: Callable[[], Any], pool: Pool | None = None
    ) -> None:
        self._strategy, self._count = strategy, strategy.num_replicas_in_sync
        self._variables: list[tf.Variable] = []
        self._given_pool, self._steps = pool, dict[str, Any]()
        self._pools: dict[tuple[str, bool], Pool] = {}
        with strategy.scope(), tf.variable_creator_scope(self._copy_on_each):
            self.trainer = build()

    def step(self, name: str, arguments: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        """Takes one of the trainer's steps, and returns its `loss` if it has one."""
        method = getattr(self.trainer, name)
        shares = Shares(method, arguments, self._count)
        if name not in self._steps:
            self._steps[name] = self._compiled(method)
        if (key := (name, shares.are_dealt)) not in self._pools:
            try:
                self._pools[key] = self._tried(method, shares)
            except tf.errors.InvalidArgumentError as error:
                cause = error.message.strip().splitlines()[-2:][0]
                sys.exit(f"{name} fails on a part of the batch ({cause}). Use one device.")
        return self._steps[name](shares.of_devices(), shares.weights(self._pools[key]))[0]

    def _copy_on_each(self, create: Callable[..., tf.Variable], **options: Any) -> tf.Variable:
        # The first device's statistics are the ones that are saved, as with slim's towers.
        options["synchronization"] = tf.VariableSynchronization.ON_READ
        options["aggregation"] = tf.VariableAggregation.ONLY_FIRST_REPLICA
        options["trainable"] = options.get("trainable") is not False
        self._variables.append(create(**options))
        return self._variables[-1]

    def _compiled(self, method: Any, gives_gradients: bool = False) -> Any:
        def on_replica(shares: list[list[tf.Tensor]], weights: tf.Tensor) -> Any:
            context = tf.distribute.get_replica_context()
            index = int(tf.get_static_value(context.replica_id_in_sync_group))
            _replica.weight, _replica.gradients = weights[index], []
            try:
                results = method.python_function(*map(tf.identity, shares[index]))
                gradients = _replica.gradients * gives_gradients
                losses = {
                    key: all_reduce_gradients([results[key]])[0] for key in results if key == "loss"
                }
            finally:
                del _replica.weight
            return losses, [tf.convert_to_tensor(gradient) for gradient in gradients]

        specs = [[list(method.input_signature)] * self._count, tf.TensorSpec([self._count])]

        @tf.function(input_signature=specs, autograph=False)
        def on_all(shares: list[list[tf.Tensor]], weights: tf.Tensor) -> Any:
            results = self._strategy.run(on_replica, (shares, weights))
            return self._strategy.experimental_local_results(results)[0]

        return on_all

    def _tried(self, method: Any, shares: Shares) -> Pool:
        """Finds how the step's loss pools, and exits unless the devices would stay alike."""
        name = method.__name__
        with self._undone():
            self._steps[name](shares.of_devices(), shares.weights(Pool.MEAN))
            if parted := [v.name for v in self._variables if v.trainable and self._differs(v)]:
                sys.exit(f"{name} would give each device its own {parted[0]}. Use one device.")
        if self._given_pool or not shares.are_dealt:
            return self._given_pool or Pool.MEAN
        if shares.has_fixed_rows:
            sys.exit(
                f"{name} takes a fixed number of rows, so whether its loss is their mean or their "
                "sum cannot be tried. Say which with --pool."
            )
        return self._pool_by_gradients(method, shares)

    def _pool_by_gradients(self, method: Any, shares: Shares) -> Pool:
        compiled, name = self._compiled(method, gives_gradients=True), method.__name__
        even = np.full(self._count, 1 / self._count, np.float32)

        def gradients(arguments: list[list[Any]], weights: Any) -> list[tf.Tensor]:
            with self._undone(), replaying(_same_for_all_rows):
                return compiled(arguments, weights)[1]

        whole = gradients([shares.whole] * self._count, even)
        for pool in Pool:
            if _are_close(gradients(shares.of_devices(), shares.weights(pool)), whole):
                return pool
        doubled = gradients([shares.doubled()] * self._count, even)
        for pool, factor in ((Pool.MEAN, 1), (Pool.SUM, 2)):
            if _are_close(doubled, [factor * gradient for gradient in whole]):
                print(
                    f"In {name}, the rows of a batch affect one another, as with batch norm. So "
                    f"{self._count} devices train as {self._count} towers did, and not as one.",
                    file=sys.stderr,
                )
                return pool
        sys.exit(
            f"The loss of {name} is neither a mean nor a sum over the rows of a batch. Use one "
            "device, or say with --pool how the devices' gradients are to be joined."
        )

    def _undone(self) -> contextlib.AbstractContextManager[None]:
        copies = [c for v in self._variables for c in self._strategy.experimental_local_results(v)]
        return keeping_values(copies)

    def _differs(self, variable: tf.Variable) -> bool:
        first, *others = (c.numpy() for c in self._strategy.experimental_local_results(variable))
        return not all(np.allclose(other, first, 1e-7, 0, equal_nan=True) for other in others)


def _are_close(first: Sequence[tf.Tensor], second: Sequence[tf.Tensor]) -> bool:
    """Compares each pair by its own size, unless it is only noise beside the largest."""
    sizes = [np.linalg.norm(gradient) for gradient in second]
    floor = 1e-2 * max(sizes, default=0)
    return all(
        np.linalg.norm(one - other) <= _TOLERANCE * max(size, floor)
        for one, other, size in zip(first, second, sizes, strict=True)
    )
