"""Holds a port against what the script itself got, which no reading of its graph has shaped."""

import collections
import dataclasses

import numpy as np

from converters.compare.findings import Finding, Kind
from converters.compare.step.causes import Evidence
from converters.compare.step.results import LOSS, StepResult
from converters.graphs import op_types
from converters.graphs.calls import Call
from converters.graphs.training import TrainingStep
from lockstep_common.checkpoints.captures import Omission
from lockstep_common.errors import listing

SCRIPT_SIDES = ("the script", "the port")
_PHASE = "the script's call"
_RACE = "decided by a race in the script"


def what_the_script_got(evidence: Evidence) -> StepResult | None:
    """Returns a call's real results and state, if the port could take it in the same way."""
    (step, _, recorded), before, graph, _ = evidence
    if not can_be_replayed(evidence.call):
        return None
    assert recorded is not None
    outputs = dict(recorded.results)
    if step.scalar_loss in outputs:
        outputs[LOSS] = outputs[step.scalar_loss]
    after = ((name, value) for name, value in (recorded.after or {}).items() if name in before)
    state = {n: v for n, v in after if n in graph.state or not np.array_equal(v, before[n])}
    # The script's gradients are not recorded. The graph's tell which updates rounding decides.
    return StepResult(outputs, state, graph.gradients, graph.applied)


def script_phase(index: int) -> str:
    return f"{_PHASE} {index}"


def is_against_the_script(finding: Finding) -> bool:
    return finding.phase.startswith(_PHASE)


def can_be_replayed(call: Call) -> bool:
    """Returns whether the state before a call is known, and all that it drew."""
    if not call.recorded or call.recorded.before is None:
        return False
    has_draws = any(op.type in op_types.DRAWS for op in call.step.order.ops)
    return call.recorded.kept.before is not None or not has_draws  # Version 1 kept no draws.


def is_recorded(finding: Finding, call: Call) -> bool:
    has_state = call.recorded is not None and call.recorded.after is not None
    return finding.kind is Kind.OUTPUT or (has_state and finding.kind in (Kind.UPDATE, Kind.STATE))


class ScriptFindings:
    """Collects the findings of all calls, since only they together tell a race from a fault."""

    def __init__(self) -> None:
        self._by_step: dict[TrainingStep, list[Finding]] = collections.defaultdict(list)

    def add(self, step: TrainingStep, findings: list[Finding]) -> None:
        self._by_step[step] += findings

    def settled(self) -> tuple[list[Finding], list[Omission]]:
        """Excuses what a race decides. If it never went the port's way, that is not covered."""
        findings, omissions = [], []
        for step, found in self._by_step.items():
            failed = {finding.name for finding in found if not finding.passes}
            order = step.order_as_built or step.order
            racing = order.decided_by_races() if failed else set()
            racing |= {LOSS} if step.scalar_loss in racing else set()
            findings += [
                dataclasses.replace(f, not_judged=_RACE) if not f.passes and f.name in racing else f
                for f in found
            ]
            if never := sorted((failed & racing) - {f.name for f in found if f.passes}):
                what = (
                    f"This call reads and writes {listing(order.raced(), 2)} in no fixed "
                    f"order, and the script got other values for {listing(never, 2)} than by "
                    "reading first."
                )
                mend = "Order them with tf.control_dependencies, or make two calls."
                omissions.append(Omission(step.place, what, mend))
        return findings, omissions
