"""Sees what a port's optimizers and tapes handle during a step, and replays the graph's draws."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from converters.graphs.stateful import Draw
from converters.internals import current_rate, wrapping
from lockstep_common.tensors import Array
from tf2.faithful.variables import tf_variable

_KERAS_NAMES = {"beta_1": "beta1", "beta_2": "beta2", "nesterov": "use_nesterov"}
_SETTINGS = """beta1 beta2 beta_1 beta_2 epsilon momentum use_nesterov nesterov rho decay centered
    weight_decay learning_rate_power l1_regularization_strength l2_regularization_strength"""


class Watch:
    """Keeps gradients and settings by the `id` of their `tf.Variable`, also in a `tf.function`."""

    def __init__(self) -> None:
        self.gradients: dict[int, Array] = {}
        self.applied: dict[int, Array] = {}
        self.settings: dict[int, dict[str, Any]] = {}
        self.sparse: dict[int, bool] = {}
        """Whether each applied gradient came as rows."""

    def clear(self) -> None:
        for seen in (self.gradients, self.applied, self.settings):
            seen.clear()

    @contextlib.contextmanager
    def tapes(self) -> Iterator[None]:
        def gradient(original: Any, tape: Any, target: Any, sources: Any, *a: Any, **k: Any) -> Any:
            found = original(tape, target, sources, *a, **k)
            pairs = zip(tf.nest.flatten(found), tf.nest.flatten(sources), strict=False)
            self.gradients |= {
                id(tf_variable(v)): _dense(g, v).numpy() for g, v in pairs if g is not None
            }
            return found

        with wrapping(tf.GradientTape, "gradient", gradient):
            yield

    @contextlib.contextmanager
    def optimizers(self, optimizers: Iterable[Any]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for optimizer in optimizers:
                stack.enter_context(wrapping(optimizer, "apply_gradients", self._seeing(optimizer)))
            yield

    def _seeing(self, optimizer: Any) -> Callable[..., Any]:
        def apply(original: Any, pairs: Iterable[Any], *arguments: Any, **options: Any) -> Any:
            pairs = list(pairs)
            trained = [(g, tf_variable(v)) for g, v in pairs if g is not None]
            keys, settings = [id(variable) for _, variable in trained], settings_of(optimizer)

            are_sparse = [isinstance(gradient, tf.IndexedSlices) for gradient, _ in trained]

            def note(rate: Array, *gradients: Array) -> bool:
                self.sparse |= zip(keys, are_sparse, strict=True)
                self.applied |= zip(keys, map(np.array, gradients), strict=True)
                self.settings |= dict.fromkeys(keys, settings | {"learning_rate": np.array(rate)})
                return True

            rate = (
                options["learning_rate"] if "learning_rate" in options else current_rate(optimizer)
            )
            gradients = _clipped(optimizer, [gradient for gradient, _ in trained])
            whole = map(_dense, gradients, (variable for _, variable in trained))
            tf.numpy_function(note, [tf.cast(rate, tf.float64), *whole], tf.bool)
            return original(pairs, *arguments, **options)

        return apply


class SequenceReplay:
    """Serves a port by hand, which may draw for a whole sequence at once, or in another shape."""

    def __init__(self, draws: list[Draw]) -> None:
        self.unused = list(draws)
        self.unmatched: list[tuple[str, tuple[int, ...]]] = []
        """The requests for which nothing was recorded. They got fresh numbers."""
        self._token = tf.Variable(0.0, trainable=False)

    def instead_of(self, kind: str, fresh: tf.Tensor) -> tf.Tensor:
        def choose(values: Array) -> Array:
            if (found := self._take(kind, np.shape(values))) is None:
                self.unmatched.append((kind, np.shape(values)))
                return values
            return np.asarray(found, fresh.dtype.as_numpy_dtype)

        # A `tf.function` keeps two loops in order only if both write to one variable.
        with tf.control_dependencies([self._token.assign(0.0)]):
            chosen = tf.numpy_function(choose, [tf.stop_gradient(fresh)], fresh.dtype)
        with tf.control_dependencies([chosen]):
            self._token.assign(0.0)
        return tf.ensure_shape(chosen, fresh.shape)

    def _take(self, kind: str, shape: tuple[int, ...]) -> Array | None:
        by_site: dict[int, list[Array]] = {}
        for other, site, values in self.unused:
            if (other, values.shape) == (kind, shape):
                return self._joined([values], values)
            if other == kind and (not by_site.get(site) or by_site[site][0].shape == values.shape):
                by_site.setdefault(site, []).append(values)
        sequences = [*by_site.values(), *_by_shape(by_site.values())]
        for parts, axis in ((parts, axis) for parts in sequences for axis in (1, 0)):
            if parts[0].ndim and np.stack(parts, axis).shape == shape:
                return self._joined(parts, np.stack(parts, axis))
        singles = (parts[0] for parts in by_site.values() if parts[0].size == np.prod(shape))
        return next((self._joined([one], one.reshape(shape)) for one in singles), None)

    def _joined(self, parts: list[Array], joined: Array) -> Array:
        used = set(map(id, parts))
        self.unused = [draw for draw in self.unused if id(draw[2]) not in used]
        return joined


def settings_of(optimizer: Any) -> dict[str, Any]:
    """Returns an optimizer's kind and constant settings, under TF1's names."""
    kind = type(optimizer).__name__
    is_ours = hasattr(optimizer, "initial_slots")
    names = _KERAS_NAMES | ({"rho": "decay"} if kind == "RMSprop" else {})
    given = {name: getattr(optimizer, name, None) for name in _SETTINGS.split()}
    if not is_ours:
        del given["decay"]  # In Keras that is the rate's.
    values = {
        names.get(name, name): np.asarray(value)
        for name, value in given.items()
        if value is not None and not callable(value)
    }
    if kind == "SGD":
        kind = "Momentum" if values["momentum"] else "GradientDescent"
    return {"kind": kind.replace("RMSprop", "RMSProp"), **values}


def _by_shape(sites: Iterable[list[Array]]) -> Iterable[list[Array]]:
    """Groups the single draws of an unrolled cell, which has an op for each time step."""
    groups: dict[tuple[int, ...], list[Array]] = {}
    for first, *_ in sites:
        groups.setdefault(first.shape, []).append(first)
    return groups.values()


def _clipped(optimizer: Any, gradients: list[Any]) -> list[Any]:
    """Returns the gradients after the clipping that a Keras optimizer does itself."""
    if limit := getattr(optimizer, "clipvalue", None):
        gradients = [tf.clip_by_value(gradient, -limit, limit) for gradient in gradients]
    if limit := getattr(optimizer, "clipnorm", None):
        gradients = [tf.clip_by_norm(gradient, limit) for gradient in gradients]
    if limit := getattr(optimizer, "global_clipnorm", None):
        gradients = tf.clip_by_global_norm(gradients, limit)[0]
    return gradients


def _dense(gradient: Any, variable: Any) -> tf.Tensor:
    if isinstance(gradient, tf.IndexedSlices):
        rows = tf.shape(variable)[0]
        return tf.math.unsorted_segment_sum(gradient.values, gradient.indices, rows)
    return tf.convert_to_tensor(gradient)
