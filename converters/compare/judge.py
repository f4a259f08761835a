"""The rule by which each kind of tensor passes. docs/comparison.md gives the reasons."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from converters.compare.findings import Finding, Kind
from converters.compare.measure import (
    Gap,
    as_numbers,
    has_moved,
    is_bfloat16,
    largest,
    measure,
    measure_by_size,
)
from lockstep_common.checkpoints.roles import Role, role_of
from lockstep_common.tensors import Array

_NOISE_SHARE = 1e-5  # Of a step's largest gradient element.
_ELEMENT_LEEWAY = 10  # Where the norm decides, one element may be this many tolerances off.
_WIDEST_ALLOWANCE = 0.05
NOISE = "as small as rounding noise"
ROUNDING = "decided by rounding"


@dataclasses.dataclass(frozen=True)
class Tolerances:
    input: float = 1e-5
    output: float = 1e-4
    gradient: float = 2e-2
    update: float = 1e-3
    stored: float = 1e-6
    is_chosen: bool = False
    """Whether the user set them, so that they hold for 16-bit floats too."""


def noise_floor(gradients: Iterable[Array]) -> float:
    """Returns the size below which a gradient is only the rounding left by a sum that cancels."""
    return _NOISE_SHARE * max(map(largest, gradients), default=0.0)


def coarse_tolerance(dtype: str) -> float:
    """Returns four roundings of a 16-bit float, and 0 for any finer type."""
    return {"float16": 4 * 2.0**-10, "bfloat16": 4 * 2.0**-7}.get(dtype, 0.0)


@dataclasses.dataclass(frozen=True)
class Judge:
    """Makes the findings of one phase. A side that lacks the tensor passes None."""

    tolerances: Tolerances
    sides: tuple[str, str]
    phase: str = ""
    output_scales: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def value(self, kind: Kind, name: str, first: Array | None, second: Array | None) -> Finding:
        given, stored = self.tolerances.input, self.tolerances.stored
        by_kind = {Kind.START: given, Kind.INPUT: given, Kind.SETTING: given, Kind.STORED: stored}
        tolerance = by_kind.get(kind, self.tolerances.output)
        return self._judge(kind, name, first, second, tolerance, measure_by_size)

    def output(self, name: str, first: Mapping[str, Array], second: Mapping[str, Array]) -> Finding:
        """Judges one output, at the scale of its terms if they cancel."""
        terms = first.get(self.output_scales.get(name, ""))
        rule = functools.partial(measure_by_size, floor=0.0 if terms is None else largest(terms))
        tolerance = self.tolerances.output
        return self._judge(Kind.OUTPUT, name, first.get(name), second.get(name), tolerance, rule)

    def gradient(
        self, name: str, first: Array | None, second: Array | None, floor: float
    ) -> Finding:
        rule = functools.partial(measure, floor=floor)
        tolerance = self.tolerances.gradient
        finding = self._judge(Kind.GRADIENT, name, first, second, tolerance, rule, True)
        is_excused = finding.passes and finding.error > finding.tolerance
        return dataclasses.replace(finding, not_judged=NOISE) if is_excused else finding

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
        finding = self._judge(kind, name, first, second, self.tolerances.update, rule)
        return _with_move(finding, first, second, start)

    def outcome(
        self, name: str, first: Array | None, second: Array | None, start: Array | None
    ) -> Finding:
        """Judges a variable after several free steps from `start`, by the gradients' rule."""
        kind = state_kind(name)
        if role_of(name) in (Role.POWER, Role.COUNTER):
            return self._judge(kind, name, first, second, self.tolerances.stored, measure)
        if kind is Kind.UPDATE and (start is None or first is None or start.shape != first.shape):
            return self._judge(kind, name, first, second, self.tolerances.output, measure_by_size)
        start = as_numbers(start) if kind is Kind.UPDATE and start is not None else None
        rule = functools.partial(measure, start=start)
        finding = self._judge(kind, name, first, second, self.tolerances.gradient, rule, True)
        return _with_move(finding, first, second, start)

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
        if not first.size:
            reason = "" if kind is Kind.STORED else "without elements"
            return found(0.0, identical=True, not_judged=reason)
        if kind is not Kind.STORED and not self.tolerances.is_chosen:
            coarse = min(coarse_tolerance(_type_of(side)) for side in (first, second))
            found = functools.partial(found, tolerance=max(tolerance, coarse))
        first, second = _comparable(first, second)
        if first.shape != second.shape:
            return found(math.inf, detail="only one side is complex")
        if first.dtype.kind != "f" or second.dtype.kind != "f":
            if (unequal := np.flatnonzero(_exact(first) != _exact(second))).size:
                return found(math.inf, detail=self._element(first, second, unequal[0]))
            return found(0.0, identical=True)
        if not (np.isfinite(first).all() and np.isfinite(second).all()):
            is_special = ~(np.isfinite(first) & np.isfinite(second))
            is_same = (first == second) | (np.isnan(first) & np.isnan(second))
            if (unequal := np.flatnonzero(is_special & ~is_same)).size:
                return found(math.inf, detail=self._element(first, second, unequal[0]))
            found = functools.partial(found, warning="the same NaN or infinity on both sides")
            if is_special.all() and kind is not Kind.STORED:
                return found(0.0, not_judged="without a finite value")
        if _same_bits(first, second):
            return found(0.0, identical=True)
        gap = rule(first, second)
        left, error = (
            max(g.l2, g.worst / _ELEMENT_LEEWAY) if by_norm else g.worst
            for g in (gap, gap.real or gap)
        )
        detail = self._element(first, second, gap.index) if error else ""
        return with_allowance(found(error, detail=detail), max(0.0, error - left))

    def _element(self, first: Array, second: Array, flat_index: int) -> str:
        index = [int(i) for i in np.unravel_index(flat_index, first.shape)]
        values = (str(side[tuple(index)])[:40] for side in (first, second))
        return self._both(f"element {index}" if index else "the value", *values)

    def _both(self, what: str, first: object, second: object) -> str:
        return f"{what} is {first} in {self.sides[0]} and {second} in {self.sides[1]}"


