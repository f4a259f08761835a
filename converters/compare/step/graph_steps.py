"""Steps a saved graph and a port from one state, and judges all that each step computes."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from converters.compare.findings import Comparison, Drift, Finding, Kind
from converters.compare.forward.result import Cause
from converters.compare.judge import ROUNDING, Judge, Tolerances, with_allowance
from converters.compare.judge_step import judge_step
from converters.compare.step.against_script import (
    SCRIPT_SIDES,
    ScriptFindings,
    is_recorded,
    script_phase,
    what_the_script_got,
)
from converters.compare.step.causes import Evidence, causes_of
from converters.compare.step.results import LOSS, PortSide, StepResult, graph_step, owners
from converters.graphs.calls import Call
from converters.graphs.ordering import needed_ops
from converters.graphs.recipe import rate_depends_on
from converters.graphs.stateful import Draw, GraphState
from lockstep_common import console
from lockstep_common.checkpoints.roles import owner_of
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Array, Computed

TOLERANCES = Tolerances(gradient=2e-4)
SIDES = ("the graph", "the port")
_NUDGES, _NUDGE_ROUNDINGS = 3, 8
_NOISE_LEEWAY = 3
_MOST_FLIPPED_SHARE = 1e-3
_LATER_STEPS = (1_000, 100_000)
_MOST_PROBES = 5
_NEEDING_A_RATE = ("Proximal", "Ftrl")
"""The optimizers that refuse or divide by a rate which has run down to 0."""


@dataclasses.dataclass(frozen=True)
class StepComparison(Comparison):
    causes: list[Cause] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    """What the reference had to decide, such as an order that the graph left open."""

    @property
    def judged(self) -> list[str]:
        found = super().judged  # A loss or a gradient comes through the whole forward pass.
        return [*dict.fromkeys(["forward pass"] * bool({"loss", "gradients"} & {*found}) + found)]

    @property
    def warnings(self) -> list[str]:
        return [*self.notes, *super().warnings]

    def outcome(self) -> str:
        causes = f"\nLikely cause: {'. '.join(map(str, self.causes))}." if self.causes else ""
        return super().outcome() + causes

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"causes": [cause._asdict() for cause in self.causes]}


@dataclasses.dataclass
class StepJudge:
    state: GraphState
    port: PortSide
    tolerances: Tolerances = TOLERANCES

    def compare(self, calls: Sequence[Call]) -> StepComparison:
        """Judges each call from one state, and then lets the port run freely.

        That state is the one which the script had, where it is known, or else the graph's so far.
        """
        findings, causes, kept = list[Finding](), list[Cause](), []
        unheld: dict[str, None] = {}
        against_script = ScriptFindings()
        for index, call in enumerate(console.progress(calls, unit="step")):
            if call.recorded and call.recorded.before is not None:
                self.state.changed = dict(call.recorded.before)
            evidence = self.take(call, index)
            found = self.judge(evidence, index)
            causes = causes or causes_of(evidence, found)
            findings += found
            if really := what_the_script_got(evidence):
                judge = Judge(self.tolerances, SCRIPT_SIDES, script_phase(index))
                against_script.add(call.step, self.judge(evidence, index, judge, really))
            unheld |= {v: None for v in evidence.first.state if v not in self.port.variables}
            if not call.recorded or call.recorded.continues_run:
                kept.append((call, evidence.first.outputs, evidence.first.draws))
            self.state.changed |= evidence.first.state
            del evidence, really  # They hold the whole state several times over.
        self.state.changed.clear()
        gaps = [f"{listing(unheld, 3)} (the port has no counterpart)"] if unheld else []
        if all(finding.passes for finding in findings):
            trains = any(finding.shows_update for finding in findings)
            for later in self._later_steps(calls, trains):
                causes = causes or later.causes
                findings += later.findings
                gaps += later.gaps
        drift = list(self._free_run(kept))
        script_findings, omissions = against_script.settled()
        findings += script_findings
        raced = {v: None for call in calls for v in call.step.order.raced()}
        notes = [
            f"The graph leaves the order of the reads and writes of {listing(raced, 2)} open. "
            "Reads were taken first, and then writes in the order in which they were made."
        ]
        return StepComparison(
            {}, findings, drift, causes, notes if raced else [], gaps=gaps, omissions=omissions
        )

    def take(self, call: Call, seed: int) -> Evidence:
        """Takes one step on both sides from the graph's present state."""
        first = graph_step(self.state, call, seed)
        before = {v: self.state[v] for v in dict.fromkeys([*self.port.variables, *first.state])}
        self.port.write(before)
        return Evidence(call, before, first, self.port.trace_step(call, first))

    def judge(
        self,
        evidence: Evidence,
        seed: int,
        judge: Judge | None = None,
        really: StepResult | None = None,
    ) -> list[Finding]:
        """Judges the port against the graph, or against what the script `really` got."""
        call, before, first, second = evidence
        judge = judge or Judge(self.tolerances, SIDES, f"step {seed} ({call.step.name})")
        found = self._findings(judge, evidence._replace(first=really or first), self.port.offsets)
        if really:
            found = [finding for finding in found if is_recorded(finding, call)]
        flipped = {f.name for f in found if _has_few_flips(f, really or first, second)}
        if not flipped and all(finding.passes or math.isinf(finding.error) for finding in found):
            return found
        noise: dict[tuple[Kind, str], float] = {}
        for nudge in range(_NUDGES):
            nudged = self.nudged_step(call, before, seed, nudge)
            nudged.applied = None if second.applied is None else nudged.applied
            for f in self._findings(judge, Evidence(call, before, first, nudged), {}):
                noise[f.kind, f.name] = max(noise.get((f.kind, f.name), 0), f.error)
            del nudged
        return [
            dataclasses.replace(f, not_judged=ROUNDING)
            if f.name in flipped and math.isinf(noise.get((f.kind, f.name), 0))
            else _allowing(f, _NOISE_LEEWAY * noise.get((f.kind, f.name), 0))
            for f in found
        ]

    def _findings(
        self, judge: Judge, evidence: Evidence, offsets: Mapping[str, Array]
    ) -> list[Finding]:
        call, before, first, second = evidence
        gradients = evidence.judged_gradients()
        outputs = {name: first.outputs[name] for name in second.outputs if name in first.outputs}
        own = {name: second.outputs[name] for name in outputs}
        passes = Computed(outputs, {}, gradients[0]), Computed(own, {}, gradients[1])
        owned, starts, expected = owners(call.step), {**before}, {}
        for name, value in second.state.items():
            moved = first.state[name] if name in first.state else before[name]
            if name in offsets:
                starts[name], moved = before[name] + offsets[name], moved + offsets[name]
            if name in first.state or not np.array_equal(moved, value):
                expected[name] = moved
        states = expected, {name: second.state[name] for name in expected}
        found = judge_step(judge, passes, states, starts, lambda n: owned.get(n) or owner_of(n))
        moves = len(found) - len(expected)
        return [*found[:moves], *_judge_settings(judge, first, second), *found[moves:]]

    def nudged_step(
        self, call: Call, before: Mapping[str, Array], seed: int, nudge: int
    ) -> StepResult:
        """Takes the graph's step from weights and inputs that are off by a few roundings."""
        random = np.random.default_rng(nudge)

        def nudged(value: Array) -> Array:
            # Masks and lengths hold no rounding, and a cast would turn 0.99999 into 0.
            if value.dtype.kind != "f" or not value.ndim or np.array_equal(value, value.round()):
                return value
            size = _NUDGE_ROUNDINGS * float(np.finfo(value.dtype).eps)
            return (value * (1 + random.uniform(-size, size, value.shape))).astype(value.dtype)

        slots = owners(call.step)
        values = {name: nudged(value) for name, value in before.items() if name not in slots}
        feed = {tensor: nudged(value) for tensor, value in call.feed.items()}
        taken = graph_step(self.state, call._replace(feed=feed), seed, values)
        for name in taken.state.keys() & values.keys():
            if values[name] is not before[name]:
                taken.state[name] = taken.state[name] + (before[name] - values[name])
        return taken

    def _later_steps(self, calls: Sequence[Call], trains: bool) -> Iterator[StepComparison]:
        """Judges the rate far ahead and after each boundary, where a lost schedule shows."""
        for call in {call.step: Call(call.step, call.feed) for call in calls}.values():
            counters, steps = _probes(call)
            for step in steps:
                self.state.changed |= {c: np.full_like(self.state[c], step) for c in counters}
                found = self._judge_rate(call, f"with {counters[0]} at {step}", trains)
                self.state.changed.clear()
                yield found

    def _judge_rate(self, call: Call, phase: str, trains: bool) -> StepComparison:
        """Judges the port's rate, or its updates if it `trains` and its optimizer shows none."""
        judge, evidence = Judge(self.tolerances, SIDES, phase), self._take_far_ahead(call)
        if evidence is None:
            gap = f"the rate {phase} (the optimizer cannot take a step there)"
            return StepComparison({}, [], gaps=[gap])
        found = list(_judge_settings(judge, evidence.first, evidence.second))
        if trains and not evidence.second.settings:
            found = [f for f in self.judge(evidence, 0, judge) if not f.not_judged]
        return StepComparison({}, found, causes=causes_of(evidence, found))

    def _take_far_ahead(self, call: Call) -> Evidence | None:
        """Takes a step, or returns None if the rate has run down to 0 and the graph needs one."""
        if not any(update.kind.startswith(_NEEDING_A_RATE) for update in call.step.updates):
            return self.take(call, 0)
        try:
            evidence = self.take(call, 0)
        except InputError:
            return None
        weights = (evidence.first.state[update.nodes["var"]] for update in call.step.updates)
        return evidence if all(np.isfinite(weight).all() for weight in weights) else None

    def _free_run(self, kept: list[tuple[Call, dict[str, Array], list[Draw]]]) -> Iterator[Drift]:
        self.port.write({variable: self.state[variable] for variable in self.port.variables})
        judge = Judge(self.tolerances, SIDES)
        for index, (call, expected, draws) in enumerate(kept):
            outputs = self.port.trace_step(call, StepResult({}, {}, draws=draws)).outputs
            if LOSS in expected and np.shape(outputs.get(LOSS, [])) == ():
                error = judge.output(LOSS, expected, outputs).error
                yield Drift(index, float(expected[LOSS]), float(outputs[LOSS]), error)


