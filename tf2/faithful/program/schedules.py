"""Learning rates as functions of the step."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf


def _floats(rate: Any, *others: Any) -> list[tf.Tensor]:
    rate = tf.convert_to_tensor(rate)
    return [rate, *(tf.cast(other, rate.dtype) for other in others)]


def _periods(step: tf.Tensor, length: tf.Tensor, staircase: bool) -> tf.Tensor:
    return tf.floor(step / length) if staircase else step / length


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: Any = None,
) -> tf.Tensor:
    rate, step, length, factor = _floats(learning_rate, global_step, decay_steps, decay_rate)
    return rate * tf.pow(factor, _periods(step, length, staircase))


def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: Any = None,
) -> tf.Tensor:
    factor = tf.exp(tf.negative(decay_rate))
    return exponential_decay(learning_rate, global_step, decay_steps, factor, staircase)


def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: Any = None,
) -> tf.Tensor:
    rate, step, length, factor = _floats(learning_rate, global_step, decay_steps, decay_rate)
    return rate / (1 + factor * _periods(step, length, staircase))


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: Any = None,
) -> tf.Tensor:
    given = learning_rate, global_step, decay_steps, end_learning_rate, power
    rate, step, length, end, exponent = _floats(*given)
    if cycle:
        length *= tf.maximum(tf.math.ceil(step / length), 1)
    return (rate - end) * tf.pow(1 - tf.minimum(step, length) / length, exponent) + end


def cosine_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, alpha: float = 0.0, name: Any = None
) -> tf.Tensor:
    rate, step, length = _floats(learning_rate, global_step, decay_steps)
    wave = 0.5 * (1 + tf.cos(math.pi * (tf.minimum(step, length) / length)))
    return rate * ((1 - alpha) * wave + alpha)


def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: float = 2.0,
    m_mul: float = 1.0,
    alpha: float = 0.0,
    name: Any = None,
) -> tf.Tensor:
    rate, step, length, growth = _floats(learning_rate, global_step, first_decay_steps, t_mul)
    done = step / length
    if t_mul == 1:
        restarts = tf.floor(done)
        done -= restarts
    else:
        restarts = tf.floor(tf.math.log(1 - done * (1 - growth)) / tf.math.log(growth))
        done = (done - (1 - growth**restarts) / (1 - growth)) / growth**restarts
    wave = 0.5 * m_mul**restarts * (1 + tf.cos(math.pi * done))
    return rate * ((1 - alpha) * wave + alpha)


def piecewise_constant(
    x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: Any = None
) -> tf.Tensor:
    """A value holds up to its boundary and at it."""
    step = tf.convert_to_tensor(x)
    passed = step > tf.stack([tf.cast(boundary, step.dtype) for boundary in boundaries])
    return tf.gather(tf.stack(list(values)), tf.math.count_nonzero(passed))
