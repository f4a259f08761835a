"""A convolution over a map one or two pixels high as one matrix product.

oneDNN's kernels take from twice to a hundred times as long where most of a window is padding.
"""

import tensorflow as tf

HEIGHTS = (1, 2)


def convolve(images: tf.Tensor, kernel: tf.Tensor, row_stride: int = 1) -> tf.Tensor:
    """Computes `tf.nn.conv2d(images, kernel, (row_stride, 1), "SAME")`.

    The width may be unknown.
    """
    _, height, width, channels = images.shape
    vertical, down = _window(height, kernel.shape[0], row_stride)
    horizontal, across = _window(width, kernel.shape[1], 1)
    padded = tf.pad(images, [(0, 0), vertical, horizontal, (0, 0)])
    size = [-1, -(-height // row_stride), width or tf.shape(images)[2], channels]
    # `tf.slice` has a far quicker gradient than indexing.
    seen = tf.concat([tf.slice(padded, [0, y, x, 0], size) for y in down for x in across], axis=3)
    used = tf.slice(kernel, [down.start, across.start, 0, 0], [len(down), len(across), -1, -1])
    return tf.tensordot(seen, tf.reshape(used, [-1, kernel.shape[3]]), 1)


def _window(size: int | None, length: int, stride: int) -> tuple[tuple[int, int], range]:
    """Returns one axis's SAME padding, and the places in the window that ever meet a pixel."""
    total = max(0, length - ((size or 1) - 1) % stride - 1)
    before = total // 2
    places = range(length)
    if size is not None:
        last_start = (size - 1) // stride * stride
        places = range(max(0, before - last_start), min(length, before + size))
    return (before, total - before), places