def with_allowance(finding: Finding, allowance: float) -> Finding:
    """A tensor that passes only by a wide allowance has not been judged."""
    finding = dataclasses.replace(finding, allowance=allowance)
    is_excused = finding.passes and finding.error > finding.tolerance
    if is_excused and allowance > _WIDEST_ALLOWANCE:
        return dataclasses.replace(finding, not_judged=ROUNDING)
    return finding


def state_kind(name: str) -> Kind:
    return Kind.STATE if role_of(name).is_optimizer_state else Kind.UPDATE


def _with_move(
    finding: Finding, first: Array | None, second: Array | None, start: Array | None
) -> Finding:
    """Notes whether a variable moved far enough for a wrong update to show."""
    if start is None or first is None or second is None or math.isinf(finding.error):
        return finding
    sides = [as_numbers(side) for side in (first, second)]
    if start.dtype.kind != "f" or sides[0].shape != start.shape:
        return finding
    if any(has_moved(side, start) for side in sides) or not finding.passes:
        return dataclasses.replace(finding, shows_update=role_of(finding.name) is Role.WEIGHT)
    if all(np.array_equal(side, start) for side in sides):
        return finding
    return dataclasses.replace(finding, not_judged="moved too little to show")


def _type_of(values: Array) -> str:
    return "bfloat16" if is_bfloat16(values) else values.dtype.name


def _comparable(first: Array, second: Array) -> tuple[Array, Array]:
    if {first.dtype.kind, second.dtype.kind} == {"c", "f"}:
        first, second = first + 0j, second + 0j
    return as_numbers(first), as_numbers(second)


def _exact(values: Array) -> Array:
    """Converts to Python's own values, with text as UTF-8, so that they compare exactly."""
    if values.dtype.kind in "UO":
        encoded = [
            v.encode(errors="surrogatepass") if isinstance(v, str) else v for v in values.flat
        ]
        return np.array(encoded, object)
    return values.astype(object).reshape(-1)


def _same_bits(first: Array, second: Array) -> bool:
    if first.dtype != second.dtype:
        return False
    bits = f"u{first.dtype.itemsize}"
    return np.array_equal(first.view(bits), second.view(bits))
