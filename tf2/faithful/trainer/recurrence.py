"""Runs a recurrent step over the time axis, as `tf.nn.dynamic_rnn` did."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def over_time(
    step: Callable[..., Sequence[tf.Tensor]],
    inputs: tf.Tensor,
    states: Sequence[Any],
    lengths: tf.Tensor | None = None,
    time_major: bool = False,
    parallel_iterations: int = 32,
) -> list[tf.Tensor]:
    """Returns all outputs and then each last state.

    `step` takes one time's input and the states, and returns its output and the new states.
    A number among `states` stands for zeros of that width. Beyond its length, a row's output is
    zero and its states stay as they are.
    """
    inputs = tf.convert_to_tensor(inputs) if time_major else _swapped(inputs)
    times, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]
    firsts = [tf.zeros([rows, s], inputs.dtype) if isinstance(s, int) else s for s in states]
    count = times if lengths is None else tf.clip_by_value(tf.reduce_max(lengths), 1, times)
    elements = tf.TensorArray(inputs.dtype, times, element_shape=inputs.shape[1:]).unstack(inputs)

    def advance(time: tf.Tensor, outputs: Any, *old: tf.Tensor) -> list[Any]:
        output, *new = step(elements.read(time), *old)
        if lengths is not None:
            output = _unless(time >= lengths, tf.zeros_like(output), output)
            new = [_unless(time >= lengths, *pair) for pair in zip(old, new, strict=True)]
        new = [tf.ensure_shape(own, before.shape) for own, before in zip(new, old, strict=True)]
        return [time + 1, outputs.write(time, output), *new]

    _, array, *lasts = tf.while_loop(
        lambda time, *_: time < count,
        advance,
        [tf.constant(0), tf.TensorArray(inputs.dtype, count), *firsts],
        parallel_iterations=parallel_iterations,
    )
    outputs = array.stack()
    shape = [inputs.shape[0], *outputs.shape[1:]]
    if lengths is not None:
        outputs = tf.pad(outputs, [[0, times - count], *[[0, 0]] * (len(shape) - 1)])
    outputs = tf.ensure_shape(outputs, shape)
    return [outputs if time_major else _swapped(outputs), *lasts]


def _swapped(values: tf.Tensor) -> tf.Tensor:
    return tf.transpose(values, [1, 0, *range(2, len(values.shape))])


def _unless(has_ended: tf.Tensor, kept: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(has_ended, [-1, *[1] * (len(new.shape) - 1)]), kept, new)
