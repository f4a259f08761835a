"""Keras's convolutions, with quicker ways on a CPU. A GPU's library already chooses its own.

With dilation or groups they run as Keras's own.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tf_keras

from tf2.speed import flat_maps, winograd
from tf2.speed.choice import is_on

# With fewer channels, Winograd's transforms cost what its products save.
_FEWEST_CHANNELS = 128


class Conv2D(tf_keras.layers.Conv2D):
    """`exact_zeros` rules out Winograd's method, which turns a gradient of 0 into rounding noise.

    Such gradients are common behind a ReLU, and Adam would enlarge the noise to a whole step.
    """

    def __init__(self, *args: Any, exact_zeros: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.exact_zeros = exact_zeros

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        outputs = self._quickest(inputs, training)(inputs, tf.convert_to_tensor(self.kernel))
        # After `bias_add`, oneDNN would take both weights' gradients in one slower op.
        return self.activation(outputs + self.bias if self.use_bias else outputs)

    def _quickest(self, inputs: tf.Tensor, training: bool) -> Callable[..., tf.Tensor]:
        if not _may_be_replaced(self, inputs):
            return self.convolution_op
        if flat_maps.suits(inputs, self.strides) and is_on("flat_maps"):
            return lambda images, kernel: flat_maps.convolve(images, kernel, *self.strides)
        if training and _is_wide(self) and not self.exact_zeros and is_on("winograd"):
            if self.kernel_size + self.strides == (3, 3, 1, 1):
                return winograd.convolve
            if _scales_by_two(self, inputs) and not any(size % 2 for size in inputs.shape[1:3]):
                return winograd.halve
        return self.convolution_op


class Conv2DTranspose(tf_keras.layers.Conv2DTranspose):
    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        is_suited = _is_wide(self) and _scales_by_two(self, inputs) and not self.use_bias
        if training and is_suited and _may_be_replaced(self, inputs) and is_on("winograd"):
            return self.activation(winograd.double(inputs, tf.convert_to_tensor(self.kernel)))
        return super().call(inputs)


def _may_be_replaced(layer: tf_keras.layers.Conv2D, inputs: tf.Tensor) -> bool:
    is_plain = (layer.padding, layer.dilation_rate, layer.groups) == ("same", (1, 1), 1)
    return is_plain and inputs.dtype == tf.float32


def _is_wide(layer: tf_keras.layers.Conv2D) -> bool:
    return min(layer.kernel.shape[2:]) >= _FEWEST_CHANNELS


def _scales_by_two(layer: tf_keras.layers.Conv2D, inputs: tf.Tensor) -> bool:
    is_known = inputs.shape[1:3].is_fully_defined()
    return is_known and layer.kernel_size + layer.strides == (4, 4, 2, 2)
