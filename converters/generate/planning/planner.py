"""Decides what of a graph is ported, and on which batches it is proved."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from converters.generate.planning import coverage, loop_order
from converters.generate.planning.prediction import choose_prediction
from converters.generate.planning.set_up import read_set_up
from converters.generate.planning.task import Task
from converters.graphs import op_types
from converters.graphs.calls import Batches, Call, plan_calls
from converters.graphs.endpoints import describe
from converters.graphs.saved import SavedGraph
from converters.graphs.script_steps import ScriptSteps, loaded_from_feeds, read_script_steps
from converters.graphs.stateful import GraphState
from converters.graphs.tables import read_vocabularies
from converters.graphs.training import Modes, TrainingStep, find_steps
from lockstep_common.checkpoints.captures import Omission
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Feed

NO_TRAINING = "none"
_MOST_LOADS_FROM_ONE_PLACE = 8


@dataclasses.dataclass
class PortPlan:
    task: Task
    calls: list[Call]
    batch_order: list[int]
    """The calls that change variables, repeated and ordered as the script made such calls."""
    remarks: list[str]
    gaps: list[str]
    """What is ported, and not held against the script."""
    omissions: list[Omission]
    unchosen: list[Omission]
    """What the script runs, and --train_op leaves out."""


class Planner:
    def __init__(
        self,
        state: GraphState,
        batches: Batches,
        train_ops: Sequence[str],
        fetch: Sequence[str],
        count: int,
    ) -> None:
        self._state, self._graph, self._batches = state, state.graph, batches
        self._capture, self._remarks = state.graph.checkpoint.capture, list[str]()
        _forget_sizes_unlike(self._graph, batches.given)
        read_vocabularies(state, max(batches.given, key=len))
        self._modes = Modes(self._graph, () if self._capture else _undecided(self._graph))
        self._script = ScriptSteps([], {}, [], [])
        if self._capture:
            self._script = read_script_steps(state, self._modes, batches, self._capture)
        self._loads = self._loads_without_a_method()
        recorded = [call for call in self._script.calls if call.step not in self._loads]
        if self._capture and not train_ops:
            self._calls = recorded
            if self._script.errors and not any(call.step.trains for call in recorded):
                raise self._script.errors[0]
        else:
            self._calls = self._chosen(recorded, train_ops, count)
        _check(self._calls)
        prediction = choose_prediction(state, self._modes, batches, self._calls, recorded, fetch)
        self._predict, self._remarks = prediction.step, [*self._remarks, *prediction.remarks]
        known = {call.step for call in self._calls}
        self._calls += [call for call in prediction.calls if call.step not in known]
        self._unportable_outputs = prediction.omissions
        if not self._calls:
            raise InputError(
                f"{self._graph.path} has no train op and no likely output. Name one with --fetch."
            )
        self.steps = list(dict.fromkeys(call.step for call in self._calls))
        asked_for = {*self._script.of_kind.values(), self._predict if fetch else None}
        self.guessed = self._predict if self._predict not in asked_for else None
        """The `predict` that neither the script nor the user asked for."""

    def plan(self, unportable: Mapping[TrainingStep, str] | None = None) -> PortPlan:
        """Returns the plan without these steps, each given with the reason."""
        unportable = unportable or {}
        calls = [call for call in self._calls if call.step not in unportable]
        steps: dict[TrainingStep, Feed] = {}
        for call in calls:
            steps.setdefault(call.step, call.feed)
        changes = loop_order.changes_of_the_run(self._capture, self._script.of_kind, steps)
        task = Task(
            self._graph,
            steps,
            self._predict if self._predict in steps else None,
            loop_order.schedule_of(changes, steps),
            read_set_up(self._state, self._script.calls, steps),
        )
        omissions = [*self._script.omissions, *self._unportable_outputs]
        omissions += coverage.omissions_of(self._graph, self._modes, steps)
        remarks = [*self._remarks, *coverage.remarks_on(self._graph, self._modes, steps)]
        for step, reason in unportable.items():
            if step is self.guessed:
                remarks.append(f"There is no predict: {reason}")
            else:
                omissions.append(Omission(step.place, f"{step.name} is not ported:", reason))
        left_out = {*self._script.of_kind.values()} - {*self.steps, *self._loads}
        unchosen = [
            Omission(step.place, f"--train_op leaves out {step.name}.", "Drop that flag.")
            for step in dict.fromkeys(self._script.of_kind.values())
            if step in left_out
        ]
        gaps = list(coverage.gaps_of(self._graph, calls, self.guessed))
        order = loop_order.batch_order(changes, calls)
        return PortPlan(task, calls, order, remarks, gaps, omissions, unchosen)

    def alone(self, step: TrainingStep) -> PortPlan:
        """Returns a plan for one step, with which to find out whether it can be ported."""
        return self.plan({other: "" for other in self.steps if other is not step})

    def _chosen(self, recorded: list[Call], train_ops: Sequence[str], count: int) -> list[Call]:
        """Returns the calls of the named train ops: the script's own, where it made any."""
        if tuple(train_ops) == (NO_TRAINING,):
            return []
        matched, others = set[TrainingStep](), []
        for wanted in find_steps(self._modes, train_ops) if recorded else ():
            alike = [s for s, *_ in recorded if s.write_names == wanted.write_names]
            if alike:
                alike[0].name = wanted.name
            else:
                others.append(wanted.name)
            matched.update(alike)
        calls = [call for call in recorded if call.step in matched or not call.step.targets]
        if others or not recorded:
            calls += plan_calls(self._state, self._modes, self._batches, others or train_ops, count)
        return calls

    def _loads_without_a_method(self) -> set[TrainingStep]:
        """Returns the steps that only fill variables with arrays, to start with or in bulk."""
        calls = [call for call in self._script.calls if loaded_from_feeds(call.step)]
        per_place = collections.Counter(step.place for step in {call.step for call in calls})
        later = {step for step, _, seen in calls if not (seen and seen.kept.is_setup)}
        loads = {
            step: None
            for step, feed, _ in calls
            if (step not in later and any(value.ndim for value in feed.values()))
            or per_place[step.place] > _MOST_LOADS_FROM_ONE_PLACE
        }
        if places := dict.fromkeys(step.place for step in loads if step in later):
            self._remarks.append(
                f"At {listing(places)} the script sets variables to arrays, one by one. Call "
                "`assign` on the trainer's, which port.json lists."
            )
        return set(loads)


