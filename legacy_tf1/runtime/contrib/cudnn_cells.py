"""The cells that compute on any device what cuDNN's layers did, and restore their checkpoints."""

from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.contrib.sequences import LSTMBlockCell


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, forget_bias=0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class CudnnCompatibleGRUCell(tf.nn.rnn_cell.GRUCell):
    """Its reset gate acts after the product with the state, and not before."""

    def __init__(self, num_units: int, reuse: Any = None, kernel_initializer: Any = None) -> None:
        super().__init__(num_units, reuse=reuse, kernel_initializer=kernel_initializer)

    def build(self, inputs_shape: Any) -> None:
        def weights(scope: str, rows: int, columns: int, bias: float = 0.0) -> tuple[Any, Any]:
            start = tf.constant_initializer(bias)
            return (
                self.add_weight(
                    f"{scope}/kernel", [rows, columns], initializer=self._kernel_initializer
                ),
                self.add_weight(f"{scope}/bias", [columns], initializer=start),
            )

        depth, units = int(inputs_shape[-1]), self._num_units
        self._gates = weights("gates", depth + units, 2 * units, bias=1.0)
        self._from_input = weights("candidate/input_projection", depth, units)
        self._from_state = weights("candidate/hidden_projection", units, units)
        self.built = True

    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        gates = tf.sigmoid(tf.nn.xw_plus_b(tf.concat([inputs, state], 1), *self._gates))
        reset, keep = tf.split(gates, 2, 1)
        recalled = reset * tf.nn.xw_plus_b(state, *self._from_state)
        candidate = tf.tanh(tf.nn.xw_plus_b(inputs, *self._from_input) + recalled)
        output = keep * state + (1 - keep) * candidate
        return output, output
