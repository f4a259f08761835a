"""Decodes image files and runs a network on them, for prediction and for SavedModels."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def never_alone(network: Callable[[tf.Tensor], Any], images: tf.Tensor) -> Any:
    """Calls `network(images)`, and runs a batch of one as two copies. Results must be per example.

    With oneDNN, a convolution over one example takes a reference kernel that is about a hundred
    times slower. A copy changes neither the example's result nor the batch's statistics.
    """
    count = tf.shape(images)[0]
    doubled = tf.gather(images, tf.range(tf.maximum(count, 2)) % count)
    return tf.nest.map_structure(lambda result: result[:count], network(doubled))


def decode_rgb(encoded: tf.Tensor) -> tf.Tensor:
    """Decodes an image to the pixels that Pillow gives: exact JPEG, and white for alpha."""

    def png() -> tf.Tensor:
        rgba = tf.cast(tf.io.decode_png(encoded, channels=4), tf.float32)
        opacity = rgba[..., 3:] / 255
        return tf.cast(tf.round(rgba[..., :3] * opacity + 255 * (1 - opacity)), tf.uint8)

    is_png = tf.strings.substr(encoded, 0, 4) == b"\x89PNG"
    pixels = tf.case(
        [
            (is_png, png),
            (
                tf.io.is_jpeg(encoded),
                lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),
            ),
        ],
        default=lambda: tf.io.decode_image(encoded, channels=3, expand_animations=False),
    )
    return tf.ensure_shape(pixels, [None, None, 3])
