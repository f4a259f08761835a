"""NumPy 1's rules for the type of a result, and for indices and assignments."""

from typing import Any

import numpy as np

_CATEGORIES = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 2}
_MOST_AXES = 32


def promoted(left: Any, right: Any, in_place: bool, divides: bool) -> tuple[Any, Any]:
    """Returns two operands in types that give today what NumPy 1 gave.

    Between scalars, Python's counted as 64 bits. Beside an array, a scalar's value decided.
    """
    types = _dtype_of(left), _dtype_of(right)
    if types[0] is None or types[1] is None:
        return left, right
    is_left_array = getattr(left, "ndim", 0) > 0 or (in_place and isinstance(left, np.ndarray))
    is_right_array = getattr(right, "ndim", 0) > 0
    if is_left_array and is_right_array:
        return left, right
    if is_left_array:
        return left, _beside(types[0], right, types[1])
    if is_right_array:
        return _beside(types[1], left, types[0]), right
    common = np.promote_types(types[0], types[1])
    are_small_integers = {types[0].kind, types[1].kind} <= {"i", "u"} and common.itemsize <= 2
    if divides and are_small_integers and common == types[0]:
        common = np.dtype(np.float32)
    return _as(common, left), _as(common, right)


def _dtype_of(value: Any) -> Any:
    """Returns None for anything but numbers."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype if value.dtype.kind in _CATEGORIES else None
    dtype = np.asarray(value).dtype if isinstance(value, int | float | complex) else None
    return dtype if dtype is not None and dtype.kind in _CATEGORIES else None


def _as(dtype: Any, scalar: Any) -> Any:
    return scalar.astype(dtype) if isinstance(scalar, np.ndarray) else dtype.type(scalar)


def _beside(array: Any, scalar: Any, own: Any) -> Any:
    if _CATEGORIES[own.kind] <= _CATEGORIES[array.kind]:
        own = np.min_scalar_type(scalar)
        if (array.kind, own.kind) == ("i", "u") and scalar < 2 ** (8 * own.itemsize - 1):
            own = np.dtype(f"i{own.itemsize}")
    common = np.promote_types(array, own)
    is_python = not isinstance(scalar, np.ndarray | np.generic)
    return scalar if is_python and common == array else _as(common, scalar)


def old_index(index: list[Any]) -> Any:
    """A short list that holds a sequence or a slice was taken for a tuple."""
    kinds = (list, tuple, range, slice, type(None), type(...))
    is_nested = (isinstance(item, kinds) or getattr(item, "ndim", 0) > 0 for item in index)
    return tuple(index) if len(index) <= _MOST_AXES and any(is_nested) else index


class OldAssignment:
    """Assigns into an array, and takes an array of one element for a number."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __setitem__(self, index: Any, value: Any) -> None:
        index = old_index(index) if type(index) is list else index
        is_single = isinstance(value, np.ndarray) and value.size == 1 and value.ndim
        if is_single and self._array.dtype.kind in _CATEGORIES and not np.ndim(self._array[index]):
            value = value.reshape(())
        self._array[index] = value
