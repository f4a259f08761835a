"""NumPy's removed functions and arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

NINF = -np.inf


def array(object: Any, dtype: Any = None, copy: Any = True, **options: Any) -> Any:
    """Makes an array. As before, ragged rows give one of objects, and `copy=False` is a wish."""
    try:
        return (
            np.array(object, dtype, copy=True, **options)
            if copy
            else _uncopied(object, dtype, options)
        )
    except ValueError as error:
        if dtype is not None or "inhomogeneous" not in str(error):
            raise
        return np.array(object, np.object_, **options)


def _uncopied(values: Any, dtype: Any, options: dict[str, Any]) -> Any:
    return np.array(values, dtype, copy=None if np.__version__ >= "2" else False, **options)


def asarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    return array(a, dtype, copy=False, order=order or "K")


def asanyarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    return array(a, dtype, copy=False, order=order or "K", subok=True)


def save(file: Any, arr: Any, allow_pickle: bool = True, fix_imports: bool = True) -> None:
    np.save(file, asanyarray(arr), allow_pickle)


def _saving_ragged(write: Callable[..., None]) -> Callable[..., None]:
    def save_all(file: Any, *values: Any, **named: Any) -> None:
        write(file, *map(asanyarray, values), **{n: asanyarray(v) for n, v in named.items()})

    return save_all


savez, savez_compressed = _saving_ragged(np.savez), _saving_ragged(np.savez_compressed)


def asfarray(a: Any, dtype: Any = np.float64) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def asscalar(a: Any) -> Any:
    return a.item()


def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
    if sep:
        return np.fromstring(string, dtype, count, sep=sep)
    return np.frombuffer(string, dtype, count).copy()


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(np.ravel(ar1), ar2, assume_unique, invert)


def reshape(a: Any, newshape: Any = None, order: Any = "C", shape: Any = None) -> Any:
    return np.reshape(a, shape if newshape is None else newshape, order=order)