def _undecided(graph: SavedGraph) -> list[str]:
    """Returns the switches that default to inference. Only a script tells what training feeds."""
    return [t for t, default in graph.switch_defaults.items() if default != graph.mode_switches[t]]


def _check(calls: Sequence[Call]) -> None:
    for call in (call for call in calls if not call.recorded):
        if empty := [tensor for tensor, value in call.feed.items() if value.shape[:1] == (0,)]:
            raise InputError(
                f"The feed has no rows for {empty[0]}, so it proves nothing. Add some."
            )
    for op in (op for step in {call.step for call in calls} for op in step.order.ops):
        if op.in_function and op.type in op_types.DRAWS:
            raise InputError(
                f"{op.name} draws random numbers inside a TF2 function, where the proof cannot "
                "see them. Use `lockstep run --capture`, which builds TF1's branches."
            )


def _forget_sizes_unlike(graph: SavedGraph, batches: Sequence[Feed]) -> None:
    """Where a feed has other sizes than the graph recorded, keeps only ranks and channels."""
    pairs = ((describe(graph, t).shape, v.shape) for batch in batches for t, v in batch.items())
    sizes = (pair for old, new in pairs for pair in zip(old or (), new, strict=False))
    if all(old in (None, new) for old, new in sizes):
        return
    for node in (node for node in graph.nodes.values() if node.op not in op_types.VARIABLES):
        shapes = [*node.attr["_output_shapes"].list.shape] if "_output_shapes" in node.attr else []
        shapes += [node.attr["shape"].shape] if node.op.startswith("Placeholder") else []
        for dim in (dim for shape in shapes for dim in shape.dim[: max(1, len(shape.dim) - 1)]):
            dim.size = -1
