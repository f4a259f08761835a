"""The encoder, the decoder and the critic, with their TF1 names. Images are from 0 to 255."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras

from lockstep_common.dnagan.settings import CODE_CHANNELS, CODE_STRIDE, Settings
from tf2.checkpoints.name_map import NameMap, layer_names
from tf2.faithful import BatchNorm

Taps = dict[str, tf.Tensor]


def _normal() -> tf_keras.initializers.Initializer:
    return tf_keras.initializers.RandomNormal(stddev=0.02)


class _Stage(tf_keras.layers.Layer):
    """Halves the size, or doubles it if `transposed`, and perhaps normalises."""

    def __init__(self, name: str, filters: int, normalised: bool, transposed: bool = False) -> None:
        super().__init__(name=name)
        kind = tf_keras.layers.Conv2DTranspose if transposed else tf_keras.layers.Conv2D
        self.convolution = kind(filters, 4, 2, "same", use_bias=False, kernel_initializer=_normal())
        self.norm = BatchNorm(momentum=0.99, epsilon=1e-3) if normalised else None

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = self.convolution(x)
        return x if self.norm is None else self.norm(x, training=training)


class _Network(tf_keras.Model):
    stages: Sequence[_Stage]

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.run(inputs, training)[0]

    def run(self, inputs: tf.Tensor, training: bool) -> tuple[tf.Tensor, Taps]:
        """The result, and each layer's output."""
        raise NotImplementedError

    def name_map(self) -> NameMap:
        names: NameMap = {}
        for stage in self.stages:
            scope = f"{self.name}/{stage.name}"
            names |= layer_names(scope, stage.convolution, kernel="W")
            if stage.norm is not None:
                names |= layer_names(f"{scope}/batch_normalization", stage.norm)
        return names


class _Downsampler(_Network):
    def __init__(self, name: str, widths: Sequence[int]) -> None:
        super().__init__(name=name)
        self.stages = [_Stage(f"conv{n}", width, n > 1) for n, width in enumerate(widths, start=1)]

    def run(self, inputs: tf.Tensor, training: bool) -> tuple[tf.Tensor, Taps]:
        x, taps = inputs, {}
        for stage in self.stages:
            x = tf.nn.leaky_relu(stage(x, training=training), alpha=0.2)
            taps[f"{self.name}/{stage.name}"] = x
        return x, taps


class Encoder(_Downsampler):
    """Maps images to codes `[batch, height / 8, width / 8, 512]`."""

    def __init__(self) -> None:
        super().__init__("encoder", (128, 256, CODE_CHANNELS))
        self(tf.zeros([2, CODE_STRIDE, CODE_STRIDE, 3]))

    def run(self, inputs: tf.Tensor, training: bool) -> tuple[tf.Tensor, Taps]:
        return super().run(inputs / 127.5 - 1, training)


class Decoder(_Network):
    """Maps codes to images."""

    def __init__(self) -> None:
        super().__init__(name="decoder")
        self.stages = [
            _Stage(f"deconv{n}", width, normalised=n < 3, transposed=True)
            for n, width in enumerate((512, 256, 3), start=1)
        ]
        self.bias = self.add_weight("b", [1, 1, 1, 3], initializer="zeros")
        self(tf.zeros([2, 1, 1, CODE_CHANNELS]))

    def run(self, inputs: tf.Tensor, training: bool) -> tuple[tf.Tensor, Taps]:
        x, taps = inputs, {}
        for stage in self.stages:
            x = stage(x, training=training)
            x = taps[f"decoder/{stage.name}"] = x if stage.norm is None else tf.nn.relu(x)
        return (tf.tanh(x + self.bias) + 1) * 127.5, taps

    def name_map(self) -> NameMap:
        return super().name_map() | {"decoder/b": self.bias}


class Critic(_Downsampler):
    """Maps `(images, labels)` to a score for each attribute."""

    def __init__(self, attribute_count: int, height: int, width: int) -> None:
        super().__init__("D", (128, 256, 512, 512))
        self.flatten = tf_keras.layers.Flatten()
        self.score = tf_keras.layers.Dense(attribute_count, kernel_initializer=_normal())
        self((tf.zeros([2, height, width, 3]), tf.zeros([2, attribute_count])))

    def run(self, inputs: tuple[tf.Tensor, tf.Tensor], training: bool) -> tuple[tf.Tensor, Taps]:
        images, labels = inputs
        planes = tf.tile(labels[:, tf.newaxis, tf.newaxis], [1, *images.shape[1:3], 1])
        x, taps = super().run(tf.concat([images / 127.5 - 1, planes], axis=3), training)
        taps["D/fct"] = self.score(self.flatten(x))
        return taps["D/fct"], taps

    def name_map(self) -> NameMap:
        return super().name_map() | layer_names("D/fct", self.score, kernel="W", bias="b")


class Generator(tf.Module):
    """The encoder and the decoder, and which channels of the code belong to each attribute."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(name="generator")
        self.encoder, self.decoder = Encoder(), Decoder()
        owners = np.arange(CODE_CHANNELS) // settings.piece_channels
        self.pieces = np.equal.outer(range(len(settings.attributes)), owners).astype(np.float32)
        """`[attributes, 512]`: 1 on the channels of an attribute's piece, and 0 elsewhere."""

    def cross(
        self, having: tf.Tensor, lacking: tf.Tensor, attribute: int, training: bool
    ) -> tuple[dict[str, tf.Tensor], Taps]:
        """The six kinds of image and Ax's `code`, with the layers that lead from Ax to Bx."""
        code_a, encoder_taps = self.encoder.run(having, training)
        code_b = self.encoder(lacking, training=training)
        piece = self.pieces[attribute]
        rest_a, rest_b = code_a * (1 - piece), code_b * (1 - piece)
        made = {"Ax": having, "Be": lacking, "code": code_a}
        # Each call is its own batch-norm batch, and their order is that of the moving averages.
        for kind, code in (("Ax2", code_a), ("Be2", rest_b), ("Ae", rest_a)):
            made[kind] = self.decoder(code, training=training)
        made["Bx"], decoder_taps = self.decoder.run(rest_b + code_a * piece, training)
        return made, encoder_taps | decoder_taps

    def name_map(self) -> NameMap:
        return self.encoder.name_map() | self.decoder.name_map()


class DnaGan(tf.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__(name="dnagan")
        settings.require("attributes")
        self.generator = Generator(settings)
        self.critic = Critic(len(settings.attributes), settings.height, settings.width)

    def name_map(self) -> NameMap:
        return self.generator.name_map() | self.critic.name_map()
