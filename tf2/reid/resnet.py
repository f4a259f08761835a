"""Slim's ResNet-50 v1 backbone and its TF1 names."""

from collections.abc import Collection

import tensorflow as tf
import tf_keras

from tf2.checkpoints.name_map import NameMap, layer_names
from tf2.faithful import BatchNorm
from tf2.speed.layers import Conv2D

Taps = dict[str, tf.Tensor]

SCOPE = "resnet_v1_50"
# Bottleneck depth, units, and the stride of the block's last unit. Keras's strides the first.
_BLOCKS = ((64, 3, 2), (128, 4, 2), (256, 6, 2), (512, 3, 1))


class _NormalisedConvolution(tf_keras.layers.Layer):
    def __init__(self, scope: str, filters: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self.scope = scope
        # With a stride, `same` would pad by the input's size; slim pads by the kernel's.
        self.margin = size // 2 if stride > 1 else 0
        self.convolution = Conv2D(
            filters,
            size,
            stride,
            padding="valid" if stride > 1 else "same",
            use_bias=False,
            kernel_initializer="he_normal",  # Within 0.3% of slim's variance scaling.
            exact_zeros=True,
        )
        self.norm = BatchNorm(momentum=0.997, epsilon=1e-5, fused=True)
        self.keeps_statistics = False

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if self.margin:
            x = tf.pad(x, [(0, 0), (self.margin,) * 2, (self.margin,) * 2, (0, 0)])
        return self.norm(self.convolution(x), training=training and not self.keeps_statistics)

    def name_map(self) -> NameMap:
        kernel = layer_names(self.scope, self.convolution, kernel="weights")
        return kernel | layer_names(f"{self.scope}/BatchNorm", self.norm)


class _Bottleneck(tf_keras.layers.Layer):
    def __init__(self, scope: str, depth: int, stride: int, projects: bool) -> None:
        super().__init__()
        self.scope, self.stride = scope, stride
        inner = f"{scope}/bottleneck_v1"
        self.shortcut = None
        if projects:
            self.shortcut = _NormalisedConvolution(f"{inner}/shortcut", 4 * depth, 1, stride)
        self.reduce = _NormalisedConvolution(f"{inner}/conv1", depth, 1)
        self.mix = _NormalisedConvolution(f"{inner}/conv2", depth, 3, stride)
        self.expand = _NormalisedConvolution(f"{inner}/conv3", 4 * depth, 1)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        residual = tf.nn.relu(self.reduce(x, training=training))
        residual = tf.nn.relu(self.mix(residual, training=training))
        if self.shortcut is not None:
            x = self.shortcut(x, training=training)
        elif self.stride > 1:
            x = tf.nn.max_pool2d(x, 1, self.stride, "SAME")
        return tf.nn.relu(x + self.expand(residual, training=training))

    def convolutions(self) -> list[_NormalisedConvolution]:
        layers = (self.shortcut, self.reduce, self.mix, self.expand)
        return [layer for layer in layers if layer is not None]


class ResNet50(tf_keras.layers.Layer):
    """Maps images to each unit's output by TF1 scope. The last is the feature map."""

    def __init__(self) -> None:
        super().__init__(name=SCOPE)
        self.root = _NormalisedConvolution(f"{SCOPE}/conv1", 64, 7, stride=2)
        self.units = [
            _Bottleneck(
                f"{SCOPE}/block{block}/unit_{unit}",
                depth,
                stride=last_stride if unit == units else 1,
                projects=unit == 1,
            )
            for block, (depth, units, last_stride) in enumerate(_BLOCKS, start=1)
            for unit in range(1, units + 1)
        ]
        self(tf.zeros([2, 1, 1, 3]))  # Builds the layers. oneDNN is slow on a batch of one.

    def call(self, images: tf.Tensor, training: bool = False) -> Taps:
        taps = {}
        x = taps[self.root.scope] = tf.nn.relu(self.root(images, training=training))
        x = taps[f"{SCOPE}/pool1"] = tf.nn.max_pool2d(x, 3, 2, "SAME")
        for unit in self.units:
            x = taps[unit.scope] = unit(x, training=training)
        return taps

    def feature_map(self, taps: Taps) -> tf.Tensor:
        return taps[self.units[-1].scope]

    def freeze_statistics_outside(self, trained: Collection[str]) -> None:
        """Puts each batch norm whose gamma and beta are not trained in inference mode for good."""
        for layer in self._convolutions():
            layer.keeps_statistics = not any(
                f"{layer.scope}/BatchNorm/{name}" in trained for name in ("gamma", "beta")
            )

    def name_map(self) -> NameMap:
        return {n: v for layer in self._convolutions() for n, v in layer.name_map().items()}

    def _convolutions(self) -> list[_NormalisedConvolution]:
        return [self.root, *(layer for unit in self.units for layer in unit.convolutions())]