def _judge_settings(judge: Judge, first: StepResult, second: StepResult) -> Iterator[Finding]:
    seen = set()
    for variable in (variable for variable in first.settings if variable in second.settings):
        expected, given = first.settings[variable], second.settings[variable]
        names = [name for name in expected if name in given]
        for name in names if expected["kind"] == given["kind"] else ["kind", "learning_rate"]:
            pair = np.asarray(expected.get(name)), np.asarray(given.get(name))
            if pair[0].dtype.kind == "f":
                pair = pair[0].astype(np.float32), pair[1].astype(np.float32)
            if (key := (name, *map(str, pair))) not in seen:
                seen.add(key)
                yield judge.value(Kind.SETTING, name, *pair)


def _allowing(finding: Finding, noise: float) -> Finding:
    """Lets an error pass that rounding alone gives the graph too."""
    if finding.passes or math.isinf(finding.error) or finding.kind is Kind.SETTING:
        return finding
    if not finding.error - finding.allowance <= finding.tolerance + noise < math.inf:
        return finding
    return with_allowance(finding, finding.allowance + noise)


def _has_few_flips(finding: Finding, first: StepResult, second: StepResult) -> bool:
    """Returns whether a few whole numbers differ among many, as near ties make an argmax do."""
    if finding.passes or finding.kind is not Kind.OUTPUT:
        return False
    expected, got = (np.asarray(side.outputs[finding.name]) for side in (first, second))
    is_whole = expected.dtype.kind in "biu" and expected.shape == got.shape
    return bool(is_whole and np.mean(expected != got) <= _MOST_FLIPPED_SHARE)


def _probes(call: Call) -> tuple[list[str], list[int]]:
    """Returns the counters that a step's rates depend on, and the values to try for them."""
    step, flow = call.step, call.step.mode.graph.flow
    updates = {update.inputs.get("learning_rate"): update for update in step.updates}
    sources = {name for update in updates.values() for name in rate_depends_on(step, update)}
    counters = [name for name in step.counters if name in sources]
    ops = needed_ops(flow, filter(None, updates), step.fed) if counters else ()
    numbers = (flow.number(op.outputs[0]) or 0 for op in ops if op.type == "Const")
    boundaries = sorted({int(number) + 1 for number in numbers if 2 < number < 1e9})
    if not counters:  # A port may have a schedule where the graph has none.
        return step.counters, [_LATER_STEPS[-1]] * bool(step.counters)
    return counters, [*boundaries, *_LATER_STEPS][:_MOST_PROBES]
