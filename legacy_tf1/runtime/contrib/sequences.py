"""The block LSTMs and stacked RNNs of `tf.contrib.rnn`, from plain ops."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.contrib.cells import LSTMStateTuple, TwoStateCell


class LSTMBlockCell(TwoStateCell):
    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: str = "lstm_cell",
    ) -> None:
        super().__init__(num_units, num_units, _reuse=reuse, dtype=dtype, name=name)
        self._forget_bias, self._cell_clip, self._use_peephole = (
            forget_bias,
            cell_clip,
            use_peephole,
        )

    def __call__(self, inputs: Any, *more: Any, **options: Any) -> Any:
        # Its variables are made in `build`, so a later call reuses them under any scope.
        return tf.layers.Layer.__call__(self, inputs, *more, **options)

    def build(self, inputs_shape: Any) -> None:
        units = self._num_units
        self._kernel = self.add_weight("kernel", [int(inputs_shape[-1]) + units, 4 * units])
        self._bias = self.add_weight("bias", [4 * units], initializer=tf.zeros_initializer())
        gates = "ifo" if self._use_peephole else ""
        self._peepholes = {gate: self.add_weight(f"w_{gate}_diag", [units]) for gate in gates}
        self.built = True

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        def opened(gate: str, level: Any, memory: Any) -> Any:
            return tf.sigmoid(level + memory * self._peepholes[gate] if self._peepholes else level)

        memory, previous = state
        levels = tf.nn.bias_add(tf.concat([inputs, previous], 1) @ self._kernel, self._bias)
        write, candidate, forget, show = tf.split(levels, 4, 1)
        kept = opened("f", forget + self._forget_bias, memory) * memory
        memory = kept + opened("i", write, memory) * tf.tanh(candidate)
        if self._cell_clip and self._cell_clip > 0:  # The fused op's gradient ignored the clipping.
            clipped = tf.clip_by_value(memory, -self._cell_clip, self._cell_clip)
            memory += tf.stop_gradient(clipped - memory)
        output = opened("o", show, memory) * tf.tanh(memory)
        return output, LSTMStateTuple(memory, output)


class LSTMBlockFusedCell(LSTMBlockCell):
    """Takes a whole sequence, with time on its first axis."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(num_units, forget_bias, cell_clip, use_peephole, dtype, reuse, name)
        self.num_units = num_units

    def call(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None
    ) -> tuple[Any, Any]:
        step = TwoStateCell(self._num_units, self._num_units)
        step.call = super().call
        start = None if initial_state is None else LSTMStateTuple(*initial_state)
        return tf.nn.dynamic_rnn(step, inputs, sequence_length, start, dtype, time_major=True)


class TimeReversedFusedRNN:
    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
        scope: Any = None,
    ) -> tuple[Any, Any]:
        def reverse(x: Any) -> Any:
            if sequence_length is None:
                return tf.reverse(x, [0])
            return tf.reverse_sequence(x, sequence_length, seq_axis=0, batch_axis=1)

        given = {"initial_state": initial_state, "sequence_length": sequence_length}
        outputs, state = self._cell(reverse(inputs), dtype=dtype, scope=scope, **given)
        return reverse(outputs), state


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Any = None,
    swap_memory: bool = False,
) -> tuple[Any, Any, Any]:
    def level(x: Any, cells: Any, starts: Any) -> tuple[Any, ...]:
        outputs, states = tf.nn.bidirectional_dynamic_rnn(
            *cells, x, sequence_length, *starts, dtype, parallel_iterations, swap_memory, time_major
        )
        return tf.concat(outputs, 2), *states

    return _stacked(level, inputs, cells_fw, cells_bw, initial_states_fw, initial_states_bw, scope)


def stack_bidirectional_rnn(
    cells_fw: Sequence[Any],
    cells_bw: Sequence[Any],
    inputs: Any,
    initial_states_fw: Any = None,
    initial_states_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    def level(x: Any, cells: Any, starts: Any) -> tuple[Any, ...]:
        here = tf.get_variable_scope()
        return tf.nn.static_bidirectional_rnn(*cells, x, *starts, dtype, sequence_length, here)

    return _stacked(level, inputs, cells_fw, cells_bw, initial_states_fw, initial_states_bw, scope)


def _stacked(
    level: Callable[..., tuple[Any, ...]],
    x: Any,
    forward: Sequence[Any],
    backward: Sequence[Any],
    forward_starts: Any,
    backward_starts: Any,
    scope: Any,
) -> tuple[Any, Any, Any]:
    states = []
    with tf.variable_scope(scope or "stack_bidirectional_rnn"):
        for index, cells in enumerate(zip(forward, backward, strict=True)):
            starts = [side[index] if side else None for side in (forward_starts, backward_starts)]
            with tf.variable_scope(f"cell_{index}"):
                x, *ends = level(x, cells, starts)
            states.append(ends)
    forward_ends, backward_ends = zip(*states, strict=True)
    return x, forward_ends, backward_ends
