"""Convolutions whose gradients use Winograd's minimal filtering (Lavin and Gray, CVPR 2016).

For a tile of 4×4 outputs, a 3×3 kernel takes 36 products instead of 144. A 4×4 kernel with stride
2 is a 2×2 kernel on blocks of pixels, and takes 25 instead of 64. The forward pass stays
TensorFlow's own, so that no ReLU flips on the slightly larger rounding.

Control dependencies put the transforms in a row. Left to itself, the runtime would start each as
early as it can, and hold all their results at once.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from lockstep_common.tensors import Array
from tf2.speed.tiles import TILE, Tiles

# With infinity, the points of the interpolation. These round less than the usual 0, ±1, ±2.
_POINTS = (0, 1, -1, 0.5, -2)


@tf.custom_gradient
def convolve(images: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """Computes `tf.nn.conv2d(images, kernel, 1, "SAME")` with a 3×3 kernel."""

    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _gradients_of_transposed(images, kernel, dy, _Scheme(3, stride=1, flips=True))

    return tf.nn.conv2d(images, kernel, 1, "SAME"), gradients


@tf.custom_gradient
def double(images: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """Computes a transposed convolution with a 4×4 kernel, stride 2 and SAME padding."""

    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _gradients_of_transposed(images, kernel, dy, _Scheme(4, stride=2))

    sizes = [2 * size for size in images.shape[1:3]] + [kernel.shape[2]]
    doubled = tf.nn.conv2d_transpose(images, kernel, [tf.shape(images)[0], *sizes], 2, "SAME")
    return doubled, gradients


@tf.custom_gradient
def halve(images: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """Computes `tf.nn.conv2d(images, kernel, 2, "SAME")` with a 4×4 kernel, on even sizes."""

    def gradients(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        scheme, tiles = _Scheme(4, stride=2), Tiles(dy)
        outputs = scheme.from_outputs(tiles, dy)
        with tf.control_dependencies([outputs]):
            spread = tf.matmul(outputs, scheme.from_kernel(kernel), transpose_b=True)
        d_images = scheme.to_inputs(tiles, spread)
        with tf.control_dependencies([d_images]):
            d_kernel = scheme.to_kernel(scheme.from_inputs(tiles, images), outputs)
        return tf.ensure_shape(d_images, images.shape), d_kernel

    return tf.nn.conv2d(images, kernel, 2, "SAME"), gradients


def _gradients_of_transposed(
    images: tf.Tensor, kernel: tf.Tensor, dy: tf.Tensor, scheme: "_Scheme"
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns both gradients of a transposed convolution.

    Here `dy` is the input of a convolution, so both gradients share its transform.
    """
    tiles = Tiles(images)
    inputs = scheme.from_inputs(tiles, dy)
    with tf.control_dependencies([inputs]):
        d_kernel = scheme.to_kernel(inputs, scheme.from_outputs(tiles, images))
    with tf.control_dependencies([d_kernel]):
        products = tf.matmul(inputs, scheme.from_kernel(kernel), transpose_b=scheme.flips)
    return tf.ensure_shape(scheme.to_outputs(tiles, products), images.shape), d_kernel


class _Scheme:
    """Takes the parts of one convolution to `[points, rows, channels]` and back.

    With `flips`, the kernel is that of the transposed convolution: mirrored, and with its two
    channel axes exchanged.
    """

    def __init__(self, size: int, stride: int, flips: bool = False) -> None:
        self._size, self._stride, self.flips = size, stride, flips
        taps = size // stride
        points = TILE + taps - 1

        def powers(count: int) -> Array:
            """Evaluates a polynomial with `count` coefficients at each point."""
            finite = np.vander(_POINTS[: points - 1], count, increasing=True)
            return np.vstack([finite, np.eye(count)[-1]])

        # The kernel's rows for each place in a block become channels, as the input's pixels do.
        kernel = np.kron(powers(taps), np.eye(stride))[:, :: -1 if flips else 1]
        by_place = kernel.reshape(points, stride, size)
        self._kernel = np.einsum("api,bqj->abpqij", by_place, by_place).reshape(-1, size**2)
        self._outputs = np.kron(powers(TILE), powers(TILE))
        self._inputs = np.linalg.inv(np.kron(powers(points), powers(points))).T
        self._points = points**2

    def from_inputs(self, tiles: Tiles, maps: tf.Tensor) -> tf.Tensor:
        mixed = _mix(self._inputs, tiles.cut(maps, margin=1, scale=self._stride))
        return tf.reshape(mixed, [self._points, -1, self._stride**2 * maps.shape[-1]])

    def from_outputs(self, tiles: Tiles, maps: tf.Tensor) -> tf.Tensor:
        return tf.reshape(_mix(self._outputs, tiles.cut(maps)), [self._points, -1, maps.shape[-1]])

    def from_kernel(self, kernel: tf.Tensor) -> tf.Tensor:
        shape = [self._points, self._stride**2 * kernel.shape[2], kernel.shape[3]]
        return tf.reshape(_mix(self._kernel, kernel), shape)

    def to_inputs(self, tiles: Tiles, values: tf.Tensor) -> tf.Tensor:
        channels = values.shape[-1] // self._stride**2
        return tiles.add_up(_mix(self._inputs.T, values), channels, margin=1, scale=self._stride)

    def to_outputs(self, tiles: Tiles, values: tf.Tensor) -> tf.Tensor:
        return tiles.paste(_mix(self._outputs.T, values), values.shape[-1])

    def to_kernel(self, inputs: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        rows, columns = (outputs, inputs) if self.flips else (inputs, outputs)
        mixed = _mix(self._kernel.T, tf.matmul(rows, columns, transpose_a=True))
        shape = [self._size, self._size, rows.shape[-1] // self._stride**2, columns.shape[-1]]
        return tf.reshape(mixed, shape)


def _mix(matrix: Array, values: tf.Tensor) -> tf.Tensor:
    """Applies the matrix to the leading axes."""
    return tf.matmul(tf.constant(matrix, values.dtype), tf.reshape(values, [matrix.shape[1], -1]))
