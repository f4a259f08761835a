"""Batch normalisation as TensorFlow 1.15 computed it."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

_FUSED_EPSILON_FLOOR = 1.001e-5


@tf_keras.utils.register_keras_serializable("lockstep")
class BatchNorm(tf_keras.layers.Layer):
    """Normalises over all axes but the last.

    Unlike Keras's layer, it follows `training` even when it is not trainable.

    Args:
      momentum: The share of a moving statistic that an update keeps (slim's `decay`).
      epsilon: Added to the variance. Where fused, at least 1.001e-5, as in TensorFlow 1.15.
      scale: Whether there is a gamma. slim's default had none.
      fused: Whether the moving variance gets Bessel's correction, as in the fused op. None is
        `tf.layers` in 1.15 (rank 4 only), True is slim in 1.15, and False is TensorFlow 1.3.
      update_statistics: False for a graph that never ran its `UPDATE_OPS`.
    """

    def __init__(
        self,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        scale: bool = True,
        fused: bool | None = None,
        update_statistics: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.momentum, self.epsilon, self.scale = momentum, epsilon, scale
        self.fused, self.update_statistics = fused, update_statistics
        self._observer: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], None] | None = None

    def build(self, input_shape: tf.TensorShape) -> None:
        # Under mixed precision, these stay float32.
        add = functools.partial(
            self.add_weight, shape=input_shape[-1:], experimental_autocast=False
        )
        statistic = {
            "trainable": False,
            "synchronization": tf.VariableSynchronization.ON_READ,
            "aggregation": tf.VariableAggregation.MEAN,
        }
        self.gamma: Any = add("gamma", initializer="ones") if self.scale else None
        self.beta = add("beta", initializer="zeros")
        self.moving_mean = add("moving_mean", initializer="zeros", **statistic)
        self.moving_variance = add("moving_variance", initializer="ones", **statistic)

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        is_fused = inputs.shape.rank == 4 if self.fused is None else self.fused
        normalise = self._fused if is_fused else self._unfused
        outputs, mean, variance = normalise(inputs, bool(training))
        if training and self._observer is not None:
            self._observer(tf.size(inputs), mean, variance)
        elif training and self.update_statistics:
            for moving, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
                moving.assign_sub((moving - batch) * (1.0 - self.momentum))
        return outputs

    def get_config(self) -> dict[str, Any]:
        names = ("momentum", "epsilon", "scale", "fused", "update_statistics")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}

    def _fused(self, inputs: tf.Tensor, training: bool) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        is_image = inputs.shape.rank == 4
        outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=inputs if is_image else tf.reshape(inputs, [-1, 1, 1, inputs.shape[-1]]),
            scale=self.gamma if self.scale else tf.ones_like(self.beta),
            offset=self.beta,
            mean=[] if training else self.moving_mean,
            variance=[] if training else self.moving_variance,
            epsilon=max(self.epsilon, _FUSED_EPSILON_FLOOR),
            is_training=training,
        )
        return outputs if is_image else tf.reshape(outputs, tf.shape(inputs)), mean, variance

    def _unfused(self, inputs: tf.Tensor, training: bool) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        mean, variance = self.moving_mean, self.moving_variance
        x = tf.cast(inputs, self.dtype)
        if training:
            mean, variance = tf.nn.moments(x, list(range(x.shape.rank - 1)))
        outputs = tf.nn.batch_normalization(x, mean, variance, self.beta, self.gamma, self.epsilon)
        return tf.cast(outputs, inputs.dtype), mean, variance


class _RunningMean:
    """The mean of one layer's batch statistics, in which a short batch counts for less."""

    def __init__(self) -> None:
        self.weight = 0.0
        self.total: Any = 0.0

    def __call__(self, size: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> None:
        self.weight += float(size)
        self.total += float(size) * np.array([mean, variance], np.float64)


def recalibrate(model: tf.Module, forward: Callable[[Any], Any], batches: Iterable[Any]) -> int:
    """Sets each `BatchNorm`'s moving statistics to the mean of its batch statistics.

    `forward` runs the model eagerly on one batch in training mode. Returns the number of batches.
    """
    means = [(m, _RunningMean()) for m in model.submodules if isinstance(m, BatchNorm)]
    count = 0
    try:
        for layer, running in means:
            layer._observer = running
        for batch in batches:
            forward(batch)
            count += 1
    finally:
        for layer, _ in means:
            layer._observer = None
    for layer, running in means:
        if running.weight:
            mean, variance = (running.total / running.weight).astype(np.float32)
            layer.moving_mean.assign(mean)
            layer.moving_variance.assign(variance)
    return count
