"""Writes a port in one style, and proves it."""

import dataclasses
import gc
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from converters.compare.findings import Comparison, Kind
from converters.compare.judge import Judge
from converters.compare.step.graph_steps import SIDES, TOLERANCES, StepJudge
from converters.generate import figures, report_sections
from converters.generate.assembly import Assembly, Style
from converters.generate.emit import files
from converters.generate.emit.trainer import Source, SourceWriter
from converters.generate.ir.structure import Function
from converters.generate.planning.planner import PortPlan
from converters.generate.planning.task import Task
from converters.generate.port_file import CAPTURE, LEFT_BEHIND, Names, Variable
from converters.generate.trainer_side import TrainerSide, imported, rejections
from converters.graphs.calls import Call
from converters.graphs.saved import Storage
from converters.graphs.stateful import GraphState
from converters.graphs.training import TrainingStep
from lockstep_common.errors import listing
from lockstep_common.formats.npz import write_arrays
from lockstep_common.formats.outputs import reporting_write_errors
from tf2.checkpoints.bundles import save_tensors

_LARGE_MODEL = 2**22
"""The count of stored numbers from which freeing a trainer is worth a garbage collection."""


@dataclasses.dataclass
class Draft:
    folder: Path
    assembly: Assembly
    source: Source
    keras: int


def write_code(folder: Path, task: Task, style: Style, keras: int) -> Draft:
    assembly = Assembly(task, style)
    source = SourceWriter(assembly, keras).write()
    texts = source.files | {"test_parity.py": files.render("test_parity.py", **figures.TOLERANCES)}
    texts |= files.faithful_files(
        "".join([*source.files.values(), " faithful.noise faithful.batches"]), keras
    )
    files.write_files(folder, texts)
    if source.constants:
        write_arrays(folder / "constants.npz", source.constants, is_compressed=False)
    return Draft(folder, assembly, source, keras)


def prove(draft: Draft, state: GraphState, plan: PortPlan, remarks: Sequence[str]) -> Comparison:
    """Saves the state, judges the code as it loads from there, and completes the folder."""
    assembly, source, folder = draft.assembly, draft.source, draft.folder
    state.start_afresh(source.variables)
    with imported(folder) as train:
        with rejections():
            first = train.Trainer()
        side = TrainerSide(first, assembly, source)
        side.write({node: state[node] for node in side.variables})
        with reporting_write_errors(tf.errors.OpError, folder):
            first.save()
        keys = side.keys()
        numbers = sum(math.prod(variable.shape) for variable in side.variables.values())
        del first, side
        if numbers > _LARGE_MODEL:
            gc.collect()  # A trainer refers to itself, and two of a large one may not fit.
        side = TrainerSide(train.load(), assembly, source)
        loaded = [
            Judge(TOLERANCES, SIDES, "as loaded").value(
                Kind.STORED, node, state[node], side.value(node)
            )
            for node in side.variables
        ]
        steps, calls = StepJudge(state, side), plan.calls
        found = steps.compare(calls)
        firsts = {call.step: Call(call.step, call.feed) for call in reversed(calls)}
        cases = [_stepped(f, firsts[step], steps, side) for step, f in assembly.steps.items()]
    (folder / CAPTURE).mkdir()
    remarks = [*remarks]
    if left_out := figures.write_figures(folder, cases, keys):
        remarks.append(
            f"test_parity.py leaves out {listing(left_out)}, which rounding moves too much."
        )
    batches = {}
    for place in set(plan.batch_order):
        function = assembly.steps[calls[place].step]
        batches[place] = function.name, side.arguments(function, calls[place].feed)
    if batches:
        figures.write_batches(folder, batches, plan.batch_order)
    names = _write_names(draft, state, keys)
    wrongly_loaded = [finding for finding in loaded if not finding.passes]
    return dataclasses.replace(
        found,
        findings=[*wrongly_loaded, *found.findings],
        sections=report_sections.sections_of(assembly, source, names, remarks),
        gaps=[*found.gaps, *plan.gaps],
        omissions=[*plan.omissions, *found.omissions],
    )


def _stepped(function: Function, call: Call, steps: StepJudge, side: TrainerSide) -> figures.Case:
    _, before, old, new = steps.take(call, 0)
    old, new = figures.sampled_step(old), figures.sampled_step(new)
    others = [new]
    if old.state:
        others.append(figures.sampled_step(steps.nudged_step(call, before, 0, 0)))
    arguments = side.arguments(function, call.feed)
    return figures.Case(function, arguments, figures.sampled(before), old, others)


def _write_names(draft: Draft, state: GraphState, keys: dict[str, str]) -> Names:
    assembly, graph = draft.assembly, state.graph
    variables = {
        node: Variable(
            code.replace("self.", ""),
            keys[node],
            list(graph.shape_of_variable(node)),
            *graph.storage.get(node, Storage("")),
        )
        for node, code in draft.source.variables.items()
    }
    whole = {v.stored_as for v in variables.values()}
    whole -= {s.name for node, s in graph.storage.items() if node not in variables and s.slice_spec}
    left = {name: graph.checkpoint[name] for name in graph.checkpoint if name not in whole}
    if left:
        (draft.folder / LEFT_BEHIND).parent.mkdir()
        save_tensors(draft.folder / LEFT_BEHIND, left)

    def inputs(function: Function) -> dict[str, str]:
        return {node.name: assembly.arguments[node.name] for node in function.inputs()}

    def entry(step: TrainingStep) -> dict[str, Any]:
        function = assembly.steps[step]
        facts = {"inputs": inputs(function), "outputs": function.outputs}
        return {"method": function.name, **facts, "switches": step.switches, "places": step.places}

    served = assembly.task.predict
    steps = {s.name: entry(s) for s in assembly.steps if s is not served or s.targets}
    predict = entry(served) if served else {}
    name = "model.ckpt" if graph.checkpoint.thaw else graph.checkpoint.prefix.name
    stem, number = re.fullmatch(r"(.*?)(?:-(\d+))?", name, re.DOTALL).groups()  # type: ignore[union-attr]
    counters = (
        c for step in assembly.steps for c in step.counters if number and state[c].size == 1
    )
    counter = next((c for c in counters if c in variables and state[c] == int(number)), "")
    restores = {method: kind.places for method, kind in assembly.restores.items()}
    names = Names(
        draft.keras,
        predict,
        steps,
        variables,
        stem if counter else name,
        counter,
        [*left],
        restores,
    )
    names.write(draft.folder)
    return names
