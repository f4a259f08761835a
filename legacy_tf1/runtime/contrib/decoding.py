"""The decoder, helpers and loss of `tf.contrib.seq2seq`."""

import collections
import functools
from typing import Any

import tensorflow.compat.v1 as tf

BasicDecoderOutput = collections.namedtuple("BasicDecoderOutput", "rnn_output sample_id")
_each = tf.nest.map_structure


class Helper:
    """Chooses each step's symbol and the next step's input."""

    sample_ids_shape, sample_ids_dtype = tf.TensorShape([]), tf.int32

    def sample(self, time: Any, outputs: Any, state: Any = None, name: Any = None) -> Any:
        return tf.cast(tf.argmax(outputs, -1), tf.int32)


class TrainingHelper(Helper):
    def __init__(
        self, inputs: Any, sequence_length: Any, time_major: bool = False, name: Any = None
    ) -> None:
        def by_step(x: Any) -> Any:
            x = tf.convert_to_tensor(x) if time_major else _swapped(tf.convert_to_tensor(x))
            padded = tf.concat([x, tf.zeros_like(x[:1])], 0)  # The last step reads one ahead.
            steps = tf.TensorArray(x.dtype, tf.shape(padded)[0], element_shape=x.shape[1:])
            return steps.unstack(padded)

        self.inputs, self.sequence_length = inputs, tf.convert_to_tensor(sequence_length)
        self.batch_size, self._steps = tf.size(self.sequence_length), _each(by_step, inputs)

    def initialize(self, name: Any = None) -> tuple[Any, Any]:
        return self._at(0)

    def next_inputs(self, time: Any, outputs: Any, state: Any, **_: Any) -> tuple[Any, Any, Any]:
        return *self._at(time + 1), state

    def _at(self, time: Any) -> tuple[Any, Any]:
        return time >= self.sequence_length, _each(lambda steps: steps.read(time), self._steps)


class GreedyEmbeddingHelper(Helper):
    def __init__(self, embedding: Any, start_tokens: Any, end_token: Any) -> None:
        lookup = functools.partial(tf.nn.embedding_lookup, embedding)
        self._embed = embedding if callable(embedding) else lookup
        self._start, self._end = (
            tf.convert_to_tensor(t, tf.int32) for t in (start_tokens, end_token)
        )
        self.batch_size = tf.size(self._start)
        self._first = self._embed(self._start)

    def initialize(self, name: Any = None) -> tuple[Any, Any]:
        return tf.zeros([self.batch_size], tf.bool), self._first

    def next_inputs(
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: Any = None
    ) -> tuple[Any, Any, Any]:
        return tf.equal(sample_ids, self._end), self._embed(sample_ids), state


class BasicDecoder:
    def __init__(
        self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None
    ) -> None:
        self._cell, self._helper, self._initial_state = cell, helper, initial_state
        self._output_layer = output_layer

    @property
    def batch_size(self) -> Any:
        return self._helper.batch_size

    @property
    def output_size(self) -> BasicDecoderOutput:
        def projected(size: Any) -> Any:
            shape = tf.TensorShape([None]).concatenate(size)
            return self._output_layer.compute_output_shape(shape)[1:]

        size = self._cell.output_size
        size = size if self._output_layer is None else _each(projected, size)
        return BasicDecoderOutput(size, self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> BasicDecoderOutput:
        dtype = tf.nest.flatten(self._initial_state)[0].dtype
        dtypes = _each(lambda _: dtype, self._cell.output_size)
        return BasicDecoderOutput(dtypes, self._helper.sample_ids_dtype)

    def initialize(self, name: Any = None) -> tuple[Any, ...]:
        return *self._helper.initialize(), self._initial_state

    def step(self, time: Any, inputs: Any, state: Any, name: Any = None) -> tuple[Any, ...]:
        outputs, state = self._cell(inputs, state)
        outputs = outputs if self._output_layer is None else self._output_layer(outputs)
        given = {"time": time, "outputs": outputs, "state": state}
        ids = self._helper.sample(**given)
        finished, inputs, state = self._helper.next_inputs(**given, sample_ids=ids)
        return BasicDecoderOutput(outputs, ids), state, inputs, finished


def dynamic_decode(
    decoder: Any,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: Any = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """Steps until every row has finished. Returns the outputs, the last state and the lengths."""

    def record_for(size: Any, dtype: Any) -> Any:
        rows = tf.get_static_value(tf.convert_to_tensor(decoder.batch_size))
        shape = tf.TensorShape([rows]).concatenate(size)
        return tf.TensorArray(dtype, 0, dynamic_size=True, element_shape=shape)

    def step(time: Any, records: Any, state: Any, x: Any, was_done: Any, lengths: Any) -> Any:
        def frozen(old: Any, new: Any) -> Any:
            has_rows = not isinstance(new, tf.TensorArray) and new.shape.ndims != 0
            return tf.where(was_done, old, new) if has_rows else new

        outputs, next_state, x, is_done = decoder.step(time, x, state)
        if impute_finished:
            outputs = _each(lambda new: frozen(tf.zeros_like(new), new), outputs)
            next_state = _each(frozen, state, next_state)
        records = _each(lambda record, new: record.write(time, new), records, outputs)
        lengths = tf.where(was_done, lengths, tf.zeros_like(lengths) + time + 1)
        if not getattr(decoder, "tracks_own_finished", False):
            is_done |= was_done
        return time + 1, records, next_state, x, is_done, lengths

    with tf.variable_scope(scope, "decoder"):
        done, x, state = decoder.initialize()
        records = _each(record_for, decoder.output_size, decoder.output_dtype)
        _, records, state, _, _, lengths = tf.while_loop(
            lambda time, records, state, x, done, lengths: ~tf.reduce_all(done),
            step,
            (0, records, state, x, done, tf.zeros_like(done, tf.int32)),
            parallel_iterations=parallel_iterations,
            swap_memory=swap_memory,
            maximum_iterations=maximum_iterations,
        )
        outputs = _each(lambda record: record.stack(), records)
        if hasattr(decoder, "finalize"):
            outputs, state = decoder.finalize(outputs, state, lengths)
        return outputs if output_time_major else _each(_swapped, outputs), state, lengths


def tile_batch(t: Any, multiplier: int, name: Any = None) -> Any:
    return _each(lambda x: tf.repeat(x, multiplier, axis=0), t)


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """Returns the weighted cross-entropy. Averages divide by the weights, sums by their count."""
    averaged = [
        axis for axis, on in enumerate((average_across_batch, average_across_timesteps)) if on
    ]
    summed = [axis for axis, on in enumerate((sum_over_batch, sum_over_timesteps)) if on]
    if averaged and summed:
        raise ValueError("sequence_loss either averages or sums. Turn the average_across_… off.")
    loss = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
    with tf.name_scope(name, "sequence_loss"):
        scores = tf.reshape(logits, [-1, tf.shape(logits)[2]])
        losses = loss(labels=tf.reshape(targets, [-1]), logits=scores) * tf.reshape(weights, [-1])
        losses = tf.reshape(losses, tf.shape(logits)[:2])
        if not (axes := averaged or summed):
            return losses
        counted = weights if averaged else tf.cast(tf.not_equal(weights, 0), losses.dtype)
        return tf.div_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(counted, axes))


def _swapped(x: Any) -> Any:
    return tf.transpose(x, [1, 0, *range(2, x.shape.ndims)])
