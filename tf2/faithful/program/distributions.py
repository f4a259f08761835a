"""The common ones of `tf.distributions`, which TensorFlow 2 has dropped."""

import math
from typing import Any

import tensorflow as tf

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


class Distribution:
    def __init__(self, *parameters: Any) -> None:
        dtype = next((p.dtype for p in parameters if tf.is_tensor(p)), tf.float32)
        self._parameters = [tf.convert_to_tensor(parameter, dtype) for parameter in parameters]
        self.dtype = self._parameters[0].dtype

    def sample(self, sample_shape: Any = (), seed: Any = None, name: Any = None) -> tf.Tensor:
        counts = tf.reshape(tf.cast(sample_shape, tf.int32), [-1])
        known = tf.get_static_value(counts)
        drawn = self._draw(tf.reduce_prod(counts) if known is None else int(known.prod()), seed)
        shaped = tf.reshape(drawn, tf.concat([counts, tf.shape(drawn)[1:]], 0))
        return shaped if known is None else tf.ensure_shape(shaped, list(known) + drawn.shape[1:])

    @property
    def batch_shape(self) -> tf.TensorShape:
        return self._ones().shape

    def prob(self, value: Any, name: Any = None) -> tf.Tensor:
        return tf.exp(self.log_prob(value))

    def log_prob(self, value: Any, name: Any = None) -> tf.Tensor:
        raise NotImplementedError

    def kl_divergence(self, other: Any, name: Any = None) -> tf.Tensor:
        raise NotImplementedError

    def _draw(self, count: Any, seed: Any) -> tf.Tensor:
        raise NotImplementedError

    def _ones(self) -> tf.Tensor:
        return tf.ones_like(sum(self._parameters[1:], self._parameters[0]))

    def _shape_for(self, count: Any) -> tf.Tensor:
        return tf.concat([[count], tf.shape(self._ones())], 0)


class Normal(Distribution):
    def __init__(
        self,
        loc: Any,
        scale: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: Any = None,
    ) -> None:
        super().__init__(loc, scale)
        self.loc, self.scale = self._parameters

    def log_prob(self, value: Any, name: Any = None) -> tf.Tensor:
        distance = (tf.convert_to_tensor(value, self.dtype) - self.loc) / self.scale
        return -0.5 * tf.square(distance) - (_HALF_LOG_TWO_PI + tf.math.log(self.scale))

    def cdf(self, value: Any, name: Any = None) -> tf.Tensor:
        return 0.5 * tf.math.erfc((self.loc - value) / self.scale / math.sqrt(2))

    def entropy(self, name: Any = None) -> tf.Tensor:
        return 0.5 + _HALF_LOG_TWO_PI + tf.math.log(self.stddev())

    def mean(self, name: Any = None) -> tf.Tensor:
        return self.loc * tf.ones_like(self.scale)

    mode = mean

    def stddev(self, name: Any = None) -> tf.Tensor:
        return self.scale * tf.ones_like(self.loc)

    def variance(self, name: Any = None) -> tf.Tensor:
        return tf.square(self.stddev())

    def kl_divergence(self, other: Any, name: Any = None) -> tf.Tensor:
        ratio = tf.square(self.scale) / tf.square(other.scale)
        apart = tf.math.squared_difference(self.loc, other.loc) / (2 * tf.square(other.scale))
        return apart + 0.5 * (ratio - 1 - tf.math.log(ratio))

    def _draw(self, count: Any, seed: Any) -> tf.Tensor:
        noise = tf.random.normal(self._shape_for(count), dtype=self.dtype, seed=seed)
        return noise * self.scale + self.loc


class Uniform(Distribution):
    def __init__(self, low: Any = 0.0, high: Any = 1.0, name: Any = None) -> None:
        super().__init__(low, high)
        self.low, self.high = self._parameters

    def log_prob(self, value: Any, name: Any = None) -> tf.Tensor:
        is_inside = (value >= self.low) & (value < self.high)
        return tf.math.log(tf.cast(is_inside, self.dtype) / (self.high - self.low))

    def _draw(self, count: Any, seed: Any) -> tf.Tensor:
        noise = tf.random.uniform(self._shape_for(count), dtype=self.dtype, seed=seed)
        return self.low + (self.high - self.low) * noise


class Categorical(Distribution):
    def __init__(
        self, logits: Any = None, probs: Any = None, dtype: Any = tf.int32, name: Any = None
    ) -> None:
        super().__init__(tf.math.log(probs) if logits is None else logits)
        self.logits, self.dtype = self._parameters[0], dtype
        self.probs = tf.nn.softmax(self.logits) if probs is None else probs

    def log_prob(self, value: Any, name: Any = None) -> tf.Tensor:
        chosen = tf.one_hot(
            tf.cast(value, tf.int32), tf.shape(self.logits)[-1], dtype=self.logits.dtype
        )
        return tf.reduce_sum(tf.math.multiply_no_nan(tf.nn.log_softmax(self.logits), chosen), -1)

    def entropy(self, name: Any = None) -> tf.Tensor:
        return -tf.reduce_sum(tf.nn.log_softmax(self.logits) * self.probs, -1)

    def mode(self, name: Any = None) -> tf.Tensor:
        return tf.cast(tf.argmax(self.logits, -1), self.dtype)

    def kl_divergence(self, other: Any, name: Any = None) -> tf.Tensor:
        apart = tf.nn.log_softmax(self.logits) - tf.nn.log_softmax(other.logits)
        return tf.reduce_sum(tf.nn.softmax(self.logits) * apart, -1)

    def _draw(self, count: Any, seed: Any) -> tf.Tensor:
        rows = tf.reshape(self.logits, [-1, tf.shape(self.logits)[-1]])
        drawn = tf.transpose(tf.random.categorical(rows, count, self.dtype, seed))
        return tf.reshape(drawn, tf.concat([[count], tf.shape(self.logits)[:-1]], 0))


class Bernoulli(Distribution):
    def __init__(
        self, logits: Any = None, probs: Any = None, dtype: Any = tf.int32, name: Any = None
    ) -> None:
        super().__init__(tf.math.log(probs) - tf.math.log1p(-probs) if logits is None else logits)
        self.logits, self.dtype = self._parameters[0], dtype
        self.probs = tf.sigmoid(self.logits) if probs is None else probs

    def log_prob(self, value: Any, name: Any = None) -> tf.Tensor:
        labels = tf.cast(value, self.logits.dtype) * tf.ones_like(self.logits)
        return -tf.nn.sigmoid_cross_entropy_with_logits(labels, self.logits * tf.ones_like(labels))

    def entropy(self, name: Any = None) -> tf.Tensor:
        return self.logits * (1 - tf.sigmoid(self.logits)) + tf.nn.softplus(-self.logits)

    def mean(self, name: Any = None) -> tf.Tensor:
        return tf.identity(self.probs)

    def _draw(self, count: Any, seed: Any) -> tf.Tensor:
        noise = tf.random.uniform(self._shape_for(count), dtype=self.logits.dtype, seed=seed)
        return tf.cast(noise < self.probs, self.dtype)


def kl_divergence(
    distribution_a: Any, distribution_b: Any, allow_nan_stats: bool = True, name: Any = None
) -> tf.Tensor:
    return distribution_a.kl_divergence(distribution_b)


def divergence_of(first: type, second: type) -> Any:
    """Makes a function the `kl_divergence` of a class of distributions."""

    def register(function: Any) -> Any:
        first.kl_divergence = function  # type: ignore[attr-defined]
        return function

    return register
