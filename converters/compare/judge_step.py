"""Judges all that two sides computed in one step from one state, in the order of computation."""

from collections.abc import Callable, Mapping

from converters.compare.findings import Finding, Kind
from converters.compare.judge import Judge, noise_floor, state_kind
from lockstep_common.checkpoints.roles import owner_of
from lockstep_common.tensors import Array, Computed

Named = Mapping[str, Array]


def judge_step(
    judge: Judge,
    passes: tuple[Computed, Computed],
    states: tuple[Named, Named],
    before: Named,
    owner: Callable[[str], str] = owner_of,
) -> list[Finding]:
    """`states` are those after the step. `owner` gives the variable that a slot belongs to."""
    findings = judge_pass(judge, *passes)
    for name in sorted(_union(*states), key=lambda name: state_kind(name) is Kind.STATE):
        first, second = (side.gradients.get(owner(name)) for side in passes)
        are_alike = first is not None and second is not None and first.shape == second.shape
        values = states[0].get(name), states[1].get(name), before.get(name)
        findings.append(judge.update(name, *values, (first, second) if are_alike else None))  # type: ignore[arg-type]
    return findings


def judge_pass(judge: Judge, first: Computed, second: Computed) -> list[Finding]:
    """Judges layers, outputs and gradients."""
    findings = judge_values(judge, Kind.LAYER, first.layers, second.layers)
    findings += judge_outputs(judge, first.outputs, second.outputs)
    floor = noise_floor(first.gradients.values())
    # Gradients flow from the last layer to the first, and so does a fault in them.
    for name in reversed(_union(first.gradients, second.gradients)):
        gradients = first.gradients.get(name), second.gradients.get(name)
        findings.append(judge.gradient(name, *gradients, floor))
    return findings


def judge_values(judge: Judge, kind: Kind, first: Named, second: Named) -> list[Finding]:
    return [judge.value(kind, n, first.get(n), second.get(n)) for n in _union(first, second)]


def judge_outputs(judge: Judge, first: Named, second: Named) -> list[Finding]:
    return [judge.output(name, first, second) for name in _union(first, second)]


def _union(first: Named, second: Named) -> list[str]:
    return list(dict.fromkeys([*first, *second]))
