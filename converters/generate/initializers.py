"""Spells how TF1 started a variable as a Keras initializer."""

import collections
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from converters.generate.expressions import Constants, literal
from converters.generate.lifting import variable_type
from converters.graphs import op_types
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
_NAMES = {(1.0, "fan_avg"): "glorot", (2.0, "fan_in"): "he", (1.0, "fan_in"): "lecun"}


class _Start(NamedTuple):
    """The first values, for a unit draw of 0 and of 1."""

    draw: str
    ends: tuple[Any, Any]


class Initializers:
    def __init__(self, graph: SavedGraph, constants: Constants) -> None:
        self._graph, self._flow, self._constants = graph, graph.flow, constants
        self.unknown: dict[str, None] = {}
        """The variables whose initializer is of no known kind. They start at zero."""

    def spell(self, variable: str) -> str:
        shape = variable_type(self._graph.nodes[variable])[1]
        start = self._of_variable(variable)
        if start is None:
            self.unknown[variable] = None
            return '"zeros"'
        if start.draw == "Qr":
            return '"orthogonal"'
        low = np.asarray(start.ends[0])
        if start.draw:
            return max(_spellings(start, shape), key=self._popularity.__getitem__)
        if low.size and np.any(low != low.flat[0]):
            return f"keras.initializers.Constant({self._constants.lookup(low, variable)})"
        value = low.flat[0] if low.size else 0
        named = {0: '"zeros"', 1: '"ones"'}
        return named.get(value) or f"keras.initializers.Constant({literal(value)})"

    def first_number(self, variable: str) -> Any:
        """Returns the one number that a variable starts at, if there is one."""
        start = self._of_variable(variable)
        return start.ends[0] if start and not start.draw and np.ndim(start.ends[0]) == 0 else None

    @functools.cached_property
    def _popularity(self) -> collections.Counter[str]:
        """Counts the variables that each spelling fits. One often fits several by chance."""
        found = collections.Counter[str]()
        for variable in self._graph.variables:
            if (start := self._of_variable(variable)) and start.draw in _SPREADS:
                found.update(_spellings(start, variable_type(self._graph.nodes[variable])[1]))
        return found

    def _of_variable(self, variable: str) -> _Start | None:
        assign = self._flow.producer(f"{variable}/Assign:0")
        return self._of(assign.inputs[1]) if assign.inputs[1:] else None

    def _of(self, tensor: str) -> _Start | None:
        op = self._flow.producer(self._flow.origin(tensor))
        if op.type in op_types.VARIABLES:
            return self._of_variable(op.name)
        if op.type == "Const":
            return _Start("", (self._flow.constant(op.outputs[0]),) * 2)
        if op.type in (*_SPREADS, "Qr"):
            return _Start(op.type, (0.0, 1.0))
        if op.type in ("ZerosLike", "OnesLike"):
            return _Start("", (int(op.type == "OnesLike"),) * 2)
        if op.type in ("Fill", "Reshape", "Transpose"):
            found = self._of(op.inputs[op.type == "Fill"])
            return found if found and (found.draw or np.ndim(found.ends[0]) == 0) else None
        parts = [self._of(given) for given in op.inputs] if op.type in _ARITHMETIC else [None]
        if any(part and part.draw == "Qr" for part in parts):
            return _Start("Qr", (0.0, 1.0))
        known = [part for part in parts if part]
        draws = [part.draw for part in known if part.draw]
        are_numbers = all(np.ndim(part.ends[0]) == 0 for part in known)
        if len(known) < len(parts) or draws[1:] or (draws and not are_numbers):
            return None
        low, high = (_ARITHMETIC[op.type](*(part.ends[end] for part in known)) for end in (0, 1))
        return _Start("".join(draws), (low, high))


def _spellings(start: _Start, shape: tuple[Any, ...]) -> Iterator[str]:
    draw, (low, high) = start.draw, map(float, start.ends)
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
                yield f'"{_NAMES[scale, mode]}_{distribution.rpartition("_")[2]}"'
            yield f'keras.initializers.VarianceScaling({scale:.6}, "{mode}", "{distribution}")'
    kind = draw.replace("Standard", "")
    second = high if draw == "RandomUniform" else abs(high - low)
    yield f"keras.initializers.{kind}({low:.6}, {second:.6})"
