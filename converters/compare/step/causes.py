"""Says why a training step differs, where the numbers show it. A rule for each cause."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from converters.compare.findings import Finding, Kind
from converters.compare.forward.result import Cause
from converters.compare.step.results import LOSS, ByVariable, StepResult
from converters.graphs.calls import Call
from converters.graphs.recipe import treatments
from lockstep_common.checkpoints.roles import Role, role_of
from lockstep_common.errors import listing
from lockstep_common.tensors import Array

_FIT = 1e-2
"""How much of a difference a cause may leave unexplained."""
_TOPICS = {
    "kind": "optimizer",
    "learning_rate": "learning rate",
    "beta1": "momentum",
    "use_nesterov": "momentum",
}


class Evidence(NamedTuple):
    call: Call
    before: ByVariable
    first: StepResult
    second: StepResult

    def judged_gradients(self) -> tuple[ByVariable, ByVariable]:
        """Returns what both optimizers got, or else the gradients as they were computed."""
        if self.first.applied and self.second.applied:
            by_hand = self.first.state.keys() - self.first.applied.keys()
            return _without(self.first.applied, self.second.by_hand), _without(
                self.second.applied, by_hand
            )
        if self.first.gradients and self.second.gradients:
            return self.first.gradients, self.second.gradients
        return {}, {}


def causes_of(evidence: Evidence, findings: list[Finding]) -> list[Cause]:
    """Returns the cause that the first fitting rule gives, or nothing."""
    failed = [finding for finding in findings if not finding.passes]
    rules = (_draws, _scaled_loss, _penalty, _mode, _frozen, _clipping, _setting, _moves)
    found = (cause for rule in rules for cause in rule(evidence, failed)) if failed else iter(())
    return [cause] if (cause := next(found, None)) else []


def _draws(evidence: Evidence, failed: list[Finding]) -> Iterator[Cause]:
    if failed[0].kind in (Kind.OUTPUT, Kind.GRADIENT):
        for kind, shape in evidence.second.unmatched:
            yield Cause("randomness", f"only the port draws {kind} numbers of shape {list(shape)}")
        # A dropout that is switched off still draws, and a port may leave it out.
        if not any(v.shape == () and v in (0, 1) for v in evidence.call.feed.values()):
            for kind, _, values in evidence.second.draws:
                drawn = f"{kind} numbers of shape {list(values.shape)}"
                yield Cause("randomness", f"only the graph draws {drawn}, as dropout does")


def _scaled_loss(evidence: Evidence, failed: list[Finding]) -> Iterator[Cause]:
    _, before, first, second = evidence
    shared = [name for name in first.gradients if name in second.gradients]
    # What lies along a weight may be a penalty's, which the factor does not cover.
    pairs = [[_across(side.gradients[n], before[n]) for n in shared] for side in (second, first)]
    factor = _factor(np.concatenate(pairs[0]), np.concatenate(pairs[1]), 1e-3) if shared else None
    if factor and abs(factor - 1) > 1e-3 and failed[0].kind in (Kind.OUTPUT, Kind.GRADIENT):
        count = max(factor, 1 / factor)
        if count > 1.9 and abs(count - round(count)) < 1e-3 * count and factor > 0:
            whose = "the port sums where the graph averages"
            whose = whose if factor > 1 else "the port averages where the graph sums"
            yield Cause("sum for a mean", f"{whose}, or has a factor of {round(count)}")
        else:
            yield Cause("loss scale", f"the port's gradients are {factor:.4g} times the graph's")


def _penalty(evidence: Evidence, failed: list[Finding]) -> Iterator[Cause]:
    _, before, first, second = evidence
    gaps = {
        name: second.gradients[name] - gradient
        for name, gradient in first.gradients.items()
        if name in second.gradients and not _is_near(second.gradients[name], gradient, 2e-5)
    }
    largest = max((np.abs(gap).max() for gap in gaps.values()), default=0)
    gaps = {name: gap for name, gap in gaps.items() if np.abs(gap).max() > _FIT * largest}
    for norm, slope in (("sum(w²) / 2", lambda w: w), ("sum(|w|)", np.sign)):
        factors = [_factor(gap, slope(before[name])) for name, gap in gaps.items()]
        if factors and all(factors) and any(gap.size > 1 for gap in gaps.values()):
            how = "more" if (factor := factors[0] or 0) > 0 else "less"
            yield Cause(
                "penalty",
                f"the port's loss has {abs(factor):.3g} × {norm} {how} for {listing(gaps, 2)}"
                + ("; TF1's L2 penalty is half of Keras's" if factor > 0 and "²" in norm else ""),
            )


def _mode(evidence: Evidence, failed: list[Finding]) -> Iterator[Cause]:
    _, before, first, second = evidence
    names = [f.name for f in failed if role_of(f.name) is Role.STATISTIC and f.name in first.state]
    still = [name for name in names if np.array_equal(second.state[name], before[name])]
    if still and failed[0].kind is Kind.OUTPUT:
        yield Cause("training mode", f"{listing(still, 2)} do not move; pass training=True")


def _frozen(evidence: Evidence, failed: list[Finding]) -> Iterator[Cause]:
    first, second = evidence.judged_gradients()
    if failed[0].name != LOSS:
        if names := list(_without(first, second)):
            yield Cause("frozen variable", f"only the graph trains {listing(names, 3)}")
        if names := list(_without(second, first)):
            yield Cause("frozen variable", f"only the port trains {listing(names, 3)}")


def _clipping(evidence: Evidence, failed: list[Finding]) -> Iterator[Cause]:
    call, _, first, second = evidence
    if failed[0].kind is Kind.GRADIENT and first.applied and second.applied:
        name = failed[0].name
        raw = first.gradients.get(name), second.gradients.get(name)
        if raw[0] is not None and raw[1] is not None and _is_near(raw[1], raw[0], 1e-3):
            done = ", ".join(dict.fromkeys(treatments(call.step))) or "applied as they are"
            yield Cause(
                "clipping", f"the gradients agree as computed; in the graph they are {done}"
            )


def _setting(evidence: Evidence, failed: list[Finding]) -> Iterator[Cause]:
    if (first := failed[0]).kind is Kind.SETTING:
        later = f" {first.phase}, so the schedule differs" if first.phase.startswith("with") else ""
        values = first.detail.removeprefix("the value")
        yield Cause(_TOPICS.get(first.name, first.name), f"{first.name}{values}{later}")


def _moves(evidence: Evidence, failed: list[Finding]) -> Iterator[Cause]:
    _, before, first, second = evidence
    name, role = failed[0].name, role_of(failed[0].name)
    if failed[0].kind is not Kind.UPDATE or name not in before or before[name].dtype.kind != "f":
        return
    topics = {Role.STATISTIC: "batch-norm momentum", Role.SHADOW: "average's decay"}
    if name not in first.state:
        topic = "moving statistics" if role is Role.STATISTIC else "frozen variable"
        yield Cause(topic, f"the graph's step leaves {name} as it is")
    elif np.array_equal(second.state[name], before[name]):
        topic = "frozen variable" if role is Role.WEIGHT else f"{role.value}s"
        yield Cause(topic, f"the port's step leaves {name} as it is")
    elif factor := _factor(second.state[name] - before[name], first.state[name] - before[name]):
        text = f"{name} moves {factor:.4g} times as far in the port"
        yield Cause(topics.get(role, "learning rate"), text)


def _factor(values: Array, unit: Array, fit: float = _FIT) -> float | None:
    """Returns the number by which `unit` must be multiplied to give `values`, if there is one."""
    values, unit = np.ravel(values).astype(np.float64), np.ravel(unit).astype(np.float64)
    if values.shape != unit.shape or not unit.any() or not np.isfinite([values, unit]).all():
        return None
    factor = float(values @ unit / (unit @ unit))
    return factor if _is_near(factor * unit, values, fit) else None


def _across(values: Array, direction: Array) -> Array:
    """Returns what is left of `values` without their part along `direction`."""
    values, direction = np.ravel(values), np.ravel(direction).astype(np.float64)
    return values - direction * (values @ direction / (direction @ direction or 1))


def _is_near(values: Array, expected: Array, share: float) -> bool:
    return bool(np.linalg.norm(values - expected) <= share * np.linalg.norm(expected))


def _without(values: Mapping[str, Array], names: "Mapping[str, Array] | set[str]") -> ByVariable:
    return {name: value for name, value in values.items() if name not in names}
