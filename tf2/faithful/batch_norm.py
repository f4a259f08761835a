"""Batch normalisation as TensorFlow 1.15 computed it."""

import functools
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from tf2.faithful.variables import tf_variable

_FUSED_EPSILON_FLOOR = 1.001e-5


_OPTIONS = ("momentum", "epsilon", "scale", "fused", "update_statistics", "center", "axis")

Normalised = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
"""The outputs, and the mean and variance that they were made with."""


class _Normalising:
    """The arithmetic of `BatchNorm`, for a layer of either Keras."""

    add_weight: Callable[..., Any]
    trainable: bool
    _WEIGHT_OPTIONS: ClassVar[dict[str, Any]]
    _STATISTIC_OPTIONS: ClassVar[dict[str, Any]]

    def __init__(
        self,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        scale: bool = True,
        fused: bool | None = None,
        update_statistics: bool = True,
        center: bool = True,
        axis: int = -1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.momentum, self.epsilon, self.scale, self.center = momentum, epsilon, scale, center
        self.fused, self.update_statistics, self.axis = (
            fused,
            update_statistics,
            operator.index(axis),
        )
        self._observer: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], None] | None = None

    def build(self, input_shape: Any) -> None:
        def add(name: str, initializer: str, **options: Any) -> Any:
            options |= self._WEIGHT_OPTIONS
            shape = (input_shape[self.axis],)
            return self.add_weight(name=name, shape=shape, initializer=initializer, **options)

        statistic = {"trainable": False, **self._STATISTIC_OPTIONS}
        self.gamma: Any = add("gamma", "ones") if self.scale else None
        self.beta: Any = add("beta", "zeros") if self.center else None
        self.moving_mean = add("moving_mean", "zeros", **statistic)
        self.moving_variance = add("moving_variance", "ones", **statistic)

    def call(self, inputs: tf.Tensor, training: Any = None) -> tf.Tensor:
        if tf.is_symbolic_tensor(training) or isinstance(tf_variable(training), tf.Variable):
            branches = (functools.partial(self._run, inputs, mode) for mode in (True, False))
            return tf.cond(tf.cast(training, tf.bool), *branches)
        return self._run(inputs, bool(training))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {name: getattr(self, name) for name in _OPTIONS}  # type: ignore[misc]

    def _run(self, inputs: tf.Tensor, training: bool) -> tf.Tensor:
        rank = inputs.shape.rank
        axis = self.axis % rank
        # TF1 fell back to plain ops wherever the fused op did not fit.
        fused_ranks = {None: (4,), True: (2, 4), False: ()}[self.fused]
        is_fused = rank in fused_ranks and axis in (1, rank - 1)
        order = [*range(axis), *range(axis + 1, rank), axis]
        x = inputs if axis == rank - 1 else tf.transpose(inputs, order)
        outputs, mean, variance = (self._fused if is_fused else self._unfused)(x, training)
        if training and self._observer is not None:
            self._observer(tf.size(inputs), mean, variance)
        elif training and self.update_statistics and (self.trainable or (is_fused and rank == 2)):
            for moving, batch in ((self.moving_mean, mean), (self.moving_variance, variance)):
                moving.assign_sub((moving - batch) * (1.0 - self.momentum))
        return outputs if x is inputs else tf.transpose(outputs, np.argsort(order))

    def _fused(self, inputs: tf.Tensor, training: bool) -> Normalised:
        is_image, channels = inputs.shape.rank == 4, self.moving_mean.shape
        outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=inputs if is_image else tf.reshape(inputs, [-1, 1, 1, *channels]),
            scale=tf_variable(self.gamma) if self.scale else tf.ones(channels),
            offset=tf_variable(self.beta) if self.center else tf.zeros(channels),
            mean=[] if training else tf_variable(self.moving_mean),
            variance=[] if training else tf_variable(self.moving_variance),
            epsilon=max(self.epsilon, _FUSED_EPSILON_FLOOR),
            is_training=training,
        )
        return outputs if is_image else tf.reshape(outputs, tf.shape(inputs)), mean, variance

    def _unfused(self, inputs: tf.Tensor, training: bool) -> Normalised:
        weights = (self.moving_mean, self.moving_variance, self.beta, self.gamma)
        mean, variance, beta, gamma = map(tf_variable, weights)
        x = tf.cast(inputs, mean.dtype)
        if training:
            mean, variance = tf.nn.moments(x, list(range(x.shape.rank - 1)))
        outputs = tf.nn.batch_normalization(x, mean, variance, beta, gamma, self.epsilon)
        return tf.cast(outputs, inputs.dtype), mean, variance


