"""Image resizing as in TF1."""

from collections.abc import Sequence

import tensorflow as tf


def resize_bilinear(
    images: tf.Tensor, size: Sequence[int] | tf.Tensor, align_corners: bool = False
) -> tf.Tensor:
    """Resizes one image or a batch to `(height, width)` as TF1's bilinear resize did, as float32.

    It samples at pixel corners; `tf.image.resize` samples at centres and gives another picture.
    """
    images = tf.convert_to_tensor(images)
    if images.shape.rank == 3:
        return resize_bilinear(images[tf.newaxis], size, align_corners)[0]
    return tf.raw_ops.ResizeBilinear(
        images=images, size=size, align_corners=align_corners, half_pixel_centers=False
    )
