"""Cuts a batch of maps into square tiles, and puts it together again."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

TILE = 4

# Sizes that are known when a step is traced stay out of its graph, which then builds far sooner.
Size = Any
"""An int, or a scalar tensor."""
Places = Any
"""A vector of whole numbers, as an array or a tensor."""


class Tiles:
    """The tiles that cover a batch. Gathering whole pixels is quicker than a transpose.

    A cut has the axes `[y, x, tile, channels]`, flattened to pixels by channels.
    """

    def __init__(self, maps: tf.Tensor) -> None:
        sizes = zip(maps.shape[:3], tf.unstack(tf.shape(maps)), strict=False)
        self._batch, self._height, self._width = (known or found for known, found in sizes)
        self._rows, self._columns = -(-self._height // TILE), -(-self._width // TILE)

    def cut(self, maps: tf.Tensor, margin: int = 0, scale: int = 1) -> tf.Tensor:
        """Returns each tile's pixels and those around it, with zeros beyond the edge.

        In maps that are `scale` times as high and wide, each block of pixels counts as one pixel
        with that many more channels.
        """
        pixels, height, width = self._places(margin, scale)
        below, right = height - scale * self._height, width - scale * self._width
        padded = tf.pad(maps, [(0, 0), (margin, below - margin), (margin, right - margin), (0, 0)])
        return tf.gather(tf.reshape(padded, [-1, maps.shape[-1]]), pixels)

    def paste(self, cut: tf.Tensor, channels: int) -> tf.Tensor:
        """Undoes a `cut` without a margin or a scale."""
        per_map = self._rows * self._columns
        y, x = steps(self._height, 1), steps(self._width, 1)
        within = outer_sum(y % TILE * TILE, x % TILE)
        tile = outer_sum(_times(y // TILE, self._columns), x // TILE)
        pixels = outer_sum(
            steps(self._batch, per_map), _times(within, self._batch * per_map) + tile
        )
        pasted = tf.gather(tf.reshape(cut, [-1, channels]), pixels)
        return tf.reshape(pasted, [-1, self._height, self._width, channels])

    def add_up(self, cut: tf.Tensor, channels: int, margin: int, scale: int) -> tf.Tensor:
        """Adds tiles back into maps, which is the gradient of `cut`."""
        pixels, height, width = self._places(margin, scale)
        values = tf.reshape(cut, [-1, channels])
        padded = tf.math.unsorted_segment_sum(values, pixels, self._batch * (height * width))
        return tf.slice(
            tf.reshape(padded, [-1, height, width, channels]),
            [0, margin, margin, 0],
            [-1, scale * self._height, scale * self._width, -1],
        )

    def _places(self, margin: int, scale: int) -> tuple[Places, Size, Size]:
        """Returns the pixels of a cut in the padded maps, and those maps' height and width."""
        step = scale * TILE
        height, width = step * self._rows + 2 * margin, step * self._columns + 2 * margin
        blocks = (step + 2 * margin) // scale
        in_tile = outer_sum(steps(blocks, scale * width), steps(blocks, scale))
        in_map = [steps(self._rows, step * width), steps(self._columns, step)]
        in_block = [steps(scale, width), steps(scale, 1)] if scale > 1 else []
        maps = steps(self._batch, height * width)
        return outer_sum(in_tile, maps, outer_sum(*in_map, *in_block)), height, width


def steps(count: Size, step: Size) -> Places:
    """Returns the first `count` multiples of `step`."""
    return _times(
        tf.range(count) if tf.is_tensor(count) else np.arange(count, dtype=np.int32), step
    )


def _times(places: Places, factor: Size) -> Places:
    return tf.multiply(places, factor) if tf.is_tensor(factor) else places * factor


def outer_sum(*axes: Places) -> Places:
    """Returns every sum of one place from each axis, the last axis changing fastest."""

    def add(first: Places, second: Places) -> Places:
        if tf.is_tensor(first) or tf.is_tensor(second):
            return tf.reshape(tf.reshape(first, [-1, 1]) + second, [-1])
        return np.add.outer(first, second).ravel()

    return functools.reduce(add, axes)
