"""How far apart two arrays are, element by element."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from lockstep_common.tensors import Array

_CHUNK = 1 << 18  # Bounds the float64 copies of a large kernel.
_ROUNDING_ULPS = 4
_GRADIENT_GAIN = 4  # Adam's step changes by at most (1 - β1) / √(1 - β2) ≈ 3.2 times as much.


@dataclasses.dataclass(frozen=True)
class Gap:
    """Over the elements that are finite on both sides."""

    worst: float
    """The largest difference over the largest magnitude."""
    l2: float
    """The norm of the differences over the norm of the values."""
    index: int
    """Where the worst one is, in the flattened array."""


def measure(
    first: Array,
    second: Array,
    *,
    start: Array | None = None,
    gradients: tuple[Array, Array] | None = None,
    floor: float = 0.0,
) -> Gap:
    """Measures two arrays of one shape.

    Args:
      start: Judge how far each side moved from here. The move is known only to the rounding of
        the values themselves, so that much is allowed.
      gradients: What each side's optimizer was given. An element may differ by as much as its own
        gradient's difference explains, which is judged apart.
      floor: The least scale, below which values are rounding noise.
    """
    scale = max(floor, *(largest(part) for part in _values(first, second, start)))
    if scale == 0:
        return Gap(0.0, 0.0, 0)
    worst, index, gap_squares, first_squares, second_squares = 0.0, 0, 0.0, 0.0, 0.0
    for part in _parts(first.size):
        a, b = _finite(first, part), _finite(second, part)
        gap = np.abs(a - b)
        if start is not None:
            gap -= _ROUNDING_ULPS * np.finfo(np.float32).eps * np.abs(a) / 2
            a, b = a - _finite(start, part), b - _finite(start, part)
        if gradients is not None:
            g, h = (_finite(gradient, part) for gradient in gradients)
            disagreement = np.abs(g - h) / np.maximum(np.maximum(np.abs(g), np.abs(h)), 1e-300)
            gap -= _GRADIENT_GAIN * scale * disagreement
        gap = np.maximum(gap, 0) / scale
        if gap.max() > worst:
            worst, index = float(gap.max()), part.start + int(gap.argmax())
        gap_squares += float(np.square(gap).sum())
        first_squares += float(np.square(a / scale).sum())
        second_squares += float(np.square(b / scale).sum())
    squares = max(first_squares, second_squares, first.size * (floor / scale) ** 2)
    return Gap(worst, math.sqrt(gap_squares / squares), index)


def largest(values: Array) -> float:
    """Returns the largest finite magnitude."""
    peak = float(max(values.max(initial=0), -values.min(initial=0)))
    if math.isfinite(peak):
        return peak
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _values(first: Array, second: Array, start: Array | None) -> Iterator[Array]:
    for side in (first, second):
        if start is None:
            yield side
        else:
            yield from (_finite(side, part) - _finite(start, part) for part in _parts(side.size))


def _parts(size: int) -> Iterator[slice]:
    return (slice(begin, begin + _CHUNK) for begin in range(0, size, _CHUNK))


def _finite(values: Array, part: slice) -> Array:
    piece = values.reshape(-1)[part].astype(np.float64)
    return np.nan_to_num(piece, copy=False, nan=0, posinf=0, neginf=0)
