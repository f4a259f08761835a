"""What two free runs may differ by, because only their first step starts from one state.

When rounding flips a ReLU, the gradients before it differ by about a percent. From then on the two
runs have other weights, so later outputs differ too, and more ReLUs flip.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence

from converters.compare.findings import Finding, Kind
from converters.compare.judge import Tolerances
from converters.compare.measure import measure
from lockstep_common.checkpoints.roles import Role, owner_of, role_of
from lockstep_common.tensors import Array

PARTED = "rounding had parted the two runs"
_SHARED_START = ("", "inference", "step 0")


def with_parting_allowed(
    findings: Sequence[Finding],
    first: Mapping[str, Array],
    second: Mapping[str, Array],
    tolerances: Tolerances,
) -> list[Finding]:
    """Judges the later steps of two traces again, if all that shared a start agrees."""
    failed = [finding for finding in findings if not finding.passes]
    if not failed or any(f.phase in _SHARED_START or math.isinf(f.error) for f in failed):
        return list(findings)
    has_gradient = {f.name for f in findings if f.kind is Kind.GRADIENT and not f.not_judged}
    trained = [f for f in findings if f.phase == "final" and owner_of(f.name) in has_gradient]
    # A wrong update rule shows in every variable, and a flip only in those before it.
    proven_rules = {_rule_of(f) for f in trained if _proves_its_rule(f, tolerances)}
    step_count = len({f.phase for f in findings if f.phase.startswith("step")})
    weights = (f"final/{f.name}" for f in trained if role_of(f.name) is Role.WEIGHT)
    weight_gap = sum(measure(first[key], second[key]).worst for key in weights)

    def judged_again(finding: Finding) -> Finding:
        if finding.passes or "" not in proven_rules:
            return finding
        excess = finding.error - finding.allowance - finding.tolerance
        if finding.kind in (Kind.LAYER, Kind.OUTPUT):
            is_explained = excess <= weight_gap
        else:
            is_small = excess <= (step_count - 1) * finding.tolerance
            is_explained = is_small and finding in trained and _rule_of(finding) in proven_rules
        return dataclasses.replace(finding, not_judged=PARTED) if is_explained else finding

    again = [judged_again(finding) for finding in findings]
    # Weights that part by more than flips explain are a difference, and excuse no output.
    return again if all(finding.passes for finding in again) else list(findings)


def _rule_of(finding: Finding) -> str:
    """Returns a slot's suffix, such as `/Adam_1`, or nothing for a weight."""
    return finding.name.removeprefix(owner_of(finding.name))


def _proves_its_rule(finding: Finding, tolerances: Tolerances) -> bool:
    is_evidence = finding.kind is Kind.STATE or finding.shows_update
    return is_evidence and not finding.not_judged and finding.error <= tolerances.update
