"""Finds the Keras initializer that starts a variable as TF1 did."""

import collections
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from converters.graphs import op_types
from converters.graphs.ops import Op
from converters.graphs.patterns import anything, made_by, number
from converters.graphs.saved import SavedGraph

_TRUNCATION = 0.87962566103423978
"""The deviation of a unit normal that is cut at ±2."""
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(op_types.ADDITIONS, np.add),
    "Sub": np.subtract,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "Sqrt": np.sqrt,
    "Neg": np.negative,
}
_SPREADS = {
    "RandomUniform": ("uniform", 1 / math.sqrt(12)),
    "RandomStandardNormal": ("untruncated_normal", 1.0),
    "TruncatedNormal": ("truncated_normal", _TRUNCATION),
}
_FACTORED = made_by("Qr", anything("matrix"))
_ORTHOGONAL = made_by("Mul", number("gain"), made_by("Mul", _FACTORED, made_by("Sign")))
_NAMES = {(1.0, "fan_avg"): "glorot", (2.0, "fan_in"): "he", (1.0, "fan_in"): "lecun"}


class Initializer(NamedTuple):
    kind: str
    """A class in `keras.initializers`, or without `arguments` a name such as `zeros`."""
    arguments: tuple[Any, ...] = ()


class _Start(NamedTuple):
    """The first values, for a unit draw of 0 and of 1."""

    draw: Op | None
    ends: tuple[Any, Any]


class Initializers:
    def __init__(self, graph: SavedGraph) -> None:
        self._graph, self._flow = graph, graph.flow
        self._of_variable = functools.cache(self._read_variable)

    def has_one_for(self, variable: str) -> bool:
        return self._of_variable(variable) is not None or self._gain_of(variable) is not None

    def of(self, variable: str, is_bias: bool = False) -> Initializer:
        """Returns zeros for a variable that has none, and is assigned afterwards."""
        shape = self._graph.shape_of_variable(variable)
        shape = (math.prod(shape),) if is_bias else shape
        if (gain := self._gain_of(variable)) is not None:
            return Initializer("orthogonal") if gain == 1 else Initializer("Orthogonal", (gain,))
        start = self._of_variable(variable) or _Start(None, (0, 0))
        if start.draw:
            return max(_fitting(start, shape), key=self._popularity.__getitem__)
        low = np.asarray(start.ends[0])
        if low.size and np.any(low != low.flat[0]):
            return Initializer("Constant", (low.reshape(shape),))
        value = low.flat[0] if low.size else 0
        name = {0: "zeros", 1: "ones"}.get(value)
        return Initializer(name) if name else Initializer("Constant", (value,))

    def constant_of(self, variable: str) -> Any:
        """Returns the number or the array that a variable starts at, unless it is drawn."""
        start = self._of_variable(variable)
        return start.ends[0] if start and not start.draw else None

    def first_number(self, variable: str) -> Any:
        """Returns the one number that all its elements start at, if there is one."""
        values = self.constant_of(variable)
        is_one = values is not None and np.size(values) and np.all(values == np.ravel(values)[0])
        return np.ravel(values)[0] if is_one else None

    @functools.cached_property
    def _popularity(self) -> collections.Counter[Initializer]:
        """Counts the variables that each fits. Several often fit one variable by chance."""
        found = collections.Counter[Initializer]()
        for variable in self._graph.variables:
            if (start := self._of_variable(variable)) and start.draw:
                found.update(_fitting(start, self._graph.shape_of_variable(variable)))
        return found

    def _first_value(self, variable: str) -> str | None:
        assign = self._flow.producer(f"{variable}/Assign:0")
        return assign.inputs[1] if assign.inputs[1:] else None

    def _gain_of(self, variable: str) -> float | None:
        """Returns the gain of an orthogonal initializer."""
        tensor = self._first_value(variable)
        through = op_types.COPIES | {"Reshape", "Transpose"}
        found = _ORTHOGONAL.match(self._flow, tensor, through=through) if tensor else None
        start = self._of(found["matrix"]) if found else None
        if not (found and start and start.draw and start.draw.type == "RandomStandardNormal"):
            return None
        return self._flow.number(found["gain"]) if start.ends[0] == 0 else None

    def _read_variable(self, variable: str) -> _Start | None:
        tensor = self._first_value(variable)
        start = self._of(tensor) if tensor else None
        if start and start.draw:
            drawn = self._flow.constant(start.draw.inputs[0])
            size = math.prod(self._graph.shape_of_variable(variable))
            return start if drawn is not None and np.prod(drawn) == size else None
        is_whole = start and np.shape(start.ends[0]) in (
            (),
            self._graph.shape_of_variable(variable),
        )
        return start if is_whole else None

    def _is_own_draw(self, draw: Op) -> bool:
        """Returns whether no other variable starts from the same random numbers."""
        flow = self._flow
        # Behind a `Switch` it is only what `initialized_value()` falls back on.
        later = flow.downstream(
            [draw], lambda op: op.type not in ("Switch", "Merge") and not op.in_function
        )
        writes = {u for op in later for u in flow.users(op) if u.type.startswith("Assign")}
        return draw not in flow.shared_seeds and len(writes) == 1

    def _of(self, tensor: str) -> _Start | None:
        op = self._flow.producer(self._flow.origin(tensor, op_types.COPIES))
        if op.type == "Const":
            return _Start(None, (self._flow.constant(op.outputs[0]),) * 2)
        if op.type in _SPREADS:
            return _Start(op, (0.0, 1.0)) if self._is_own_draw(op) else None
        if op.type in ("ZerosLike", "OnesLike"):
            return _Start(None, (int(op.type == "OnesLike"),) * 2)
        if op.type in ("Fill", "Reshape", "Transpose"):
            found = self._of(op.inputs[op.type == "Fill"])
            return found if found and (found.draw or np.ndim(found.ends[0]) == 0) else None
        parts = [self._of(given) for given in op.inputs] if op.type in _ARITHMETIC else [None]
        known = [part for part in parts if part]
        draws = [part.draw for part in known if part.draw]
        are_numbers = all(np.ndim(part.ends[0]) == 0 for part in known)
        if len(known) < len(parts) or draws[1:] or (draws and not are_numbers):
            return None
        if op.type in ("Sqrt", "RealDiv") and known[-1].draw:
            return None  # Its two ends would not tell the values between them.
        low, high = (_ARITHMETIC[op.type](*(part.ends[end] for part in known)) for end in (0, 1))
        return _Start(draws[0] if draws else None, (low, high))


