"""The embedding network and its TF1 names."""

import string

import tensorflow as tf
import tf_keras

from lockstep_common.arcface.settings import EMBEDDING_SIZE, IMAGE_SIZE
from tf2.checkpoints.name_map import NameMap, layer_names
from tf2.faithful import BatchNorm
from tf2.speed.functions import Dense
from tf2.speed.layers import Conv2D

Taps = dict[str, tf.Tensor]

_UNITS_AND_WIDTHS = {2: (3, 64), 3: (4, 128), 4: (6, 256), 5: (3, 512)}
_EXPANSION = 4


class _ConvNorm(tf_keras.layers.Layer):
    """A convolution and its batch norm, which TF1 called `conv<label>` and `bn<label>`."""

    def __init__(self, label: str, filters: int, size: int) -> None:
        super().__init__(name=f"conv{label}".replace("/", "_"))
        self.conv_scope, self.norm_scope = f"conv{label}", f"bn{label}"
        self.conv = Conv2D(filters, size, padding="same", use_bias=False)
        self.norm = BatchNorm(momentum=0.99, epsilon=1e-3)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.norm(self.conv(x), training=training)

    def tapped(self, x: tf.Tensor, training: bool, taps: Taps) -> tf.Tensor:
        taps[self.norm_scope] = self(x, training=training)
        return taps[self.norm_scope]

    def name_map(self) -> NameMap:
        return layer_names(self.conv_scope, self.conv) | layer_names(self.norm_scope, self.norm)


class _Bottleneck(tf_keras.layers.Layer):
    def __init__(self, label: str, width: int, halves: bool) -> None:
        super().__init__(name=f"unit{label}")
        wide = _EXPANSION * width
        self.reduce = _ConvNorm(f"{label}_1x1_reduce", width, 1)
        self.middle = _ConvNorm(f"{label}_3x3", width, 3)
        self.increase = _ConvNorm(f"{label}_1x1_increase", wide, 1)
        self.shortcut = _ConvNorm(f"{label}_1x1_shortcut", wide, 1) if halves else None

    def call(self, x: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, Taps]:
        taps: Taps = {}
        if self.shortcut is not None:
            # Both 1×1 convolutions have stride 2. Dropping the pixels once is quicker.
            x = tf.nn.max_pool2d(x, 1, 2, "SAME")
        branch = tf.nn.relu(self.reduce.tapped(x, training, taps))
        branch = tf.nn.relu(self.middle.tapped(branch, training, taps))
        branch = self.increase.tapped(branch, training, taps)
        if self.shortcut is not None:
            x = self.shortcut.tapped(x, training, taps)
        return tf.nn.relu(branch + x), taps

    def name_map(self) -> NameMap:
        names = self.reduce.name_map() | self.middle.name_map() | self.increase.name_map()
        return names if self.shortcut is None else names | self.shortcut.name_map()


class ResNet50(tf_keras.Model):
    """Maps BGR faces `[batch, 112, 112, 3]` in ±1 to embeddings `[batch, 512]` of any length."""

    def __init__(self, zero_init_residual: bool = False) -> None:
        super().__init__(name="resnet50")
        self.stem = _ConvNorm("1_1/3x3_s1", 64, 7)  # 7×7, whatever the name says.
        self.units = [
            _Bottleneck(f"{stage}_{stage - 1}{letter}", width, halves=letter == "a")
            for stage, (count, width) in _UNITS_AND_WIDTHS.items()
            for letter in string.ascii_lowercase[:count]
        ]
        self.flatten = tf_keras.layers.Flatten()
        self.dense = Dense(EMBEDDING_SIZE)
        self.norm = BatchNorm(momentum=0.99, epsilon=1e-3, dtype="float32")
        self(tf.zeros([2, IMAGE_SIZE, IMAGE_SIZE, 3]))
        if zero_init_residual:
            # Each unit then starts as its shortcut, and the network as a shallow one.
            for gamma in (unit.increase.norm.gamma for unit in self.units):
                gamma.assign(tf.zeros_like(gamma))

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.run(images, training)[0]

    def run(self, images: tf.Tensor, training: bool) -> tuple[tf.Tensor, Taps]:
        """Returns the embeddings, and each batch norm's output."""
        taps: Taps = {}
        x = tf.nn.relu(self.stem.tapped(images, training, taps))
        for unit in self.units:
            x, unit_taps = unit(x, training=training)
            taps |= unit_taps
        taps["fbn"] = self.norm(self.dense(self.flatten(x)), training=training)
        return taps["fbn"], taps

    def name_map(self) -> NameMap:
        names = self.stem.name_map()
        for unit in self.units:
            names |= unit.name_map()
        return names | layer_names("fc1", self.dense) | layer_names("fbn", self.norm)
