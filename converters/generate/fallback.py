"""Finds the most readable style in which a port proves equal."""

import bisect
import dataclasses
import shutil
from pathlib import Path
from typing import NamedTuple

from absl import logging

from converters.compare.findings import Comparison
from converters.compare.step.against_script import is_against_the_script
from converters.generate.assembly import Style
from converters.generate.ir.structure import UnsupportedPattern
from converters.generate.planning.planner import Planner, PortPlan
from converters.generate.proof import Draft, prove, write_code
from converters.graphs.stateful import GraphState
from converters.graphs.training import TrainingStep
from lockstep_common import console
from lockstep_common.errors import InputError


class Proved(NamedTuple):
    draft: Draft
    comparison: Comparison
    plan: PortPlan


def best_draft(staged: Path, planner: Planner, state: GraphState, keras: int) -> Proved:
    """Ports all steps, or else those that can be ported, if the training is among them."""
    try:
        return _in_best_style(staged, planner.plan(), state, keras)
    except InputError:
        optional = planner.steps if state.graph.checkpoint.capture else [planner.guessed]
        tried = [step for step in optional if step and planner.steps[1:]]
        reasons = {step: _why_unportable(staged, planner, step, state, keras) for step in tried}
        unportable = {step: reason for step, reason in reasons.items() if reason}
        if not unportable or not any(s.trains and s not in unportable for s in planner.steps):
            raise
    return _in_best_style(staged, planner.plan(unportable), state, keras)


def _why_unportable(
    staged: Path, planner: Planner, step: TrainingStep, state: GraphState, keras: int
) -> str:
    try:
        shutil.rmtree(_in_best_style(staged, planner.alone(step), state, keras).draft.folder)
    except InputError as error:
        return str(error)
    return ""


def _in_best_style(staged: Path, plan: PortPlan, state: GraphState, keras: int) -> Proved:
    """Returns the most readable draft that equals the graph, or else the last that ran."""
    trials = _Trials(staged, plan, state, keras)
    has_loops = any(op.type == "Enter" for op in state.graph.flow.ops)
    pinned = Style(pins_shapes=has_loops)
    if not trials.proves(Style()) and not trials.proves(pinned):
        if trials.proves(dataclasses.replace(pinned, passes=())):
            _leave_out_failing_passes(trials, pinned)
        else:
            trials.proves(Style(("simplifying", "subscripts"), has_tapes=False, pins_shapes=True))
    if trials.best is None:
        raise InputError(
            f"{state.graph.path} cannot be ported: {trials.first_failure.rstrip('.')}. Choose "
            "other --train_op and --fetch, or make the tensor after that op an input with --feed."
        )
    return trials.best


def _leave_out_failing_passes(trials: "_Trials", style: Style) -> None:
    """Given that the style proves without any pass, drops each pass from which on it does not."""

    def fails_with_first(count: int) -> bool:
        return not trials.proves(dataclasses.replace(style, passes=style.passes[:count]))

    while not trials.proves(style):
        culprit = bisect.bisect_left(range(len(style.passes)), True, key=fails_with_first) - 1
        kept = style.passes[:culprit] + style.passes[culprit + 1 :]
        style = dataclasses.replace(style, passes=kept)


class _Trials:
    """Writes and proves each style once, and keeps the files of the best so far."""

    def __init__(self, staged: Path, plan: PortPlan, state: GraphState, keras: int) -> None:
        self._staged, self._plan, self._state, self._keras = staged, plan, state, keras
        self._outcomes: dict[Style, bool] = {}
        self.best: Proved | None = None
        self.first_failure = ""

    def proves(self, style: Style) -> bool:
        if style not in self._outcomes:
            failure = self._try(style)
            self._outcomes[style] = not failure
            if failure and not self.first_failure:
                self.first_failure = f"with {style}, {failure}"
        return self._outcomes[style]

    def _try(self, style: Style) -> str:
        """Returns why the style fails, or nothing."""
        (folder := self._staged / f"draft-{len(self._outcomes)}").mkdir()
        remarks = [*self._plan.remarks]
        if style.passes != Style().passes:
            remarks.append(f"The code is plainer than usual: {self.first_failure}")
        try:
            draft = write_code(folder, self._plan.task, style, self._keras)
            found = prove(draft, self._state, self._plan, remarks)
        except (UnsupportedPattern, InputError) as error:
            self._state.changed.clear()
            shutil.rmtree(folder)
            if isinstance(error, InputError) and not self._outcomes:
                raise
            logging.info("With %s:", style, exc_info=True)
            return console.printable(" ".join(str(error).split()))[-400:]
        # Where the code equals the graph, no other style would be nearer to the script.
        is_equal = all(map(is_against_the_script, found.differences))
        if is_equal or not any(self._outcomes.values()):
            if self.best:
                shutil.rmtree(self.best.draft.folder)
            self.best = Proved(draft, found, self._plan)
        else:
            shutil.rmtree(folder)
        return "" if is_equal else found.differences[0].describe()
