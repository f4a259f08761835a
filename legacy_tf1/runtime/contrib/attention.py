"""The attention of `tf.contrib.seq2seq`."""

import collections
import math
from typing import Any

import tensorflow.compat.v1 as tf

_State = collections.namedtuple(
    "_State", "cell_state attention time alignments alignment_history attention_state"
)


class AttentionWrapperState(_State):
    def clone(self, **kwargs: Any) -> "AttentionWrapperState":
        return self._replace(**kwargs)


class _Mechanism:
    """Weighs the steps of a memory for a query. Steps past a row's length get no weight."""

    _SCOPE: str

    def __init__(
        self,
        units: int,
        memory: Any,
        lengths: Any,
        probability_fn: Any,
        score_mask_value: Any,
        dtype: Any,
        custom_key_value_fn: Any,
    ) -> None:
        memory = tf.convert_to_tensor(memory)
        self._units, self.dtype = units, tf.as_dtype(dtype or tf.float32)
        self._probabilities = probability_fn or tf.nn.softmax
        self._masked_score = -math.inf if score_mask_value is None else score_mask_value
        self.batch_size, self.alignments_size = (
            memory.shape[axis].value or tf.shape(memory)[axis] for axis in (0, 1)
        )
        self.state_size = self.alignments_size
        self._mask = None if lengths is None else tf.sequence_mask(lengths, tf.shape(memory)[1])
        self.values = memory
        if self._mask is not None:
            self.values *= tf.cast(self._mask, memory.dtype)[:, :, None]
        self.memory_layer = self._dense("memory_layer")
        self.keys = self.memory_layer(self.values)
        if custom_key_value_fn:
            self.keys, self.values = custom_key_value_fn(self.keys, self.values)

    def __call__(self, query: Any, state: Any) -> tuple[Any, Any]:
        with tf.variable_scope(None, self._SCOPE, [query]):
            scores = self._scores(query)
        if self._mask is not None:
            scores = tf.where(self._mask, scores, self._masked_score * tf.ones_like(scores))
        alignments = self._probabilities(scores)
        return alignments, alignments

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Any:
        return tf.zeros([batch_size, self.alignments_size], dtype)

    initial_state = initial_alignments

    def _dense(self, name: str) -> Any:
        return tf.layers.Dense(self._units, name=name, use_bias=False, dtype=self.dtype)

    def _scores(self, query: Any) -> Any:
        raise NotImplementedError


class LuongAttention(_Mechanism):
    _SCOPE = "luong_attention"

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "LuongAttention",
    ) -> None:
        options = (probability_fn, score_mask_value, dtype, custom_key_value_fn)
        super().__init__(num_units, memory, memory_sequence_length, *options)
        self._is_scaled = scale

    def _scores(self, query: Any) -> Any:
        scores = tf.matmul(query[:, None], self.keys, transpose_b=True)[:, 0]
        if not self._is_scaled:
            return scores
        return scores * tf.get_variable("attention_g", (), query.dtype, tf.ones_initializer())


class BahdanauAttention(_Mechanism):
    _SCOPE = "bahdanau_attention"

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Any = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Any = None,
        name: str = "BahdanauAttention",
    ) -> None:
        options = (probability_fn, score_mask_value, dtype, custom_key_value_fn)
        super().__init__(num_units, memory, memory_sequence_length, *options)
        self._is_normalised, self.query_layer = normalize, self._dense("query_layer")

    def _scores(self, query: Any) -> Any:
        hidden = self.keys + self.query_layer(query)[:, None]
        scorer = tf.get_variable("attention_v", [self._units], query.dtype)
        if self._is_normalised:
            start = tf.constant_initializer(math.sqrt(1 / self._units))
            length = tf.get_variable("attention_g", (), query.dtype, start)
            hidden += tf.get_variable(
                "attention_b", [self._units], query.dtype, tf.zeros_initializer()
            )
            scorer = length * scorer * tf.rsqrt(tf.reduce_sum(tf.square(scorer)))
        return tf.reduce_sum(scorer * tf.tanh(hidden), 2)


class AttentionWrapper(tf.nn.rnn_cell.RNNCell):
    """Feeds a cell what it attended to in the step before. It takes one mechanism."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: int | None = None,
        alignment_history: bool = False,
        cell_input_fn: Any = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        dtype: Any = None,
    ) -> None:
        if isinstance(attention_mechanism, list | tuple):
            raise ValueError("`lockstep run` supplies AttentionWrapper for one mechanism only.")
        super().__init__(name=name, dtype=dtype)
        self._cell, self._mechanism, self._start = cell, attention_mechanism, initial_cell_state
        self._keeps_history, self._outputs_attention = alignment_history, output_attention
        self._join = cell_input_fn or (lambda x, attention: tf.concat([x, attention], -1))
        if attention_layer_size:
            options = {"name": "attention_layer", "use_bias": False, "dtype": self._mechanism.dtype}
            attention_layer = tf.layers.Dense(attention_layer_size, **options)
        self._layer, self._width = attention_layer, int(self._mechanism.values.shape[-1])
        if attention_layer is not None:
            shape = [None, cell.output_size + self._width]
            self._width = int(attention_layer.compute_output_shape(shape)[-1])

    @property
    def output_size(self) -> Any:
        return self._width if self._outputs_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        steps, scalar = self._mechanism.alignments_size, tf.TensorShape([])
        history = steps if self._keeps_history else ()
        return AttentionWrapperState(
            self._cell.state_size, self._width, scalar, steps, history, steps
        )

    def zero_state(self, batch_size: Any, dtype: Any) -> AttentionWrapperState:
        start = self._cell.zero_state(batch_size, dtype) if self._start is None else self._start
        weights = self._mechanism.initial_alignments(batch_size, dtype)
        history = ()
        if self._keeps_history:
            history = tf.TensorArray(dtype, 0, dynamic_size=True, element_shape=weights.shape)
        attention, time = tf.zeros([batch_size, self._width], dtype), tf.zeros([], tf.int32)
        return AttentionWrapperState(start, attention, time, weights, history, weights)

    def call(self, inputs: Any, state: AttentionWrapperState) -> tuple[Any, AttentionWrapperState]:
        output, inner = self._cell(self._join(inputs, state.attention), state.cell_state)
        weights, carried = self._mechanism(output, state=state.attention_state)
        attention = tf.matmul(weights[:, None], self._mechanism.values)[:, 0]
        if self._layer is not None:
            attention = self._layer(tf.concat([output, attention], 1))
        history = state.alignment_history.write(state.time, weights) if self._keeps_history else ()
        after = AttentionWrapperState(inner, attention, state.time + 1, weights, history, carried)
        return attention if self._outputs_attention else output, after
