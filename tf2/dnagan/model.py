"""The encoder, the decoder and the critic, with their TF1 names. Images are from 0 to 255."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from lockstep_common.dnagan.settings import CODE_CHANNELS, CODE_STRIDE, Settings
from tf2.checkpoints.name_map import NameMap, layer_names
from tf2.faithful import BatchNorm
from tf2.speed.functions import joined
from tf2.speed.layers import Conv2D, Conv2DTranspose


@contextlib.contextmanager
def counted_twice(network: tf.Module, calls: int) -> Iterator[None]:
    """Leaves the statistics as if the block, which calls the network `calls` times, ran twice."""
    before = [
        (moving, tf.identity(moving), norm.momentum**calls)
        for norm in _norms(network)
        for moving in (norm.moving_mean, norm.moving_variance)
    ]
    yield
    # The block maps m to kept·m + c, so a second run would move m by `kept` times as much.
    for moving, old, kept in before:
        moving.assign_add(kept * (moving - old))


@contextlib.contextmanager
def not_counted(network: tf.Module) -> Iterator[None]:
    """Uses batch statistics inside the block without recording them."""
    updating = [norm for norm in _norms(network) if norm.update_statistics]
    try:
        for norm in updating:
            norm.update_statistics = False
        yield
    finally:
        for norm in updating:
            norm.update_statistics = True


def _norms(network: tf.Module) -> list[BatchNorm]:
    return [module for module in network.submodules if isinstance(module, BatchNorm)]


Taps = dict[str, tf.Tensor]
Results = list[tuple[tf.Tensor, Taps]]
"""For each batch, the network's result and each layer's output."""

_WIDTHS = (128, 256, 512)

_DECODED_KINDS = ("Ax2", "Be2", "Ae", "Bx")


def _normal() -> tf_keras.initializers.Initializer:
    return tf_keras.initializers.RandomNormal(stddev=0.02)


class _Stage(tf_keras.layers.Layer):
    """Halves the size, or doubles it if `transposed`, and perhaps normalises."""

    def __init__(self, name: str, filters: int, normalised: bool, transposed: bool = False) -> None:
        super().__init__(name=name)
        kind = Conv2DTranspose if transposed else Conv2D
        self.convolution = kind(filters, 4, 2, "same", use_bias=False, kernel_initializer=_normal())
        self.norm = BatchNorm(momentum=0.99, epsilon=1e-3) if normalised else None

    def call(
        self, batches: list[tf.Tensor], training: bool = False, lanes: int | None = None
    ) -> list[tf.Tensor]:
        """Normalises each batch by its own statistics, and records them in order."""
        batches = joined(self.convolution, batches, lanes)
        return batches if self.norm is None else [self.norm(x, training=training) for x in batches]


class _Network(tf_keras.Model):
    stages: Sequence[_Stage]

    def __init__(self, name: str) -> None:
        super().__init__(name=name, dtype="float32")  # Only the stages may use 16 bits.

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        return self.run([inputs], training)[0][0]

    def run(self, batches: Sequence[Any], training: bool, lanes: int | None = None) -> Results:
        """Runs the stage as if on each batch in turn. `lanes` is that of `joined`."""
        outputs = [self._enter(batch) for batch in batches]
        taps: list[Taps] = [{} for _ in batches]
        for stage in self.stages:
            outputs = stage(outputs, training=training, lanes=lanes)
            outputs = [self._act(x, stage) for x in outputs]
            for layers, x in zip(taps, outputs, strict=True):
                layers[f"{self.name}/{stage.name}"] = x
        return [
            (self._leave(tf.cast(x, tf.float32)), t) for x, t in zip(outputs, taps, strict=True)
        ]

    def name_map(self) -> NameMap:
        names: NameMap = {}
        for stage in self.stages:
            scope = f"{self.name}/{stage.name}"
            names |= layer_names(scope, stage.convolution, kernel="W")
            if stage.norm is not None:
                names |= layer_names(f"{scope}/batch_normalization", stage.norm)
        return names

    def _enter(self, batch: Any) -> tf.Tensor:
        return batch

    def _act(self, x: tf.Tensor, stage: _Stage) -> tf.Tensor:
        return tf.nn.leaky_relu(x, 0.2)

    def _leave(self, x: tf.Tensor) -> tf.Tensor:
        return x


def _halving_stages(*widths: int) -> list[_Stage]:
    return [_Stage(f"conv{n}", width, normalised=n > 1) for n, width in enumerate(widths, start=1)]


class Encoder(_Network):
    """Maps images to codes `[batch, height / 8, width / 8, 512]`."""

    def __init__(self) -> None:
        super().__init__("encoder")
        self.stages = _halving_stages(*_WIDTHS[:2], CODE_CHANNELS)
        self(tf.zeros([2, CODE_STRIDE, CODE_STRIDE, 3]))

    def _enter(self, batch: tf.Tensor) -> tf.Tensor:
        return batch / 127.5 - 1


class Decoder(_Network):
    """Maps codes to images."""

    def __init__(self) -> None:
        super().__init__("decoder")
        self.stages = [
            _Stage(f"deconv{n}", width, normalised=n < 3, transposed=True)
            for n, width in enumerate((_WIDTHS[2], _WIDTHS[1], 3), start=1)
        ]
        self.bias = self.add_weight("b", [1, 1, 1, 3], initializer="zeros")
        self(tf.zeros([2, 1, 1, CODE_CHANNELS]))

    def name_map(self) -> NameMap:
        return super().name_map() | {"decoder/b": self.bias}

    def _act(self, x: tf.Tensor, stage: _Stage) -> tf.Tensor:
        return x if stage.norm is None else tf.nn.relu(x)

    def _leave(self, x: tf.Tensor) -> tf.Tensor:
        return (tf.tanh(x + self.bias) + 1) * 127.5


class Critic(_Network):
    """Maps `(images, labels)` to a score for each attribute."""

    def __init__(self, attribute_count: int, height: int, width: int) -> None:
        super().__init__("D")
        self.stages = _halving_stages(*_WIDTHS, 512)
        self.flatten = tf_keras.layers.Flatten(dtype="float32")
        self.score = tf_keras.layers.Dense(
            attribute_count, kernel_initializer=_normal(), dtype="float32"
        )
        self((tf.zeros([2, height, width, 3]), tf.zeros([2, attribute_count])))

    def name_map(self) -> NameMap:
        return super().name_map() | layer_names("D/fct", self.score, kernel="W", bias="b")

    def _enter(self, batch: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        images, labels = batch
        planes = tf.tile(labels[:, tf.newaxis, tf.newaxis], [1, *images.shape[1:3], 1])
        return tf.concat([images / 127.5 - 1, planes], axis=3)

    def _leave(self, x: tf.Tensor) -> tf.Tensor:
        return self.score(self.flatten(x))


class Generator(tf.Module):
    """The encoder and the decoder, and which channels of the code belong to each attribute."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(name="generator")
        self.encoder, self.decoder = Encoder(), Decoder()
        owners = np.arange(CODE_CHANNELS) // settings.piece_channels
        self.pieces = np.equal.outer(range(len(settings.attributes)), owners).astype(np.float32)
        """`[attributes, 512]`: 1 on the channels of an attribute's piece, and 0 elsewhere."""

    def cross(
        self, streams: Sequence[tf.Tensor], training: bool, lanes: int | None = None
    ) -> tuple[list[dict[str, tf.Tensor]], Taps]:
        """Takes Ax and Be of the first attributes in turn.

        Returns the six kinds of image and Ax's `code` for each, and the layers that lead from the
        first Ax to the first Bx.
        """
        encoded = self.encoder.run(streams, training, lanes)
        made, codes = [], []
        for a, piece in zip(range(0, len(streams), 2), self.pieces, strict=False):
            code_a, code_b = encoded[a][0], encoded[a + 1][0]
            rest_a, rest_b = code_a * (1 - piece), code_b * (1 - piece)
            made.append({"Ax": streams[a], "Be": streams[a + 1], "code": code_a})
            codes += [code_a, rest_b, rest_a, rest_b + code_a * piece]
        decoded = self.decoder.run(codes, training, lanes)
        for index, (images, _) in enumerate(decoded):
            attribute, kind = divmod(index, len(_DECODED_KINDS))
            made[attribute][_DECODED_KINDS[kind]] = images
        return made, encoded[0][1] | decoded[_DECODED_KINDS.index("Bx")][1]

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
