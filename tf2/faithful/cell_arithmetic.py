"""The arithmetic of TF1's recurrent cells, with their weights in TF1's layout, for either Keras."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf2.faithful.variables import tf_variable

Stepped = tuple[tf.Tensor, list[tf.Tensor]]
"""A cell's output, and its new state."""


class LstmArithmetic:
    """`tf.nn.rnn_cell.LSTMCell` and `BasicLSTMCell`. The state is `[c, h]`, as in TF1."""

    add_weight: Callable[..., Any]

    def __init__(
        self,
        units: int,
        forget_bias: float = 1.0,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        kernel_initializer: Any = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.forget_bias, self.use_peepholes = units, forget_bias, use_peepholes
        self.cell_clip, self.num_proj, self.proj_clip = cell_clip, num_proj, proj_clip
        self.kernel_initializer = kernel_initializer
        self.state_size, self.output_size = [units, num_proj or units], num_proj or units

    def build(self, input_shape: Any) -> None:
        def add(name: str, *shape: int, initializer: Any = self.kernel_initializer) -> Any:
            return self.add_weight(name=name, shape=shape, initializer=initializer)

        self.kernel = add("kernel", input_shape[-1] + self.output_size, 4 * self.units)
        self.bias = add("bias", 4 * self.units, initializer="zeros")
        if self.use_peepholes:
            self.w_f_diag = add("w_f_diag", self.units)
            self.w_i_diag = add("w_i_diag", self.units)
            self.w_o_diag = add("w_o_diag", self.units)
        if self.num_proj:
            self.projection_kernel = add("projection_kernel", self.units, self.num_proj)
        self.built = True

    def call(self, inputs: tf.Tensor, states: Sequence[tf.Tensor]) -> Stepped:
        c, h = states
        gates = tf.nn.bias_add(tf.matmul(tf.concat([inputs, h], 1), self.kernel), self.bias)
        entry, candidate, forget, output = tf.split(gates, 4, axis=1)
        forget += self.forget_bias
        if self.use_peepholes:
            forget += tf_variable(self.w_f_diag) * c
            entry += tf_variable(self.w_i_diag) * c
        c = _clipped(
            tf.sigmoid(forget) * c + tf.sigmoid(entry) * tf.tanh(candidate), self.cell_clip
        )
        if self.use_peepholes:
            output += tf_variable(self.w_o_diag) * c
        h = tf.sigmoid(output) * tf.tanh(c)
        if self.num_proj:
            h = _clipped(tf.matmul(h, self.projection_kernel), self.proj_clip)
        return h, [c, h]

    def get_config(self) -> dict[str, Any]:
        names = ("units", "forget_bias", "use_peepholes", "cell_clip", "num_proj", "proj_clip")
        return super().get_config() | {name: getattr(self, name) for name in names}  # type: ignore[misc]


def _clipped(values: tf.Tensor, limit: float | None) -> tf.Tensor:
    return values if limit is None else tf.clip_by_value(values, -limit, limit)
