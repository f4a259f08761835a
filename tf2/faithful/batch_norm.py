"""Batch normalisation as TensorFlow 1.15 computed it."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from tf2.faithful.normalising import Normalising


@keras.saving.register_keras_serializable("lockstep")
class Keras3BatchNorm(Normalising, keras.layers.Layer):
    """What a `BatchNorm` becomes in a Keras 3 model. Derive from this one to extend it there."""

    _WEIGHT_OPTIONS: ClassVar = {"autocast": False}
    _STATISTIC_OPTIONS: ClassVar = {"aggregation": "mean"}


@tf_keras.utils.register_keras_serializable("lockstep")
class BatchNorm(Normalising, tf_keras.layers.Layer):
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
    means = [(part, _RunningMean()) for part in parts if isinstance(part, Normalising)]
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
