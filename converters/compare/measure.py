"""How far apart two arrays are, element by element."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from lockstep_common.tensors import Array

_CHUNK = 1 << 14  # The float64 copies of this many elements stay in the processor's cache.
_ROUNDING = 2 * float(np.finfo(np.float32).eps)
"""Four roundings of a weight, relative to it."""
_GRADIENT_GAIN = 4  # Adam's step changes by at most (1 - β1) / √(1 - β2) ≈ 3.2 times as much.
_OUTLIER_BITS = 4
"""Values stand apart if they are 2⁴ times as large as all others, and as 1."""


@dataclasses.dataclass(frozen=True)
class Gap:
    """What is left after the allowances, over the elements that are finite on both sides."""

    worst: float
    """The largest difference over the largest magnitude."""
    l2: float
    """The norm of the differences over the norm of the values."""
    index: int
    """Where the worst one is, in the flattened array."""
    real: "Gap | None" = None
    """The same without any allowance, where there was one."""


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
    first, second = first.ravel(), second.ravel()
    start = None if start is None else start.ravel()
    gradients = None if gradients is None else (gradients[0].ravel(), gradients[1].ravel())
    scale = max(largest(part) for part in _values(first, second, start))
    if scale == 0:
        return Gap(0.0, 0.0, 0)
    real, left, squares = _Tally(), _Tally(), np.zeros(2)
    has_allowance = start is not None or gradients is not None
    for part in _parts(first.size):
        a, b = _finite(first, part), _finite(second, part)
        gap = np.abs(a - b) / scale
        real.add(gap, part)
        if start is not None:
            gap -= _ROUNDING * np.abs(a) / scale
            origin = _finite(start, part)
            a, b = a - origin, b - origin
        if gradients is not None:
            g, h = (_finite(gradient, part) for gradient in gradients)
            sizes = np.maximum(np.maximum(np.abs(g), np.abs(h)), 1e-300)
            gap -= _GRADIENT_GAIN * np.abs(g - h) / sizes
        if has_allowance:
            left.add(np.maximum(gap, 0), part)
        squares += [np.square(side / scale).sum() for side in (a, b)]
    left, least = left if has_allowance else real, floor / scale
    return Gap(
        left.worst / max(1, least),
        math.sqrt(left.squares) / max(math.sqrt(squares.max()), math.sqrt(first.size) * least),
        left.index if left.worst else real.index,
        Gap(real.worst, math.sqrt(real.squares / squares.max()), real.index),
    )


def measure_by_size(first: Array, second: Array, floor: float = 0.0) -> Gap:
    """Measures two arrays so that huge values, such as a mask's, do not hide the others."""
    whole = measure(first, second, floor=floor)
    if not whole.worst or (huge := _outliers(first, second)) is None:
        return whole
    # Small values beside huge ones may be what is left of terms that cancel, but not beside a mask.
    is_mask = np.array_equal(first[huge], second[huge]) and _levels(first[huge]) == 1
    least = max(floor, 0.0 if is_mask and largest(first[huge]) >= 1e3 else 1.0)
    rest = measure_by_size(first[~huge], second[~huge], least)
    if rest.worst <= whole.worst:
        return whole
    return Gap(rest.worst, whole.l2, int(np.flatnonzero(~huge)[rest.index]))


def has_moved(value: Array, start: Array) -> bool:
    """Returns whether some element is further from its start than rounding could hide."""
    value, start = value.ravel(), start.ravel()
    pairs = ((_finite(value, part), _finite(start, part)) for part in _parts(value.size))
    return any(np.any(np.abs(a - b) > 2 * _ROUNDING * np.abs(a)) for a, b in pairs)


def largest(values: Array) -> float:
    """Returns the largest finite magnitude."""
    values = as_numbers(values)
    if values.dtype.kind not in "fiub":
        return 0.0
    peak = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if math.isfinite(peak):
        return peak
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def as_numbers(values: Array) -> Array:
    """Widens bfloat16, and gives complex values a last axis with their two parts."""
    if is_bfloat16(values):
        return (np.asarray(values.view(np.uint16), np.uint32) << np.uint32(16)).view(np.float32)
    return np.stack([values.real, values.imag], -1) if values.dtype.kind == "c" else values


def is_bfloat16(values: Array) -> bool:
    """Also knows it from an `.npz` file, which stores it as two bytes without a type."""
    return values.dtype.kind == "V" and values.dtype.itemsize == 2 and not values.dtype.names


@dataclasses.dataclass
class _Tally:
    worst: float = 0.0
    index: int = 0
    squares: float = 0.0

    def add(self, gaps: Array, part: slice) -> None:
        if gaps.max() > self.worst:
            self.worst, self.index = float(gaps.max()), part.start + int(gaps.argmax())
        self.squares += float(np.square(gaps).sum())


def _outliers(first: Array, second: Array) -> Array | None:
    """Marks the values that stand far above all others, if they are few or alike."""
    if max(largest(first), largest(second)) < 2**_OUTLIER_BITS:
        return None
    sizes = np.nan_to_num(np.minimum(np.abs(first), np.abs(second)), nan=0, posinf=0)
    exponents = np.maximum(np.frexp(sizes)[1], 0)
    present = np.flatnonzero(np.bincount(exponents.reshape(-1)))
    for lowest in present[1:][np.diff(present) > _OUTLIER_BITS][::-1]:
        huge = exponents >= lowest
        count, levels = int(huge.sum()), _levels(first[huge])
        if 2 * count <= huge.size or levels == 1 or 2 * levels <= min(count, 8):
            return huge
    return None


def _levels(values: Array) -> int:
    """Counts the magnitudes, in steps of a tenth from the largest."""
    sizes = np.abs(values).astype(np.float64)
    return len(np.unique(np.rint(np.log(sizes / sizes.max()) / math.log(1.1))))


def _values(first: Array, second: Array, start: Array | None) -> Iterator[Array]:
    for side in (first, second):
        if start is None or not side.size:
            yield side
        else:
            yield from (_finite(side, part) - _finite(start, part) for part in _parts(side.size))


def _parts(size: int) -> Iterator[slice]:
    return (slice(begin, begin + _CHUNK) for begin in range(0, size, _CHUNK))


def _finite(values: Array, part: slice) -> Array:
    """Returns part of a flat array as float64, with 0 for each NaN and infinity."""
    piece = values[part].astype(np.float64)
    is_finite = np.isfinite(piece)
    return piece if is_finite.all() else np.where(is_finite, piece, 0)
