"""Tries one style of code after the other, until one proves equal."""

import shutil
from pathlib import Path
from typing import NamedTuple

from absl import logging

from converters.compare.findings import Comparison
from converters.generate.planning import Plan, Planner
from converters.generate.program import STYLES, Unfit
from converters.generate.writing import Draft, prove, write_code
from converters.graphs.stateful import GraphState
from converters.graphs.training import TrainingStep
from converters.steps.against_script import is_against_the_script
from lockstep_common import console
from lockstep_common.errors import InputError


class Proved(NamedTuple):
    draft: Draft
    comparison: Comparison
    style: str
    plan: Plan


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


def _in_best_style(staged: Path, plan: Plan, state: GraphState, keras: int) -> Proved:
    """Returns the first draft that equals the graph, or else the last that ran."""
    failures: list[str] = []
    best = None
    has_loops = any(op.type == "Enter" for op in state.graph.flow.ops)
    for number, (name, style) in enumerate(STYLES.items()):
        if style.has_patterns and style.pins_shapes and not has_loops:
            continue
        (folder := staged / f"draft-{number}").mkdir()
        reasons = [] if style.has_patterns else failures[:1]
        remarks = [*plan.remarks, *(f"The code is plainer than usual: {why}" for why in reasons)]
        try:
            draft = write_code(folder, plan.task, style, keras)
            found = prove(draft, state, plan, remarks)
        except (Unfit, InputError) as error:
            state.changed.clear()
            shutil.rmtree(folder)
            if isinstance(error, InputError) and not failures:
                raise
            logging.info("With %s:", name, exc_info=True)
            failures.append(
                f"with {name}, {console.printable(' '.join(str(error).split()))[-400:]}"
            )
            continue
        if best:
            shutil.rmtree(best.draft.folder)
        best = Proved(draft, found, name, plan)
        # Where the code equals the graph, no other style would be nearer to the script.
        if all(map(is_against_the_script, found.differences)):
            break
        failures.append(f"with {name}, {found.differences[0].describe()}")
    if best is None:
        raise InputError(
            f"{state.graph.path} cannot be ported: {failures[0].rstrip('.')}. Choose other "
            "--train_op and --fetch, or make the tensor after that op an input with --feed."
        )
    return best
