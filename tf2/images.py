"""Encoded images as tensors, for SavedModels that take files."""

import tensorflow as tf


def decode_rgb(encoded: tf.Tensor) -> tf.Tensor:
    """The pixels that `predict` gets from Pillow: the exact JPEG transform, and white for alpha."""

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
