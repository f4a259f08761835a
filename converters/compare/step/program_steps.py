"""Steps the two paths of one of the five programs from one state, on the same feeds."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from converters.compare.findings import Drift, Finding, Kind
from converters.compare.judge import Judge, Tolerances, state_kind
from converters.compare.judge_step import judge_outputs, judge_pass, judge_step, judge_values
from lockstep_common import console
from lockstep_common.checkpoints.record import Position
from lockstep_common.errors import InputError
from lockstep_common.runs.program import Program
from lockstep_common.runs.stepper import Stepper
from lockstep_common.tensors import Array, Feed

_SIDES = ("TF1", "TF2")


def run_side_by_side(
    tf1: Stepper, tf2: Stepper, position: Position, steps: int, program: Program[Any]
) -> tuple[list[Finding], list[Drift]]:
    """Judges steps that both start in TF1's state, after a free run of TF2 for the drift."""
    feeds, tf2_feeds = (list(itertools.islice(_feeds(p, position), steps)) for p in (tf1, tf2))

    tolerances, loss = Tolerances(gradient=program.gradient_tolerance), program.loss_name

    _align(tf1, tf2)
    judge = Judge(tolerances, _SIDES, "inference", program.output_scales)
    findings = judge_pass(judge, tf1.trace_inference(feeds[0]), tf2.trace_inference(feeds[0]))
    free_outputs = [tf2.trace_step(feed).outputs for feed in console.progress(feeds, unit="step")]

    drift = []
    for step, feed in enumerate(console.progress(feeds, unit="step")):
        judge = Judge(tolerances, _SIDES, f"step {step}", program.output_scales)
        findings += judge_values(judge, Kind.INPUT, feed, tf2_feeds[step])
        before = _align(tf1, tf2)
        # Both get TF1's batch, so that a fault in a pipeline does not hide one in the step.
        first, second = tf1.trace_step(feed), tf2.trace_step(feed)
        findings += judge_step(judge, (first, second), (_State(tf1), _State(tf2)), before)
        free = free_outputs[step]
        error = max(f.error - f.allowance for f in judge_outputs(judge, first.outputs, free))
        drift.append(Drift(step, float(first.outputs[loss]), float(free[loss]), error))
    return findings, drift


def _feeds(stepper: Stepper, position: Position) -> Iterator[Feed]:
    """Yields batches epoch after epoch, from the start of the position's epoch."""
    position = Position(position.step, position.epoch)
    while True:
        for feed in stepper.feeds(position):
            yield feed
            position = position.after_step()
        if position.batch == 0:
            raise InputError("The training data hold no records. Check the program's data flag.")
        position = position.after_epoch()


def _align(tf1: Stepper, tf2: Stepper) -> dict[str, Array]:
    """Gives TF2 the state of TF1, and returns the part whose moves are judged."""
    other, before = tf2.layout(), {}
    for name, info in tf1.layout().items():
        if other.get(name) == info:  # Any other is reported with the state.
            value = tf1.read(name)
            tf2.write(name, value)
            if state_kind(name) is Kind.UPDATE:
                before[name] = value
    return before


class _State(Mapping[str, Array]):
    """Reads a path's variables one at a time, since all together may be gigabytes."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper, self._layout = stepper, stepper.layout()

    def __getitem__(self, name: str) -> Array:
        if name not in self._layout:
            raise KeyError(name)
        return self._stepper.read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout)

    def __len__(self) -> int:
        return len(self._layout)