def _fitting(start: _Start, shape: tuple[Any, ...]) -> Iterator[Initializer]:
    assert start.draw is not None
    draw, (low, high) = start.draw.type, map(float, start.ends)
    distribution, spread = _SPREADS[draw]
    mean = (low + high) / 2 if draw == "RandomUniform" else low
    variance, window = ((high - low) * spread) ** 2, math.prod(shape[:-2])
    sizes = shape[-2:] if shape[1:] else (math.prod(shape),) * 2
    fans = {"fan_avg": window * sum(sizes) / 2, "fan_in": window * sizes[0]}
    for mode, fan in fans.items() if abs(mean) < 1e-7 else ():
        # tf.contrib corrected for the truncation by a factor of 1.3.
        for scale in (1.0, 2.0, 1.3 * _TRUNCATION**2, 2.6 * _TRUNCATION**2, _TRUNCATION**2):
            if not math.isclose(variance * fan, scale, rel_tol=1e-5):
                continue
            if (scale, mode) in _NAMES and draw != "RandomStandardNormal":
                yield Initializer(f"{_NAMES[scale, mode]}_{distribution.rpartition('_')[2]}")
            yield Initializer("VarianceScaling", (_six_digits(scale), mode, distribution))
    low, high = sorted((low, high)) if draw == "RandomUniform" else (low, high)
    second = high if draw == "RandomUniform" else abs(high - low)
    yield Initializer(draw.replace("Standard", ""), (_six_digits(low), _six_digits(second)))


def _six_digits(number: float) -> float:
    return float(f"{number:.6}")
