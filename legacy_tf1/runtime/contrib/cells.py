"""The recurrent cells and wrappers of `tf.contrib.rnn`."""

import math
from typing import Any

import tensorflow.compat.v1 as tf
import tf_slim

RNNCell: Any = tf.nn.rnn_cell.RNNCell
LSTMStateTuple = tf.nn.rnn_cell.LSTMStateTuple


def linear(
    args: Any,
    output_size: int,
    bias: bool,
    bias_initializer: Any = None,
    kernel_initializer: Any = None,
) -> Any:
    """Applies one dense layer to the inputs side by side. Its variables join the current scope."""
    parts = tf.nest.flatten(args)
    x = parts[0] if len(parts) == 1 else tf.concat(parts, 1)
    shape = [int(x.shape[1]), output_size]
    y = tf.matmul(x, tf.get_variable("kernel", shape, x.dtype, kernel_initializer))
    if not bias:
        return y
    with tf.variable_scope(tf.get_variable_scope(), auxiliary_name_scope=False) as scope:
        scope.set_partitioner(None)
        offset = tf.get_variable(
            "bias", shape[1:], x.dtype, bias_initializer or tf.zeros_initializer()
        )
    return tf.nn.bias_add(y, offset)


class TwoStateCell(RNNCell):
    """A cell with a memory and an output, as an LSTM has."""

    def __init__(self, units: int, outputs: int, **options: Any) -> None:
        super().__init__(**options)
        self._num_units, self._outputs = units, outputs

    @property
    def state_size(self) -> Any:
        return LSTMStateTuple(self._num_units, self._outputs)

    @property
    def output_size(self) -> int:
        return self._outputs


class NASCell(TwoStateCell):
    """The cell that Zoph and Le (2017) found by architecture search."""

    def __init__(
        self,
        num_units: int,
        num_proj: int | None = None,
        use_bias: bool = False,
        reuse: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, num_proj or num_units, _reuse=reuse, **kwargs)
        self._num_proj, self._use_bias = num_proj, use_bias

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, previous = state
        width = 8 * self._num_units
        recurrent = previous @ tf.get_variable(
            "recurrent_kernel", [self._outputs, width], inputs.dtype
        )
        direct = inputs @ tf.get_variable("kernel", [int(inputs.shape[1]), width], inputs.dtype)
        if self._use_bias:
            recurrent += tf.get_variable("bias", [width], inputs.dtype, tf.zeros_initializer())
        x, h = tf.split(direct, 8, 1), tf.split(recurrent, 8, 1)
        gated = tf.tanh(tf.sigmoid(x[0] + h[0]) * tf.nn.relu(x[1] + h[1]))
        memory = tf.tanh(gated + memory) * tf.tanh(
            tf.sigmoid(x[2] + h[2]) + tf.nn.relu(x[3] * h[3])
        )
        first = tf.tanh(tf.tanh(x[4] + h[4]) * tf.sigmoid(x[5] + h[5]))
        second = tf.sigmoid(tf.tanh(x[6] + h[6]) + tf.sigmoid(x[7] + h[7]))
        output = tf.tanh(memory * tf.tanh(first + second))
        if self._num_proj:
            shape = [self._num_units, self._num_proj]
            output @= tf.get_variable("projection_weights", shape, inputs.dtype)
        return output, LSTMStateTuple(memory, output)


class LayerNormBasicLSTMCell(TwoStateCell):
    """An LSTM that normalises each gate and its memory, and drops only from the new candidate."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, num_units, _reuse=reuse)
        self._forget_bias, self._activation, self._layer_norm = forget_bias, activation, layer_norm
        self._starts = {"gamma": norm_gain, "beta": norm_shift}
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        memory, previous = state
        gates = linear([inputs, previous], 4 * self._num_units, bias=False)
        if not self._layer_norm:  # Unusually, this bias starts at random.
            gates = tf.nn.bias_add(gates, tf.get_variable("bias", gates.shape[1:], gates.dtype))
        names = ("input", "transform", "forget", "output")
        write, candidate, forget, show = map(self._normalised, tf.split(gates, 4, 1), names)
        candidate = self._activation(candidate)
        if not isinstance(self._keep_prob, float) or self._keep_prob < 1:
            candidate = tf.nn.dropout(candidate, self._keep_prob, seed=self._seed)
        memory = memory * tf.sigmoid(forget + self._forget_bias) + tf.sigmoid(write) * candidate
        memory = self._normalised(memory, "state")
        output = self._activation(memory) * tf.sigmoid(show)
        return output, LSTMStateTuple(memory, output)

    def _normalised(self, x: Any, scope: str) -> Any:
        if not self._layer_norm:
            return x
        for name, start in self._starts.items():
            tf.get_variable(f"{scope}/{name}", x.shape[1:], x.dtype, tf.constant_initializer(start))
        return tf_slim.layer_norm(x, reuse=True, scope=scope)


class _Wrapper(RNNCell):
    def __init__(self, cell: Any, reuse: Any) -> None:
        super().__init__(_reuse=reuse)
        self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)


class OutputProjectionWrapper(_Wrapper):
    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse)
        self._width, self._activation = output_size, activation

    @property
    def output_size(self) -> int:
        return self._width

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        output, state = self._cell(inputs, state)
        projected = linear(output, self._width, bias=True)
        return self._activation(projected) if self._activation else projected, state


class InputProjectionWrapper(_Wrapper):
    def __init__(
        self,
        cell: Any,
        num_proj: int,
        activation: Any = None,
        input_size: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, reuse)
        self._width, self._activation = num_proj, activation

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        projected = linear(inputs, self._width, bias=True)
        return self._cell(self._activation(projected) if self._activation else projected, state)


class EmbeddingWrapper(_Wrapper):
    def __init__(
        self,
        cell: Any,
        embedding_classes: int,
        embedding_size: int,
        initializer: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, reuse)
        self._table_shape, self._initializer = [embedding_classes, embedding_size], initializer

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        unit_variance = tf.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or tf.get_variable_scope().initializer or unit_variance
        dtype = tf.nest.flatten(state)[0].dtype
        table = tf.get_variable("embedding", self._table_shape, dtype, initializer)
        return self._cell(tf.nn.embedding_lookup(table, tf.reshape(inputs, [-1])), state)