@keras.saving.register_keras_serializable("lockstep")
class Keras3BatchNorm(_Normalising, keras.layers.Layer):
    """What a `BatchNorm` becomes in a Keras 3 model. Derive from this one to extend it there."""

    _WEIGHT_OPTIONS: ClassVar = {"autocast": False}
    _STATISTIC_OPTIONS: ClassVar = {"aggregation": "mean"}


@tf_keras.utils.register_keras_serializable("lockstep")
class BatchNorm(_Normalising, tf_keras.layers.Layer):
    """Normalises over all axes but one, in a model of either Keras or in a `tf.Module`.

    Unlike Keras's layer, it follows `training` even when it is not trainable. Its moving
    statistics then stay as they are, except in slim at rank 2.

    Args:
      momentum: The share of a moving statistic that an update keeps (slim's `decay`).
      epsilon: Added to the variance. Where fused, at least 1.001e-5, as in TensorFlow 1.15.
      scale: Whether there is a gamma. slim's default had none.
      fused: Where the moving variance gets Bessel's correction, as in the fused op. None is
        `tf.layers` in 1.15 (rank 4), True is slim in 1.15 (ranks 2 and 4), and False is 1.3.
      update_statistics: False for a graph that never ran its `UPDATE_OPS`.
      center: Whether there is a beta.
      axis: The axis of the channels.
    """

    # Under mixed precision, the weights stay float32.
    _WEIGHT_OPTIONS: ClassVar = {"experimental_autocast": False}
    _STATISTIC_OPTIONS: ClassVar = {
        "synchronization": tf.VariableSynchronization.ON_READ,
        "aggregation": tf.VariableAggregation.MEAN,
    }

    def __init__(
        self,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        scale: bool = True,
        fused: bool | None = None,
        update_statistics: bool = True,
        center: bool = True,
        axis: int = -1,
        **kwargs: Any,
    ) -> None:
        args = (momentum, epsilon, scale, fused, update_statistics, center, axis)
        super().__init__(*args, **kwargs)
        self._as_keras_3 = lambda: Keras3BatchNorm(*args, **kwargs | {"trainable": self.trainable})

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, keras.KerasTensor):
            self._join_keras_3()
            return self(inputs, *args, **kwargs)
        return super().__call__(inputs, *args, **kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Becomes a Keras 3 layer at the moment when Keras 3 asks whether it is one.

        Keras 3 trains and saves only its own layers, and this check is all it does to a stranger.
        """
        if sys._getframe(1).f_globals.get("__name__", "").startswith("keras."):
            self._join_keras_3()
            return keras.layers.Layer
        return type(self)

    def _join_keras_3(self) -> None:
        if self.built or type(self) is not BatchNorm:
            raise TypeError(
                f"Keras 3 cannot track {self.name}, which is already built or is a subclass. "
                "Use tf2.faithful.Keras3BatchNorm in its place."
            )
        object.__setattr__(self, "__dict__", vars(self._as_keras_3()))
        vars(object)["__class__"].__set__(self, Keras3BatchNorm)


class _RunningMean:
    """The mean of one layer's batch statistics, in which a short batch counts for less."""

    def __init__(self) -> None:
        self.weight = 0.0
        self.total: Any = 0.0

    def __call__(self, size: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor) -> None:
        self.weight += float(size)
        self.total += float(size) * np.array([mean, variance], np.float64)


def recalibrate(model: Any, forward: Callable[[Any], Any], batches: Iterable[Any]) -> int:
    """Sets each `BatchNorm`'s moving statistics to the mean of its batch statistics.

    `forward` runs the model eagerly on one batch in training mode. Returns the number of batches.
    """
    parts = model._flatten_layers() if isinstance(model, keras.Layer) else model.submodules
    means = [(part, _RunningMean()) for part in parts if isinstance(part, _Normalising)]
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
