"""From RGB pixels to the network's input."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from lockstep_common.reid.batches import draw_augmentation
from lockstep_common.reid.script_flags import as_settings
from tf2.faithful import resize_bilinear

_MEAN_RGB = (123.68, 116.78, 103.94)


def get_img_func(is_training: bool = True, FLAGS: Any = None) -> Callable[[Any], tf.Tensor]:
    """A function of a batch `[N, H, W, 3]` of values from 0 to 255."""
    settings = as_settings(FLAGS)

    def augment(pixels: Any) -> tf.Tensor:
        mirror, erasure = tf.numpy_function(
            draw_augmentation, [tf.shape(pixels), settings.rand_erase], [tf.bool, tf.float32]
        )
        return for_training(tf.cast(pixels, tf.float32), mirror, erasure)

    return augment if is_training else lambda pixels: for_inference(pixels, settings.image_size)


def for_inference(pixels: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    return resize_bilinear(tf.cast(pixels, tf.float32), size) - _MEAN_RGB


def for_training(pixels: tf.Tensor, mirror: tf.Tensor, erasure: tf.Tensor | None) -> tf.Tensor:
    """There is no resize."""
    images = tf.where(tf.reshape(mirror, [-1, 1, 1, 1]), tf.image.flip_left_right(pixels), pixels)
    if erasure is not None:
        images = tf.ensure_shape(tf.where(erasure < 0, images, erasure), pixels.shape)
    return images - _MEAN_RGB
