"""First values with TF1's defaults and distributions, most of which Keras's do not have."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

Initializer = Callable[..., tf.Tensor]
_TRUNCATED_SPREAD = 0.87962566103423978
"""What is left of a standard deviation after a cut at twice its size."""


def _initializer(draw: Callable[[list[int], tf.DType], Any], own_dtype: Any) -> Initializer:
    def initial_value(shape: Any, dtype: Any = None, partition_info: Any = None) -> tf.Tensor:
        return draw(list(shape), tf.as_dtype(dtype or own_dtype))

    return initial_value


def zeros(dtype: Any = tf.float32) -> Initializer:
    return _initializer(tf.zeros, dtype)


def ones(dtype: Any = tf.float32) -> Initializer:
    return _initializer(tf.ones, dtype)


def constant(value: Any = 0, dtype: Any = tf.float32, verify_shape: bool = False) -> Initializer:
    def fill(shape: list[int], kind: tf.DType) -> tf.Tensor:
        values = np.ravel(np.asarray(value, kind.as_numpy_dtype))
        filled = np.pad(values, (0, math.prod(shape) - len(values)), "edge")
        return tf.constant(filled.reshape(shape), kind)

    return _initializer(fill, dtype)


def random_uniform(
    minval: Any = 0, maxval: Any = None, seed: Any = None, dtype: Any = tf.float32
) -> Initializer:
    return _initializer(lambda s, t: tf.random.uniform(s, minval, maxval, t, seed), dtype)


def random_normal(
    mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: Any = tf.float32
) -> Initializer:
    return _initializer(lambda s, t: tf.random.normal(s, mean, stddev, t, seed), dtype)


def truncated_normal(
    mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: Any = tf.float32
) -> Initializer:
    return _initializer(lambda s, t: tf.random.truncated_normal(s, mean, stddev, t, seed), dtype)


def _fan(shape: list[int], mode: str) -> float:
    sizes = shape if len(shape) > 1 else 2 * (shape or [1])
    fan_in, fan_out = (math.prod(sizes[:-2]) * size for size in sizes[-2:])
    return max(1.0, {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[mode])


def variance_scaling(
    scale: float = 1.0,
    mode: str = "fan_in",
    distribution: str = "truncated_normal",
    seed: Any = None,
    dtype: Any = tf.float32,
) -> Initializer:
    def draw(shape: list[int], kind: tf.DType) -> tf.Tensor:
        spread = math.sqrt(scale / _fan(shape, mode.lower()))
        if distribution == "uniform":
            limit = math.sqrt(3) * spread
            return tf.random.uniform(shape, -limit, limit, kind, seed)
        if distribution == "untruncated_normal":
            return tf.random.normal(shape, 0.0, spread, kind, seed)
        return tf.random.truncated_normal(shape, 0.0, spread / _TRUNCATED_SPREAD, kind, seed)

    return _initializer(draw, dtype)


def slim_variance_scaling(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: Any = None,
    dtype: Any = tf.float32,
) -> Initializer:
    """slim made up for the truncation with a rounded factor of 1.3."""
    if uniform:
        return variance_scaling(factor, mode, "uniform", seed, dtype)
    return variance_scaling(1.3 * factor * _TRUNCATED_SPREAD**2, mode, seed=seed, dtype=dtype)


def xavier(uniform: bool = True, seed: Any = None, dtype: Any = tf.float32) -> Initializer:
    return slim_variance_scaling(1.0, "FAN_AVG", uniform, seed, dtype)


def glorot_uniform(seed: Any = None, dtype: Any = tf.float32) -> Initializer:
    return variance_scaling(1.0, "fan_avg", "uniform", seed, dtype)


def glorot_normal(seed: Any = None, dtype: Any = tf.float32) -> Initializer:
    return variance_scaling(1.0, "fan_avg", seed=seed, dtype=dtype)


def he_normal(seed: Any = None) -> Initializer:
    return variance_scaling(2.0, seed=seed)


def he_uniform(seed: Any = None) -> Initializer:
    return variance_scaling(2.0, distribution="uniform", seed=seed)


def lecun_normal(seed: Any = None) -> Initializer:
    return variance_scaling(seed=seed)


def lecun_uniform(seed: Any = None) -> Initializer:
    return variance_scaling(distribution="uniform", seed=seed)


def uniform_unit_scaling(
    factor: float = 1.0, seed: Any = None, dtype: Any = tf.float32
) -> Initializer:
    def draw(shape: list[int], kind: tf.DType) -> tf.Tensor:
        limit = factor * math.sqrt(3 / max(1, math.prod(shape[:-1])))
        return tf.random.uniform(shape, -limit, limit, kind, seed)

    return _initializer(draw, dtype)


def orthogonal(gain: float = 1.0, seed: Any = None, dtype: Any = tf.float32) -> Initializer:
    def draw(shape: list[int], kind: tf.DType) -> tf.Tensor:
        rows, columns = math.prod(shape[:-1]), shape[-1]
        tall = tf.random.normal([max(rows, columns), min(rows, columns)], dtype=kind, seed=seed)
        q, r = tf.linalg.qr(tall)
        q *= tf.sign(tf.linalg.diag_part(r))
        return gain * tf.reshape(tf.transpose(q) if rows < columns else q, shape)

    return _initializer(draw, dtype)


def identity(gain: float = 1.0, dtype: Any = tf.float32) -> Initializer:
    return _initializer(lambda shape, kind: gain * tf.eye(*shape, dtype=kind), dtype)


FACTORIES = (zeros, ones, glorot_uniform, glorot_normal, orthogonal, variance_scaling, identity)
FACTORIES += (random_uniform, random_normal, truncated_normal, constant)  # type: ignore[assignment]
"""Old code passes these without calling them."""
