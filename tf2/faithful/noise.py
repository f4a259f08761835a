"""Random draws from a source that a test can replace, so that two programs see the same ones."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

_KINDS = ("uniform", "normal", "truncated_normal", "integers", "categorical", "shuffle")
_MOST_AXES = 8
Substitute = Callable[[str, tf.Tensor], tf.Tensor]
"""Takes the kind of a draw and its fresh values, and returns the values to use."""
_substitutes: list[Substitute] = []


class Replay:
    """Hands out recorded draws: for each request, the first one left of that kind and shape.

    They lie in variables and are chosen by ops, so that XLA can compile a step that replays.
    """

    def __init__(self) -> None:
        def store(dtype: tf.DType, *row: int) -> tf.Variable:
            return tf.Variable(tf.zeros([0, *row], dtype), trainable=False, shape=[None, *row])

        self._values = {dtype: store(dtype) for dtype in (tf.float64, tf.int64, tf.string)}
        self._requests = store(tf.int64, 1 + _MOST_AXES)
        self._starts, self._is_left = store(tf.int64), store(tf.bool)
        self._last_miss = tf.Variable(tf.zeros([1 + _MOST_AXES], tf.int64), trainable=False)
        self.load([])

    def load(self, draws: Iterable[tuple[str, Any]]) -> None:
        # Each store starts with an entry that no request gets, so that none is ever empty.
        parts = {dtype: [tf.zeros([1], dtype)] for dtype in self._values}
        requests, starts = [tf.fill([1 + _MOST_AXES], np.int64(-1))], [0]
        for kind, drawn in draws:
            values = tf.constant(drawn)
            dtype = _stored_as(values.dtype)
            requests.append(_request(kind, values))
            starts.append(sum(len(part) for part in parts[dtype]))
            parts[dtype].append(tf.reshape(tf.cast(values, dtype), [-1]))
        for dtype, store in self._values.items():
            store.assign(tf.concat(parts[dtype], 0))
        self._requests.assign(tf.stack(requests))
        self._starts.assign(starts)
        self._is_left.assign(np.arange(len(starts)) > 0)
        self._last_miss.assign(requests[0])

    def instead_of(self, kind: str, fresh: tf.Tensor) -> tf.Tensor:
        """Returns the recorded values, or the fresh ones if none are left that fit."""
        request, store = _request(kind, fresh), self._values[_stored_as(fresh.dtype)]
        fits = self._is_left & tf.reduce_all(self._requests == request, axis=1)
        is_found, chosen = tf.reduce_any(fits), tf.argmax(tf.cast(fits, tf.int32))
        self._is_left.assign(self._is_left & (tf.range(tf.size(fits, tf.int64)) != chosen))
        self._last_miss.assign(tf.where(is_found, self._last_miss, request))
        places = tf.gather(self._starts, chosen) + tf.range(tf.size(fresh, tf.int64))
        recorded = tf.gather(store, tf.where(is_found, places, 0))
        recorded = tf.reshape(tf.cast(recorded, fresh.dtype), tf.shape(fresh))
        return tf.ensure_shape(tf.stop_gradient(tf.where(is_found, recorded, fresh)), fresh.shape)

    def unused(self) -> list[int]:
        """Returns the places of the draws that nothing has asked for."""
        return [int(place) for place in np.flatnonzero(self._is_left.numpy()[1:])]

    def unmatched(self) -> list[tuple[str, tuple[int, ...]]]:
        """Returns the kind and shape of the last request that got fresh values, if one did."""
        kind, *sizes = self._last_miss.numpy().tolist()
        return [(_KINDS[kind], tuple(size for size in sizes if size >= 0))] if kind >= 0 else []


def _stored_as(dtype: tf.DType) -> tf.DType:
    if dtype == tf.string:
        return dtype
    return tf.float64 if dtype.is_floating else tf.int64


def _request(kind: str, values: tf.Tensor) -> tf.Tensor:
    """Returns a kind and a shape as one row of a fixed length."""
    padding = tf.fill([_MOST_AXES - tf.rank(values)], np.int64(-1))
    return tf.concat([[np.int64(_KINDS.index(kind))], tf.shape(values, tf.int64), padding], 0)


@contextlib.contextmanager
def replaying(substitute: Substitute) -> Iterator[None]:
    """Replaces the draws of the functions that run or are first traced inside the block."""
    _substitutes.append(substitute)
    try:
        yield
    finally:
        _substitutes.pop()


def _replaceable(kind: str, draw: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    def drawn(*arguments: Any, **options: Any) -> tf.Tensor:
        fresh = draw(*arguments, **options)
        return _substitutes[-1](kind, fresh) if _substitutes else fresh

    return drawn


_unit_uniform = _replaceable("uniform", tf.random.uniform)
_unit_normal = _replaceable("normal", tf.random.normal)
_unit_truncated_normal = _replaceable("truncated_normal", tf.random.truncated_normal)
integers = _replaceable("integers", tf.random.uniform)
categorical = _replaceable("categorical", tf.random.categorical)
shuffle = _replaceable("shuffle", tf.random.shuffle)


def uniform(
    shape: Any, low: Any = 0.0, high: Any = 1.0, dtype: Any = tf.float32, seed: int | None = None
) -> tf.Tensor:
    """Within a `tf.function`, the draws that share a `seed` give the same numbers, as in TF1."""
    return _unit_uniform(shape, dtype=dtype, seed=seed) * (high - low) + low


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = tf.float32, seed: int | None = None
) -> tf.Tensor:
    return _unit_normal(shape, dtype=dtype, seed=seed) * stddev + mean


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = tf.float32, seed: int | None = None
) -> tf.Tensor:
    return _unit_truncated_normal(shape, dtype=dtype, seed=seed) * stddev + mean


def dropout(
    x: tf.Tensor, rate: Any, noise_shape: Any = None, training: bool = True, seed: int | None = None
) -> tf.Tensor:
    """Zeroes a share of `rate` of the elements, and scales the others up to keep the mean."""
    if not training:
        return x
    shape = tf.shape(x) if noise_shape is None else noise_shape
    is_kept = _unit_uniform(shape, dtype=x.dtype, seed=seed) >= rate
    return x * (1 / (1 - rate)) * tf.cast(is_kept, x.dtype)
