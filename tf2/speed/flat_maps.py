"""A convolution over a flat or small map as one matrix product.

oneDNN's kernels take from twice to a hundred times as long where much of a window is padding, or
where the kernel is larger than the batch.
"""

import tensorflow as tf

from tf2.speed.functions import product
from tf2.speed.tiles import Size, outer_sum, steps

HEIGHTS = (1, 2)
_MOST_OUTPUT_PIXELS = 7 * 7


def suits(images: tf.Tensor, strides: tuple[int, int]) -> bool:
    _, height, width, _ = images.shape
    if height is None or width is None:
        return height in HEIGHTS and strides[1] == 1
    return height in HEIGHTS or height * width <= _MOST_OUTPUT_PIXELS * strides[0] * strides[1]


def convolve(
    images: tf.Tensor, kernel: tf.Tensor, row_stride: int = 1, column_stride: int = 1
) -> tf.Tensor:
    """Computes `tf.nn.conv2d(images, kernel, (row_stride, column_stride), "SAME")`.

    Without a column stride, the width may be unknown.
    """
    _, height, known_width, channels = images.shape
    width: Size = known_width or tf.shape(images)[2]
    rows, columns = -(-height // row_stride), -(-width // column_stride)
    vertical, down = _window(height, kernel.shape[0], row_stride)
    horizontal, across = _window(known_width, kernel.shape[1], column_stride)
    seen = images
    if (*kernel.shape[:2], row_stride, column_stride) != (1, 1, 1, 1):
        line = width + sum(horizontal)
        pixels = outer_sum(
            steps(tf.shape(images)[0], (height + sum(vertical)) * line),
            outer_sum(
                steps(rows, row_stride * line),
                steps(columns, column_stride) + (down.start * line + across.start),
                steps(len(down), line),
                steps(len(across), 1),
            ),
        )
        padded = tf.pad(images, [(0, 0), vertical, horizontal, (0, 0)])
        seen = tf.gather(tf.reshape(padded, [-1, channels]), pixels)
    if (len(down), len(across)) != kernel.shape[:2]:
        kernel = tf.slice(
            kernel, [down.start, across.start, 0, 0], [len(down), len(across), -1, -1]
        )
    depth, filters = len(down) * len(across) * channels, kernel.shape[3]
    outputs = product(tf.reshape(seen, [-1, depth]), tf.reshape(kernel, [depth, filters]))
    return tf.reshape(outputs, [-1, rows, columns, filters])


def _window(size: int | None, length: int, stride: int) -> tuple[tuple[int, int], range]:
    """Returns one axis's SAME padding, and the places in the window that ever meet a pixel."""
    total = max(0, length - ((size or 1) - 1) % stride - 1)
    before = total // 2
    places = range(length)
    if size is not None:
        last_start = (size - 1) // stride * stride
        places = range(max(0, before - last_start), min(length, before + size))
    return (before, total - before), places
