"""TF1's recurrent cells, with their weights' layout, and the loops that run them."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf2.faithful.program import initializers, scopes
from tf2.faithful.program.layers import Layer, activated

Stepped = tuple[Any, Any]
"""A cell's output, and its new state."""
_ZEROS = initializers.zeros()


class LSTMStateTuple(collections.namedtuple("LSTMStateTuple", ("c", "h"))):
    __slots__ = ()
    dtype = property(lambda self: self.c.dtype)


class RNNCell(Layer):
    """A subclass gives `state_size`, `output_size` and `call(inputs, state)`."""

    state_size: Any
    output_size: Any

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Stepped:  # type: ignore[override]
        if not hasattr(self, "_scope"):  # Old cells often leave out `super().__init__()`.
            Layer.__init__(self)
        return super().__call__(inputs, state, scope=scope)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        def zeros(size: Any) -> tf.Tensor:
            return tf.zeros([batch_size, *tf.TensorShape(size).as_list()], dtype)

        return tf.nest.map_structure(zeros, self.state_size)

    def _affine(
        self, prefix: str, parts: list[Any], size: int, kernel: Any = None, bias: Any = _ZEROS
    ) -> tf.Tensor:
        joined = tf.concat(parts, 1)
        matrix = self.add_weight(f"{prefix}kernel", [joined.shape[1], size], initializer=kernel)
        return tf.nn.bias_add(
            tf.matmul(joined, matrix), self.add_weight(f"{prefix}bias", [size], initializer=bias)
        )


class BasicRNNCell(RNNCell):
    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
    ):
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self.state_size = self.output_size = self._num_units = num_units
        self._activation = activation or tf.tanh

    def call(self, inputs: Any, state: Any) -> Stepped:
        output = activated(self._affine("", [inputs, state], self._num_units), self._activation)
        return output, output


