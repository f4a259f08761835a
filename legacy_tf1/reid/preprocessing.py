"""From RGB pixels to the network's input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from legacy_tf1.compat import tf
from lockstep_common.reid.batches import draw_augmentation
from lockstep_common.reid.script_flags import as_settings

_MEAN_RGB = (123.68, 116.78, 103.94)


def get_img_func(is_training: bool = True, FLAGS: Any = None) -> Callable[[Any], tf.Tensor]:
    """A function of a batch `[N, H, W, 3]` of values from 0 to 255."""
    settings = as_settings(FLAGS)

    def img_func(pixels: Any) -> tf.Tensor:
        pixels = tf.cast(pixels, tf.float32)
        if not is_training:
            return tf.image.resize_bilinear(pixels, settings.image_size) - _MEAN_RGB
        mirror, erasure = tf.py_func(
            draw_augmentation, [tf.shape(pixels), settings.rand_erase], [tf.bool, tf.float32]
        )
        return augmented(pixels, mirror, erasure)

    return img_func


def augmented(pixels: tf.Tensor, mirror: tf.Tensor, erasure: tf.Tensor | None) -> tf.Tensor:
    """The input in training, which has no resize."""
    images = tf.where(mirror, tf.reverse(pixels, [2]), pixels)
    if erasure is not None:
        images = tf.where_v2(erasure >= 0, erasure, images)
    return tf.ensure_shape(images, pixels.shape) - _MEAN_RGB
