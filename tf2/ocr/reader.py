"""Reads words with a trained model. Evaluate, predict and the SavedModel all go through it."""

import tensorflow as tf

from lockstep_common.ocr.evaluation import uses_batch_statistics
from lockstep_common.ocr.program import PROGRAM
from lockstep_common.ocr.settings import (
    BEAM_WIDTH,
    HEIGHT,
    MAX_WIDTH,
    PIXELS_PER_FRAME,
    ReadingOptions,
    Settings,
)
from tf2 import faithful
from tf2.checkpoints.reading import open_checkpoint, restore
from tf2.images import decode_rgb, never_alone
from tf2.ocr.data import scale
from tf2.ocr.model import Recognizer

# Training saw words followed by black padding, so a lone word gets some too.
_RIGHT_PADDING = 32


class Reader(tf.Module):
    """The checkpoint that the settings name, ready to read."""

    def __init__(self, settings: Settings, options: ReadingOptions) -> None:
        super().__init__(name="reader")
        checkpoint = open_checkpoint(PROGRAM.checkpoint_to_use(settings))
        self.settings = PROGRAM.settings_for(settings, checkpoint)
        self.options = options
        self.model = Recognizer(self.settings.num_classes, self.settings.recurrent_conv)
        restore(checkpoint, self.model.name_map())
        self.batch_statistics = uses_batch_statistics(checkpoint, options)

    @tf.function(
        input_signature=[tf.TensorSpec([None, HEIGHT, None, 3]), tf.TensorSpec([None], tf.int32)]
    )
    def read_batch(self, images: tf.Tensor, width: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns `logits`, `text` and `confidence` of scaled and padded images."""
        logits = never_alone(lambda x: self.model(x, training=self.batch_statistics), images)
        lengths, merge = width // PIXELS_PER_FRAME, self.options.merge_repeated
        if self.options.decoder == "beam":
            classes, log_probability = faithful.ctc_beam_search(logits, lengths, BEAM_WIDTH, merge)
        else:
            classes, log_probability = faithful.ctc_greedy_search(logits, lengths)
            if merge:
                previous = tf.pad(classes, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
                classes = tf.ragged.boolean_mask(classes, classes != previous).to_tensor(-1)
        characters = tf.gather(["", *self.settings.alphabet], classes + 1)
        return {
            "logits": logits,
            "text": tf.strings.reduce_join(characters, axis=1),
            "confidence": tf.minimum(tf.exp(log_probability), 1.0),
        }

    @tf.function(input_signature=[tf.TensorSpec([None, None, 3], tf.uint8)])
    def read_pixels(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns `text` and `confidence` of one RGB image of any size."""
        size = tf.shape(pixels)
        width = tf.cast(tf.round(size[1] * HEIGHT / size[0]), tf.int32)
        width = tf.clip_by_value(width, PIXELS_PER_FRAME, MAX_WIDTH)
        # As in `prepare`. A bilinear filter blurs thin strokes enough to cost words.
        resized = tf.round(tf.image.resize(pixels, [HEIGHT, width], "lanczos3", antialias=True))
        padded = tf.pad(tf.clip_by_value(resized, 0, 255), [[0, 0], [0, _RIGHT_PADDING], [0, 0]])
        found = self.read_batch(scale(padded)[tf.newaxis], width[tf.newaxis])
        return {"text": found["text"][0], "confidence": found["confidence"][0]}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="images")])
    def __call__(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns `text` and `confidence` of each encoded PNG, JPEG, BMP or GIF."""
        return tf.map_fn(
            lambda encoded: self.read_pixels(decode_rgb(encoded)),
            images,
            fn_output_signature={"text": tf.string, "confidence": tf.float32},
        )
