"""Random draws from a source that a test can replace, so that two programs see the same ones."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

_replays: list["Replay"] = []


class Replay:
    """Hands out recorded draws: for each request, the first one left of that kind and shape."""

    def __init__(self) -> None:
        self.load([])
        self._turn = tf.Variable(0.0, trainable=False)

    def load(self, draws: Iterable[tuple[str, Any]]) -> None:
        self.left = list(draws)
        self.unmatched: list[tuple[str, tuple[int, ...]]] = []
        """The requests for which nothing was recorded. They got fresh numbers."""

    def instead_of(self, kind: str, fresh: tf.Tensor) -> tf.Tensor:
        """Returns the recorded values in place of a fresh draw, also inside a `tf.function`."""

        def choose(values: Any) -> Any:
            if (found := self.take(kind, np.shape(values))) is None:
                self.unmatched.append((kind, np.shape(values)))
                return values
            return np.asarray(found, fresh.dtype.as_numpy_dtype)

        # A `tf.function` keeps two loops in order only if both write to one variable.
        with tf.control_dependencies([self._turn.assign(0.0)]):
            chosen = tf.numpy_function(choose, [tf.stop_gradient(fresh)], fresh.dtype)
        with tf.control_dependencies([chosen]):
            self._turn.assign(0.0)
        return tf.ensure_shape(chosen, fresh.shape)

    def take(self, kind: str, shape: tuple[int, ...]) -> Any:
        for index, (other, values) in enumerate(self.left):
            if (other, values.shape) == (kind, shape):
                return self.left.pop(index)[1]
        return None


@contextlib.contextmanager
def replaying(replay: Replay) -> Iterator[Replay]:
    """Makes the functions that run or are first traced inside the block draw from `replay`."""
    _replays.append(replay)
    try:
        yield replay
    finally:
        _replays.pop()


def _replaceable(kind: str, draw: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    def drawn(*arguments: Any, **options: Any) -> tf.Tensor:
        fresh = draw(*arguments, **options)
        return _replays[-1].instead_of(kind, fresh) if _replays else fresh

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