class GRUCell(RNNCell):
    """Unlike Keras's, it resets the state before the product, and its gates' bias starts at 1."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self.state_size = self.output_size = self._num_units = num_units
        self._activation, self._kernel, self._bias = (
            activation or tf.tanh,
            kernel_initializer,
            bias_initializer,
        )

    def call(self, inputs: Any, state: Any) -> Stepped:
        units = self._num_units
        gates = self._affine(
            "gates/", [inputs, state], 2 * units, self._kernel, self._bias or initializers.ones()
        )
        reset, kept = tf.split(tf.sigmoid(gates), 2, 1)
        candidate = self._affine(
            "candidate/", [inputs, reset * state], units, self._kernel, self._bias or _ZEROS
        )
        output = kept * state + (1 - kept) * activated(candidate, self._activation)
        return output, output


class LSTMCell(RNNCell):
    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: Any = None,
        initializer: Any = None,
        num_proj: Any = None,
        proj_clip: Any = None,
        *,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self._num_units, self._num_proj, self._has_peepholes = num_units, num_proj, use_peepholes
        self._cell_clip, self._proj_clip, self._initializer = cell_clip, proj_clip, initializer
        self._forget_bias, self._is_tuple = forget_bias, state_is_tuple
        self._activation = activation or tf.tanh
        self.output_size = num_proj or num_units
        sizes = LSTMStateTuple(num_units, self.output_size)
        self.state_size = sizes if state_is_tuple else sum(sizes)

    def call(self, inputs: Any, state: Any) -> Stepped:
        units = self._num_units
        c, h = state if self._is_tuple else tf.split(state, [units, self.output_size], 1)
        gates = self._affine("", [inputs, h], 4 * units, self._initializer)
        entry, candidate, forget, output = tf.split(gates, 4, 1)
        forget += self._forget_bias
        if self._has_peepholes:
            forget += self._own("w_f_diag", units) * c
            entry += self._own("w_i_diag", units) * c
        c = c * tf.sigmoid(forget) + tf.sigmoid(entry) * activated(candidate, self._activation)
        c = _clipped(c, self._cell_clip)
        if self._has_peepholes:
            output += self._own("w_o_diag", units) * c
        h = activated(c, self._activation) * tf.sigmoid(output)
        if self._num_proj:
            h = _clipped(
                tf.matmul(h, self._own("projection/kernel", units, self._num_proj)), self._proj_clip
            )
        return h, LSTMStateTuple(c, h) if self._is_tuple else tf.concat([c, h], 1)

    def _own(self, name: str, *shape: int) -> tf.Variable:
        return self.add_weight(name, shape, initializer=self._initializer)


def _clipped(values: tf.Tensor, limit: Any) -> tf.Tensor:
    return values if limit is None else tf.clip_by_value(values, -limit, limit)


class BasicLSTMCell(LSTMCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(
            num_units,
            forget_bias=forget_bias,
            state_is_tuple=state_is_tuple,
            activation=activation,
            reuse=reuse,
            **options,
        )


class MultiRNNCell(RNNCell):
    def __init__(self, cells: Sequence[Any], state_is_tuple: bool = True) -> None:
        super().__init__()
        self._cells, self._is_tuple = cells, state_is_tuple
        sizes = tuple(cell.state_size for cell in cells)
        self.state_size = sizes if state_is_tuple else sum(sizes)
        self.output_size = cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self._is_tuple:
            return super().zero_state(batch_size, dtype)
        return tuple(cell.zero_state(batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> Stepped:
        parts = state if self._is_tuple else tf.split(state, [c.state_size for c in self._cells], 1)
        states = []
        for number, (cell, part) in enumerate(zip(self._cells, parts, strict=True)):
            with scopes.scope(f"cell_{number}"):
                inputs, own = cell(inputs, part)
            states.append(own)
        return inputs, tuple(states) if self._is_tuple else tf.concat(states, 1)


class _Wrapper(RNNCell):
    def __init__(self, cell: Any) -> None:
        super().__init__()
        self._cell = self.wrapped_cell = cell
        self.state_size, self.output_size = cell.state_size, cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)


class DropoutWrapper(_Wrapper):
    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        *,
        seed: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(cell)
        self._kept, self._seed = (input_keep_prob, output_keep_prob, state_keep_prob), seed

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Stepped:  # type: ignore[override]
        output, state = self._cell(self._dropped(inputs, self._kept[0]), state, scope=scope)
        return self._dropped(output, self._kept[1]), self._dropped(state, self._kept[2])

    def _dropped(self, value: Any, kept: Any) -> Any:
        if not tf.is_tensor(kept) and kept >= 1:
            return value
        if isinstance(value, LSTMStateTuple):  # The memory is spared.
            return LSTMStateTuple(value.c, self._dropped(value.h, kept))
        if isinstance(value, list | tuple):
            return type(value)(self._dropped(part, kept) for part in value)
        return tf.nn.dropout(value, 1.0 - kept, seed=self._seed)


class ResidualWrapper(_Wrapper):
    def __init__(self, cell: Any, residual_fn: Any = None) -> None:
        super().__init__(cell)
        self._join = residual_fn or (lambda a, b: tf.nest.map_structure(tf.add, a, b))

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Stepped:  # type: ignore[override]
        output, state = self._cell(inputs, state, scope=scope)
        return self._join(inputs, output), state


def _stepped(cell: Any, inputs: Any, state: Any, time: Any, lengths: Any) -> Stepped:
    """Past the end of its sequence, a row gives zeros and keeps its state."""
    output, following = cell(inputs, state)
    if lengths is None:
        return output, following

    def choose(old: Any, new: Any) -> Any:
        is_row_wise = (
            tf.is_tensor(new) and not isinstance(new, tf.TensorArray) and new.shape.rank != 0
        )
        return tf.raw_ops.Select(condition=time >= lengths, x=old, y=new) if is_row_wise else new

    kept = map(choose, tf.nest.flatten(state), tf.nest.flatten(following))
    output = tf.nest.map_structure(lambda part: choose(tf.zeros_like(part), part), output)
    return output, tf.nest.pack_sequence_as(following, list(kept))


def _size(x: tf.Tensor, axis: int) -> Any:
    return tf.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]


def _swapped(values: Any) -> Any:
    return tf.nest.map_structure(lambda x: tf.transpose(x, [1, 0, *range(2, x.shape.rank)]), values)


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: Any = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> Stepped:
    """Runs a cell over `[batch, time, ...]`, and returns all outputs and the last state."""
    inputs = tf.nest.map_structure(tf.convert_to_tensor, inputs)
    inputs = inputs if time_major else _swapped(inputs)
    first = tf.nest.flatten(inputs)[0]
    steps, lengths = (
        _size(first, 0),
        None if sequence_length is None else tf.cast(sequence_length, tf.int32),
    )
    state = cell.zero_state(_size(first, 1), dtype) if initial_state is None else initial_state
    kind = dtype or tf.nest.flatten(state)[0].dtype
    slices = [
        tf.TensorArray(x.dtype, steps, element_shape=x.shape[1:]).unstack(x)
        for x in tf.nest.flatten(inputs)
    ]
    shapes = [
        tf.TensorShape([first.shape[1]]).concatenate(tf.TensorShape(size))
        for size in tf.nest.flatten(cell.output_size)
    ]

    def body(time: tf.Tensor, written: list[Any], flat: list[Any]) -> Any:
        given = tf.nest.pack_sequence_as(inputs, [array.read(time) for array in slices])
        output, following = _stepped(
            cell, given, tf.nest.pack_sequence_as(state, flat), time, lengths
        )
        pairs = zip(written, tf.nest.flatten(output), strict=True)
        kept = [
            tf.ensure_shape(new, old.shape) if isinstance(old, tf.Tensor) else new
            for old, new in zip(flat, tf.nest.flatten(following), strict=True)
        ]
        return time + 1, [array.write(time, part) for array, part in pairs], kept

    arrays = [tf.TensorArray(kind, steps, element_shape=shape) for shape in shapes]
    with scopes.scope(scope or "rnn"):
        start = 0, arrays, tf.nest.flatten(state)
        _, arrays, last = tf.while_loop(
            lambda time, *_: time < steps, body, start, maximum_iterations=steps
        )
    stacked = [
        tf.ensure_shape(a.stack(), first.shape[:1] + s) for a, s in zip(arrays, shapes, strict=True)
    ]
    outputs = tf.nest.pack_sequence_as(cell.output_size, stacked)
    return outputs if time_major else _swapped(outputs), tf.nest.pack_sequence_as(state, last)


def _both_ways(
    scope: Any, forward: Callable[[Any], Stepped], backward: Callable[[Any], Stepped]
) -> tuple[Stepped, Stepped]:
    with scopes.scope(scope or "bidirectional_rnn"):
        with scopes.scope("fw") as own:
            there = forward(own)
        with scopes.scope("bw") as own:
            return there, backward(own)


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: Any = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> Stepped:
    time = 0 if time_major else 1

    def reverse(x: tf.Tensor) -> tf.Tensor:
        if sequence_length is None:
            return tf.reverse(x, [time])
        return tf.reverse_sequence(x, sequence_length, time, 1 - time)

    def run(cell: Any, x: Any, state: Any) -> Callable[[Any], Stepped]:
        return lambda own: dynamic_rnn(
            cell, x, sequence_length, state, dtype, time_major=time_major, scope=own
        )

    backwards = tf.nest.map_structure(reverse, inputs)
    there, back = _both_ways(
        scope, run(cell_fw, inputs, initial_state_fw), run(cell_bw, backwards, initial_state_bw)
    )
    return (there[0], tf.nest.map_structure(reverse, back[0])), (there[1], back[1])


def static_rnn(
    cell: Any,
    inputs: Sequence[Any],
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> Stepped:
    """Runs a cell over a list with one tensor for each step."""
    rows = _size(tf.nest.flatten(inputs)[0], 0)
    state = cell.zero_state(rows, dtype) if initial_state is None else initial_state
    outputs, lengths = [], None if sequence_length is None else tf.cast(sequence_length, tf.int32)
    with scopes.scope(scope or "rnn"):
        for time, given in enumerate(inputs):
            output, state = _stepped(cell, given, state, time, lengths)
            outputs.append(output)
    return outputs, state


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Sequence[Any],
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    def reverse(steps: Sequence[Any]) -> list[Any]:
        if sequence_length is None:
            return list(steps[::-1])
        return tf.unstack(tf.reverse_sequence(tf.stack(steps), sequence_length, 0, 1))

    there, back = _both_ways(
        scope,
        lambda own: static_rnn(cell_fw, inputs, initial_state_fw, dtype, sequence_length, own),
        lambda own: static_rnn(
            cell_bw, reverse(inputs), initial_state_bw, dtype, sequence_length, own
        ),
    )
    pairs = zip(there[0], reverse(back[0]), strict=True)
    return [tf.concat(pair, -1) for pair in pairs], there[1], back[1]
