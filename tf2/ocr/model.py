"""The fully convolutional recogniser and its TF1 names."""

from typing import Any

import tensorflow as tf
import tf_keras

from lockstep_common.ocr.settings import HEIGHT
from tf2.checkpoints.name_map import NameMap, layer_names
from tf2.faithful import BatchNorm
from tf2.speed.functions import leaky_relu
from tf2.speed.layers import Conv2D

Taps = dict[str, tf.Tensor]
_WIDTHS = (32, 64, 128, 256, 512)


def _convolution(filters: int, size: Any = 3, strides: Any = 1) -> Conv2D:
    return Conv2D(filters, size, strides, padding="same", kernel_initializer="glorot_normal")


def _act(x: tf.Tensor, training: bool) -> tf.Tensor:
    return leaky_relu(x, 0.1, training)


class _Block(tf_keras.layers.Layer):
    """Two convolutions and a pool. All but the first block normalise, and may repeat the second."""

    def __init__(self, number: int, recurrent: bool, update_statistics: bool) -> None:
        super().__init__(name=f"block{number}")
        filters = _WIDTHS[number - 1]
        self.number = number
        self.first, self.second = _convolution(filters), _convolution(filters)
        self.norm = None
        if number > 1:
            self.norm = BatchNorm(momentum=0.9, epsilon=1e-3, update_statistics=update_statistics)
        self.repeats = recurrent and number > 1

    def call(self, x: tf.Tensor, training: bool = False) -> Taps:
        taps = {}
        first, second = f"{self.name}/conv{self.number}_1", f"{self.name}/conv{self.number}_2"
        x = taps[first] = _act(self.first(x), training)
        if self.norm is not None:
            x = taps[f"{self.name}/batch_normalization"] = self.norm(x, training=training)
        x = self.second(x)
        # The original left block 4's activation out.
        x = taps[second] = x if self.number == 4 else _act(x, training)
        if self.repeats:
            x = taps[f"{second}_again"] = _act(self.second(x), training)
        strides = (2, 2 if self.number <= 2 else 1)
        taps[f"{self.name}/pool"] = tf.nn.max_pool2d(x, 2, strides, "SAME")
        return taps

    def name_map(self) -> NameMap:
        names = layer_names(f"{self.name}/conv{self.number}_1", self.first)
        if self.norm is not None:
            names |= layer_names(f"{self.name}/batch_normalization", self.norm)
        return names | layer_names(f"{self.name}/conv{self.number}_2", self.second)


class Recognizer(tf_keras.Model):
    """Maps images `[batch, 32, width, 3]` in ±0.5 to logits `[batch, ⌈width / 4⌉, classes]`."""

    def __init__(
        self, num_classes: int = 63, recurrent: bool = True, update_statistics: bool = False
    ) -> None:
        super().__init__(name="recognizer")
        self.blocks = [_Block(number, recurrent, update_statistics) for number in (1, 2, 3, 4)]
        self.collapse = _convolution(_WIDTHS[4], (2, 3), strides=(2, 1))
        self.context = _convolution(_WIDTHS[4], (1, 5))
        self.classify = _convolution(num_classes, (1, 7))
        self(tf.zeros([2, HEIGHT, 4, 3]))

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.run(images, training)[0]

    def run(self, images: tf.Tensor, training: bool) -> tuple[tf.Tensor, Taps]:
        """Returns the logits, and each layer's output."""
        x = images
        taps: Taps = {}
        for block in self.blocks:
            taps |= block(x, training=training)
            x = taps[f"{block.name}/pool"]
        x = taps["block5/conv5_1"] = _act(self.collapse(x), training)
        x = taps["block5/conv5_2"] = _act(self.context(x), training)
        x = taps["block5/conv5_3"] = self.classify(x)
        return tf.cast(tf.squeeze(x, axis=1), tf.float32), taps

    def name_map(self) -> NameMap:
        names: NameMap = {}
        for block in self.blocks:
            names |= block.name_map()
        for number, layer in enumerate((self.collapse, self.context, self.classify), start=1):
            names |= layer_names(f"block5/conv5_{number}", layer)
        return names
