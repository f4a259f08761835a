"""Runs two steppers on the same feeds and judges everything that they compute."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from converters.compare.findings import Drift, Finding, Kind
from converters.compare.judge import Judge, Tolerances, noise_floor, state_kind
from lockstep_common import console
from lockstep_common.checkpoints.record import Position
from lockstep_common.checkpoints.roles import owner_of
from lockstep_common.errors import InputError
from lockstep_common.runs.program import Program
from lockstep_common.runs.stepper import ForwardStepper, Stepper
from lockstep_common.tensors import Array, Computed, Feed

_SIDES = ("TF1", "TF2")


Alignment = Callable[[Computed, Computed], tuple[Computed, Computed]]
"""Gives the tensors of two sides common names and layouts."""


def compare_forward(
    first: ForwardStepper,
    second: ForwardStepper,
    feed: Feed,
    judge: Judge,
    align: Alignment = lambda first, second: (first, second),
) -> list[Finding]:
    """Runs both sides on one feed, and judges every layer and output."""
    computed = first.trace_inference(feed), second.trace_inference(feed)
    return list(judge_pass(judge, *align(*computed)))


def run_side_by_side(
    tf1: Stepper, tf2: Stepper, position: Position, steps: int, program: Program[Any]
) -> tuple[list[Finding], list[Drift]]:
    """Judges steps that both start in TF1's state, after a free run of TF2 for the drift."""
    feeds, tf2_feeds = (list(itertools.islice(_feeds(p, position), steps)) for p in (tf1, tf2))

    tolerances, loss = Tolerances(gradient=program.gradient_tolerance), program.loss_name

    _align(tf1, tf2)
    judge = Judge(tolerances, _SIDES, "inference", program.output_scales)
    findings = compare_forward(tf1, tf2, feeds[0], judge)
    free_outputs = [tf2.trace_step(feed).outputs for feed in console.progress(feeds, unit="step")]

    drift = []
    for step, feed in enumerate(console.progress(feeds, unit="step")):
        judge = Judge(tolerances, _SIDES, f"step {step}", program.output_scales)
        findings += _judge_values(judge, Kind.INPUT, feed, tf2_feeds[step])
        before = _align(tf1, tf2)
        # Both get TF1's batch, so that a fault in a pipeline does not hide one in the step.
        first, second = tf1.trace_step(feed), tf2.trace_step(feed)
        findings += judge_pass(judge, first, second)
        findings += _judge_state(judge, tf1, tf2, before, first.gradients, second.gradients)
        free = free_outputs[step]
        error = max(f.error - f.allowance for f in _judge_outputs(judge, first.outputs, free))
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


def _judge_values(
    judge: Judge, kind: Kind, first: Mapping[str, Array], second: Mapping[str, Array]
) -> list[Finding]:
    return [judge.value(kind, n, first.get(n), second.get(n)) for n in _union(first, second)]


def _judge_outputs(
    judge: Judge, first: Mapping[str, Array], second: Mapping[str, Array]
) -> list[Finding]:
    return [judge.output(name, first, second) for name in _union(first, second)]


def judge_pass(judge: Judge, first: Computed, second: Computed) -> Iterator[Finding]:
    """Judges the layers, outputs and gradients of one pass."""
    yield from _judge_values(judge, Kind.LAYER, first.layers, second.layers)
    yield from _judge_outputs(judge, first.outputs, second.outputs)
    floor = noise_floor(first.gradients.values())
    # Gradients flow from the last layer to the first, and so does a fault in them.
    for name in reversed(_union(first.gradients, second.gradients)):
        yield judge.gradient(name, first.gradients.get(name), second.gradients.get(name), floor)


def _judge_state(
    judge: Judge,
    tf1: Stepper,
    tf2: Stepper,
    before: Mapping[str, Array],
    *gradients: Mapping[str, Array],
) -> Iterator[Finding]:
    layouts = tf1.layout(), tf2.layout()
    for name in sorted(_union(*layouts), key=lambda name: state_kind(name) is Kind.STATE):
        first = tf1.read(name) if name in layouts[0] else None
        second = tf2.read(name) if name in layouts[1] else None
        g, h = (side.get(owner_of(name)) for side in gradients)
        pair = (g, h) if g is not None and h is not None and g.shape == h.shape else None
        yield judge.update(name, first, second, before.get(name), pair)


def _union(*names: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(itertools.chain(*names)))
