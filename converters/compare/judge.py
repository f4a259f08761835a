"""The rule by which each kind of tensor passes. docs/comparison.md gives the reasons."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from converters.compare.findings import Finding, Kind
from converters.compare.measure import Gap, largest, measure
from lockstep_common.checkpoints.roles import Role, role_of
from lockstep_common.tensors import Array

_NOISE_SHARE = 1e-5  # Of a step's largest gradient element.
_ELEMENT_LEEWAY = 10  # Where the norm decides, one element may be this many tolerances off.


@dataclasses.dataclass(frozen=True)
class Tolerances:
    input: float = 1e-5
    output: float = 1e-4
    gradient: float = 2e-2
    update: float = 1e-3
    stored: float = 1e-6


def noise_floor(gradients: Iterable[Array]) -> float:
    """Returns the size below which a gradient is only the rounding left by a sum that cancels."""
    return _NOISE_SHARE * max(map(largest, gradients), default=0.0)


@dataclasses.dataclass(frozen=True)
class Judge:
    """Makes the findings of one phase. A side that lacks the tensor passes None."""

    tolerances: Tolerances
    sides: tuple[str, str]
    phase: str = ""
    output_scales: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def value(self, kind: Kind, name: str, first: Array | None, second: Array | None) -> Finding:
        tolerance = {Kind.INPUT: self.tolerances.input, Kind.STORED: self.tolerances.stored}.get(
            kind, self.tolerances.output
        )
        return self._judge(kind, name, first, second, tolerance, measure)

    def output(self, name: str, first: Mapping[str, Array], second: Mapping[str, Array]) -> Finding:
        """Judges one output, at the scale of its terms if they cancel."""
        terms = first.get(self.output_scales.get(name, ""))
        rule = functools.partial(measure, floor=0.0 if terms is None else largest(terms))
        tolerance = self.tolerances.output
        return self._judge(Kind.OUTPUT, name, first.get(name), second.get(name), tolerance, rule)

    def gradient(
        self, name: str, first: Array | None, second: Array | None, floor: float
    ) -> Finding:
        rule = functools.partial(measure, floor=floor)
        return self._judge(Kind.GRADIENT, name, first, second, self.tolerances.gradient, rule, True)

    def update(
        self,
        name: str,
        first: Array | None,
        second: Array | None,
        start: Array | None,
        gradients: tuple[Array, Array] | None,
    ) -> Finding:
        """Judges a variable after one step from `start`, given its gradient on each side."""
        kind = state_kind(name)
        if role_of(name) in (Role.POWER, Role.COUNTER):
            return self._judge(kind, name, first, second, self.tolerances.stored, measure)
        start = start if kind is Kind.UPDATE else None
        rule = functools.partial(measure, start=start, gradients=gradients)
        return self._judge(kind, name, first, second, self.tolerances.update, rule)

    def outcome(
        self, name: str, first: Array | None, second: Array | None, start: Array | None
    ) -> Finding:
        """Judges a variable after several free steps from `start`, by the gradients' rule."""
        kind = state_kind(name)
        if role_of(name) in (Role.POWER, Role.COUNTER):
            return self._judge(kind, name, first, second, self.tolerances.stored, measure)
        if kind is Kind.UPDATE and (start is None or first is None or start.shape != first.shape):
            return self._judge(kind, name, first, second, self.tolerances.output, measure)
        rule = functools.partial(measure, start=start if kind is Kind.UPDATE else None)
        return self._judge(kind, name, first, second, self.tolerances.gradient, rule, True)

    def _judge(
        self,
        kind: Kind,
        name: str,
        first: Array | None,
        second: Array | None,
        tolerance: float,
        rule: Callable[[Array, Array], Gap],
        by_norm: bool = False,
    ) -> Finding:
        found = functools.partial(Finding, kind, name, self.phase, tolerance=tolerance)
        if first is None or second is None:
            return found(math.inf, detail=f"missing from {self.sides[first is not None]}")
        first, second = np.asarray(first), np.asarray(second)
        if first.shape != second.shape:
            return found(math.inf, detail=self._both("shape", first.shape, second.shape))
        if kind is Kind.STORED and first.dtype != second.dtype and first.dtype.kind not in "SO":
            return found(math.inf, detail=self._both("type", first.dtype, second.dtype))
        if "f" not in (first.dtype.kind, second.dtype.kind) or not _are_numbers(first, second):
            unequal = np.flatnonzero(first.astype(object) != second.astype(object))
            if unequal.size:
                return found(math.inf, detail=self._element(first, second, unequal[0]))
            return found(0.0, identical=True)

        warning = ""
        if not (np.isfinite(first).all() and np.isfinite(second).all()):
            is_special = ~(np.isfinite(first) & np.isfinite(second))
            is_same = (first == second) | (np.isnan(first) & np.isnan(second))
            if (unequal := np.flatnonzero(is_special & ~is_same)).size:
                return found(math.inf, detail=self._element(first, second, unequal[0]))
            warning = "the same NaN or infinity on both sides"
        if _same_bits(first, second):
            return found(0.0, warning=warning, identical=True)
        gap = rule(first, second)
        error = max(gap.l2, gap.worst / _ELEMENT_LEEWAY) if by_norm else gap.worst
        detail = self._element(first, second, gap.index) if error else ""
        return found(error, detail=detail, warning=warning)

    def _element(self, first: Array, second: Array, flat_index: int) -> str:
        index = [int(i) for i in np.unravel_index(flat_index, first.shape)]
        values = (str(side[tuple(index)])[:40] for side in (first, second))
        return self._both(f"element {index}" if index else "the value", *values)

    def _both(self, what: str, first: object, second: object) -> str:
        return f"{what} is {first} in {self.sides[0]} and {second} in {self.sides[1]}"


def state_kind(name: str) -> Kind:
    return Kind.STATE if role_of(name).is_optimizer_state else Kind.UPDATE


def _are_numbers(*arrays: Array) -> bool:
    return all(array.dtype.kind in "fiu" for array in arrays)


def _same_bits(first: Array, second: Array) -> bool:
    if first.dtype != second.dtype:
        return False
    bits = f"u{first.dtype.itemsize}"
    return np.array_equal(first.view(bits), second.view(bits))
