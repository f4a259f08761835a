"""The projective transforms and the warp of `tf.contrib.image`."""

import functools
from typing import Any

import tensorflow.compat.v1 as tf


def transform(
    images: Any,
    transforms: Any,
    interpolation: str = "NEAREST",
    output_shape: Any = None,
    name: Any = None,
) -> Any:
    """Takes a plane, an image or a batch. A transform maps the result's points to the source's."""
    images = tf.convert_to_tensor(images)
    batch = _as_batch(images)
    result = tf.raw_ops.ImageProjectiveTransformV2(
        images=batch,
        transforms=tf.reshape(tf.convert_to_tensor(transforms, tf.float32), [-1, 8]),
        output_shape=tf.shape(batch)[1:3] if output_shape is None else output_shape,
        interpolation=interpolation.upper(),
        name=name,
    )
    if output_shape is None:
        result.set_shape(batch.shape)
    return (
        result
        if images.shape.rank == 4
        else result[0]
        if images.shape.rank == 3
        else result[0, ..., 0]
    )


def rotate(images: Any, angles: Any, interpolation: str = "NEAREST", name: Any = None) -> Any:
    sizes = tf.cast(tf.shape(_as_batch(tf.convert_to_tensor(images))), tf.float32)
    rotations = angles_to_projective_transforms(angles, sizes[1], sizes[2])
    return transform(images, rotations, interpolation, name=name)


def translate(
    images: Any, translations: Any, interpolation: str = "NEAREST", name: Any = None
) -> Any:
    return transform(
        images, translations_to_projective_transforms(translations), interpolation, name=name
    )


def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: Any = None
) -> Any:
    angles = tf.reshape(tf.convert_to_tensor(angles, tf.float32), [-1])
    cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
    x, y = (image_width - 1) / 2, (image_height - 1) / 2  # The centre stays where it is.
    rows = [cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y, zero, zero]
    return tf.stack(rows, 1, name)


def translations_to_projective_transforms(translations: Any, name: Any = None) -> Any:
    right, down = tf.unstack(
        tf.reshape(tf.convert_to_tensor(translations, tf.float32), [-1, 2]), axis=1
    )
    one, zero = tf.ones_like(right), tf.zeros_like(right)
    return tf.stack([one, zero, -right, zero, one, -down, zero, zero], 1, name)


def flat_transforms_to_matrices(transforms: Any) -> Any:
    rows = tf.reshape(tf.convert_to_tensor(transforms, tf.float32), [-1, 8])
    return tf.reshape(tf.pad(rows, [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: Any) -> Any:
    rows = tf.reshape(transform_matrices, [-1, 9])
    return rows[:, :8] / rows[:, 8:]


def compose_transforms(*transforms: Any) -> Any:
    matrices = map(flat_transforms_to_matrices, transforms)
    return matrices_to_flat_transforms(functools.reduce(tf.matmul, matrices))


def dense_image_warp(image: Any, flow: Any, name: str = "dense_image_warp") -> Any:
    """Gives each pixel the value that lies `flow` before it, or else the nearest on the edge."""
    with tf.name_scope(name):
        image, flow = tf.convert_to_tensor(image), tf.convert_to_tensor(flow)
        sizes = tf.shape(image)[1:3]
        grid = tf.stack(tf.meshgrid(tf.range(sizes[0]), tf.range(sizes[1]), indexing="ij"), -1)
        points = tf.cast(grid, flow.dtype) - flow
        corner = tf.clip_by_value(tf.floor(points), 0, tf.cast(sizes - 2, flow.dtype))
        down, right = tf.split(tf.minimum(tf.maximum(0.0, points - corner), 1.0), 2, -1)

        def row(below: int) -> Any:
            places = (tf.cast(corner, tf.int32) + tf.constant([below, beside]) for beside in (0, 1))
            first, second = (tf.gather_nd(image, place, batch_dims=1) for place in places)
            return first + right * (second - first)

        top = row(0)
        return top + down * (row(1) - top)


def _as_batch(images: Any) -> Any:
    if images.shape.rank not in (2, 3, 4):
        raise TypeError(f"Images must have a known rank of 2, 3 or 4, and not {images.shape}.")
    batch = images[..., None] if images.shape.rank == 2 else images
    return batch[None] if batch.shape.rank == 3 else batch
