"""A trained generator in inference mode. Evaluate, predict and the SavedModel all go through it."""

from typing import Any

import tensorflow as tf

from lockstep_common.dnagan.program import PROGRAM
from lockstep_common.dnagan.settings import CODE_CHANNELS, CODE_STRIDE, Settings
from tf2.checkpoints.reading import open_checkpoint, restore
from tf2.dnagan.model import Generator
from tf2.faithful import resize_bilinear
from tf2.images import decode_rgb


class Editor(tf.Module):
    """The checkpoint that the settings name, ready to edit."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(name="editor")
        checkpoint = open_checkpoint(PROGRAM.checkpoint_to_use(settings))
        self.settings = PROGRAM.settings_for(settings, checkpoint)
        self.generator = Generator(self.settings)
        restore(checkpoint, self.generator.name_map())
        self.attributes = tf.Variable(self.settings.attributes, trainable=False)

    def resize(self, pixels: tf.Tensor) -> tf.Tensor:
        return resize_bilinear(pixels, (self.settings.height, self.settings.width))

    def reconstruction_errors(self, images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Returns the reconstruction error of each face for each attribute."""
        codes, errors = self.generator.encoder(images), []
        for index, piece in enumerate(self.generator.pieces):
            lacks = tf.cast(labels[:, index, None, None, None] < 0, tf.float32)
            decoded = self.generator.decoder(codes * (1 - lacks * piece))
            errors.append(tf.reduce_mean(tf.abs(images - decoded), axis=[1, 2, 3]) / 255)
        return tf.stack(errors, axis=1)

    def signatures(self) -> dict[str, Any]:
        """Returns the functions of the SavedModel.

        Images come encoded, and leave as uint8 pixels.
        """
        settings = self.settings
        code_shape = [settings.height // CODE_STRIDE, settings.width // CODE_STRIDE, CODE_CHANNELS]
        files = tf.TensorSpec([None], tf.string)
        specs = {
            "serving_default": (
                self._swap,
                [files, files, tf.TensorSpec([len(settings.attributes)])],
            ),
            "encode": (self._encode, [files]),
            "decode": (self._decode, [tf.TensorSpec([None, *code_shape])]),
        }
        return {
            name: tf.function(function).get_concrete_function(*inputs)
            for name, (function, inputs) in specs.items()
        }

    def _swap(self, inputs: tf.Tensor, targets: tf.Tensor, swap: tf.Tensor) -> dict[str, tf.Tensor]:
        """Moves the attributes for which `swap` is 1 between two faces. A fraction blends."""
        moved = tf.tensordot(swap, self.generator.pieces, axes=1)
        own, other = self._encode(inputs)["codes"], self._encode(targets)["codes"]
        return {
            "inputs_with": self._decode(own * (1 - moved) + other * moved)["images"],
            "targets_without": self._decode(other * (1 - moved))["images"],
        }

    def _encode(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels = tf.map_fn(
            lambda encoded: self.resize(decode_rgb(encoded)), images, fn_output_signature=tf.float32
        )
        return {"codes": self.generator.encoder(pixels)}

    def _decode(self, codes: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"images": tf.saturate_cast(tf.round(self.generator.decoder(codes)), tf.uint8)}
