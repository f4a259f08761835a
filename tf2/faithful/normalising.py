"""The arithmetic of TensorFlow 1.15's batch normalisation, for a layer of either Keras."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tf2.faithful.variables import tf_variable

_FUSED_EPSILON_FLOOR = 1.001e-5


_OPTIONS = ("momentum", "epsilon", "scale", "fused", "update_statistics", "center", "axis")

Normalised = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
"""The outputs, and the mean and variance that they were made with."""


class Normalising:
    """The arithmetic of `BatchNorm`, for a layer of either Keras."""

    add_weight: Callable[..., Any]
    trainable: bool
    _WEIGHT_OPTIONS: ClassVar[dict[str, Any]] = {}
    _STATISTIC_OPTIONS: ClassVar[dict[str, Any]] = {}

    def __init__(
        self,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        scale: bool = True,
        fused: bool | None = None,
        update_statistics: bool = True,
        center: bool = True,
        axis: int = -1,
        gamma_initializer: Any = "ones",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.momentum, self.epsilon, self.scale, self.center = momentum, epsilon, scale, center
        self.fused, self.update_statistics, self.axis = (
            fused,
            update_statistics,
            operator.index(axis),
        )
        self.gamma_initializer = gamma_initializer
        self._observer: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], None] | None = None

    def build(self, input_shape: Any) -> None:
        def add(name: str, initializer: Any, **options: Any) -> Any:
            options |= self._WEIGHT_OPTIONS
            shape = (input_shape[self.axis],)
            return self.add_weight(name=name, shape=shape, initializer=initializer, **options)

        statistic = {"trainable": False, **self._STATISTIC_OPTIONS}
        self.gamma: Any = add("gamma", self.gamma_initializer) if self.scale else None
        self.beta: Any = add("beta", "zeros") if self.center else None
        self.moving_mean = add("moving_mean", "zeros", **statistic)
        self.moving_variance = add("moving_variance", "ones", **statistic)

    def call(self, inputs: tf.Tensor, training: Any = None, update: bool = True) -> tf.Tensor:
        """Normalises. Without `update`, this one call leaves the moving statistics as they are."""
        if tf.is_symbolic_tensor(training) or isinstance(tf_variable(training), tf.Variable):
            branches = (
                functools.partial(self._run, inputs, mode, update) for mode in (True, False)
            )
            return tf.cond(tf.cast(training, tf.bool), *branches)
        return self._run(inputs, bool(training), update)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {name: getattr(self, name) for name in _OPTIONS}  # type: ignore[misc]

    def _run(self, inputs: tf.Tensor, training: bool, update: bool) -> tf.Tensor:
        update = update and training and self.update_statistics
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
        elif update and (self.trainable or (is_fused and rank == 2)):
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
