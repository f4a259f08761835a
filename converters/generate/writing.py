"""Writes a port in one style, and proves it."""

import dataclasses
import gc
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from converters.compare.findings import Comparison, Kind
from converters.compare.judge import Judge
from converters.generate import describing, figures, pages
from converters.generate.assembly import Assembly, Task
from converters.generate.lifting import variable_type
from converters.generate.names_file import LEFT_BEHIND, Names, Variable
from converters.generate.program import Function, Style
from converters.generate.source import Source, SourceWriter
from converters.generate.trainer_side import TrainerSide, imported
from converters.graphs.assembled import save_tensors
from converters.graphs.calls import Call
from converters.graphs.saved import Storage
from converters.graphs.stateful import GraphState
from converters.steps.judging import SIDES, TOLERANCES, StepComparison, StepJudge
from converters.steps.sides import Taken
from lockstep_common.errors import listing
from lockstep_common.formats.outputs import reporting_write_errors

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
    files = source.files | {"test_parity.py": pages.render("test_parity.py", **figures.TOLERANCES)}
    files |= pages.faithful_files("".join([*source.files.values(), " faithful.noise"]), keras)
    pages.write_files(folder, files)
    if source.constants:
        np.savez_compressed(folder / "constants.npz", **source.constants)  # type: ignore[arg-type]
    return Draft(folder, assembly, source, keras)


def prove(
    draft: Draft, state: GraphState, calls: Sequence[Call], remarks: Sequence[str]
) -> Comparison:
    """Saves the state, judges the code as it loads from there, and completes the folder."""
    assembly, source, folder = draft.assembly, draft.source, draft.folder
    state.start_afresh(source.variables)
    with imported(folder) as train:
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
        cases = (
            [_predicted(assembly.predict, assembly.task, state, side)] if assembly.predict else []
        )
        judge = Judge(TOLERANCES, SIDES, "predict")
        findings = [
            judge.output(t, c.graph.outputs, c.others[0].outputs)
            for c in cases
            for t in c.graph.outputs
        ]
        steps = StepJudge(state, side)
        found = steps.compare(calls) if calls else StepComparison({}, [])
        for step, function in assembly.steps.items():
            call = next(call for call in calls if call.step is step)
            cases.append(_stepped(function, call, steps, side))
    remarks = [*remarks]
    if left_out := figures.write_figures(folder, cases, keys):
        remarks.append(
            f"test_parity.py leaves out {listing(left_out)}, which rounding moves too much."
        )
    if calls:
        functions = [assembly.steps[call.step] for call in calls]
        batches = [
            (f.name, side.arguments(f, c.feed)) for f, c in zip(functions, calls, strict=True)
        ]
        figures.write_batches(folder, batches)
    names = _write_names(draft, state, keys)
    sections = describing.sections_of(assembly, source, names, remarks)
    wrongly_loaded = [finding for finding in loaded if not finding.passes]
    found = dataclasses.replace(
        found, findings=[*wrongly_loaded, *findings, *found.findings], sections=sections
    )
    (folder / "README.md").write_text(
        describing.readme(assembly, draft.keras, sections, found.equal), "utf-8"
    )
    return found


def _stepped(function: Function, call: Call, steps: StepJudge, side: TrainerSide) -> figures.Case:
    _, before, old, new = steps.take(call, 0)
    old, new = figures.sampled_step(old), figures.sampled_step(new)
    nudged = figures.sampled_step(steps.nudged_step(call, before, 0, 0))
    arguments = side.arguments(function, call.feed)
    return figures.Case(function, arguments, figures.sampled(before), old, [new, nudged])


def _predicted(
    function: Function, task: Task, state: GraphState, side: TrainerSide
) -> figures.Case:
    ran = state.run(task.inference.graph, [], task.feed, task.outputs)
    taken = side.run(function, task.feed, ran.draws)
    old = Taken(ran.values, {}, draws=ran.draws)
    return figures.Case(function, side.arguments(function, task.feed), {}, old, [taken])


def _write_names(draft: Draft, state: GraphState, keys: dict[str, str]) -> Names:
    assembly, graph = draft.assembly, state.graph
    variables = {
        node: Variable(
            code.replace("self.", ""),
            keys[node],
            list(variable_type(graph.nodes[node])[1]),
            *graph.storage.get(node, Storage("")),
        )
        for node, code in draft.source.variables.items()
    }
    whole = {v.stored_as for v in variables.values()}
    whole -= {s.name for node, s in graph.storage.items() if node not in variables and s.slice_spec}
    left = {name: graph.checkpoint[name] for name in graph.checkpoint if name not in whole}
    if left:
        (draft.folder / LEFT_BEHIND).parent.mkdir()
        with reporting_write_errors(tf.errors.OpError, draft.folder):
            save_tensors(draft.folder / LEFT_BEHIND, left)

    def inputs(function: Function) -> dict[str, str]:
        return {node.name: assembly.arguments[node.name] for node in function.inputs()}

    steps = {
        s.name: {"method": f.name, "inputs": inputs(f), "outputs": f.outputs}
        for s, f in assembly.steps.items()
    }
    predict = {"inputs": inputs(f), "outputs": f.outputs} if (f := assembly.predict) else {}
    name = "model.ckpt" if graph.checkpoint.thaw else graph.checkpoint.prefix.name
    stem, number = re.fullmatch(r"(.*?)(?:-(\d+))?", name, re.DOTALL).groups()  # type: ignore[union-attr]
    counters = (
        c for step in assembly.steps for c in step.counters if number and state[c].size == 1
    )
    counter = next((c for c in counters if c in variables and state[c] == int(number)), "")
    names = Names(
        draft.keras, predict, steps, variables, stem if counter else name, counter, [*left]
    )
    names.write(draft.folder)
    return names
