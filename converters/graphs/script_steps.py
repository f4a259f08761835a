"""Turns the kinds of call in a capture into steps, each with the calls that prove it."""

import collections
import dataclasses
import re
from collections.abc import Collection, Iterator

import numpy as np

from converters.graphs import op_types
from converters.graphs.calls import Batches, Call, foreign_inputs, is_foreign
from converters.graphs.made_up import Batch
from converters.graphs.ops import Op, node_name
from converters.graphs.ordering import changed_by, needed_ops
from converters.graphs.pruning import tensors_read
from converters.graphs.races import in_the_scripts_order
from converters.graphs.recorded import Recorded, read_recorded
from converters.graphs.saved import SavedGraph
from converters.graphs.stateful import GraphState
from converters.graphs.training import Mode, Modes, TrainingStep
from lockstep_common.checkpoints.captures import Capture, Kind, Omission
from lockstep_common.errors import InputError, listing
from lockstep_common.op_kinds import writes_a_variable

_MOST_STEPS = 64
_OTHER_EFFECTS = re.compile(
    r"LookupTable(Insert|Remove|Import)|WriteFile|QueueEnqueue|(Map)?Stage|\w*Accumulator"
)


@dataclasses.dataclass
class ScriptSteps:
    calls: list[Call]
    """In the script's order."""
    of_kind: dict[int, TrainingStep]
    """By the kind's place in the capture."""
    omissions: list[Omission]
    errors: list[InputError]
    """Why the kinds that have no step could not be run."""


def read_script_steps(
    state: GraphState, modes: Modes, batches: Batches, capture: Capture
) -> ScriptSteps:
    """Calls that change the same things from the same inputs share a step."""
    found = ScriptSteps([], {}, [], [])
    recordings = read_recorded(modes.graph, capture)
    steps: dict[object, TrainingStep] = {}
    pending: list[tuple[int, Batch, Recorded | None]] = [
        (recorded.kept.kind, batches.given[number % len(batches.given)], recorded)
        for number, recorded in enumerate(recordings)
    ]
    for number, given, recorded in [*pending, *_unrecorded(modes.graph, capture, batches)]:
        kind = capture.kinds[number]
        if not batches.are_captured or not recorded:
            given, recorded = {t: np.asarray(v) for t, v in kind.switches.items()} | given, None
        mode = _mode_of(modes, kind, given)
        fetches, lost = _returned(mode.graph, kind, given)
        targets = _writing_targets(mode.graph, [*kind.targets, *kind.fetches], given)
        found.omissions += _side_effects(mode.graph, kind, given, lost)
        if not targets and not fetches:
            continue
        feed = _inputs_of(mode, [*(f"^{name}" for name in targets), *fetches], given, recorded)
        try:
            (whole,) = batches.completed(state, mode, targets, fetches, [feed])
        except InputError as error:
            found.errors.append(error)
            found.omissions.append(Omission(kind.place, "This call is not ported:", str(error)))
            continue
        if recorded and (invented := [tensor for tensor in whole if tensor not in feed]):
            what = f"What this call got for {listing(invented)} could not be recorded."
            found.omissions.append(Omission(kind.place, what, "Read it outside the branch."))
            recorded = None
        writes = frozenset(op for op in _ops_of(mode.graph, targets, whole) if _is_write(op))
        if (key := (writes, mode, frozenset(whole))) not in steps:
            steps[key] = _new_step(targets, fetches, mode, whole, kind, steps.values())
        steps[key].fetches = tuple(dict.fromkeys([*steps[key].fetches, *fetches]))
        steps[key].places = list(dict.fromkeys([*steps[key].places, *kind.places]))
        found.of_kind[number] = steps[key]
        found.calls.append(Call(steps[key], whole, recorded))
    _limit_steps(found)
    by_step = collections.defaultdict(list)
    for call in found.calls:
        by_step[call.step].append(call)
    ordered = {step: in_the_scripts_order(state, step, calls) for step, calls in by_step.items()}
    found.calls = [call._replace(step=ordered[call.step]) for call in found.calls]
    found.of_kind = {number: ordered[s] for number, s in found.of_kind.items() if s in ordered}
    found.omissions = list(dict.fromkeys(found.omissions))
    return found


def loaded_from_feeds(step: TrainingStep) -> list[str]:
    """Returns the variables that a step fills with fed arrays, if that is all that it does."""
    flow, loaded = step.mode.graph.flow, []
    for write in step.order.writes:
        if write.type not in ("Assign", "AssignVariableOp"):
            return []
        (variable,) = changed_by(flow, write)
        sources = (write.inputs[1], flow.origin(write.inputs[1], frozenset({"Identity", "Cast"})))
        if any(tensor in step.fed for tensor in sources):
            loaded.append(variable)
        elif write.name != f"{variable}/Assign":
            return []
    return loaded


def _unrecorded(
    graph: SavedGraph, capture: Capture, batches: Batches
) -> Iterator[tuple[int, Batch, None]]:
    """Yields the kinds of which no call was kept, each with the recorded inputs that suit it."""
    kept = {call.kind for call in capture.calls}
    for number, kind in enumerate(capture.kinds):
        if kind.role.computes and number not in kept:
            ends = [*(f"^{name}" for name in kind.targets), *kind.fetches]
            read = tensors_read(graph, ends, kind.fed)
            richest = max(batches.given, key=lambda batch: len(read & batch.keys()))
            is_input = op_types.PLACEHOLDERS | op_types.READERS
            inputs = {t for t in read if graph.flow.producer(t).type in is_input} | {*kind.fed}
            borrowed = {t: v for t, v in richest.items() if t in inputs - kind.switches.keys()}
            yield number, borrowed, None


def _mode_of(modes: Modes, kind: Kind, given: Batch) -> Mode:
    """Sets each mode switch as the call had it: to the fed value, or else to its default."""
    graph = modes.graph
    read = tensors_read(graph, [*(f"^{name}" for name in kind.targets), *kind.fetches], given)
    values = graph.switch_defaults | {t: given[t] for t in graph.mode_switches if t in given}
    return modes.get(False, {tensor: value for tensor, value in values.items() if tensor in read})


def _inputs_of(mode: Mode, ends: list[str], given: Batch, recorded: Recorded | None) -> Batch:
    """Returns what a call needs of its feed, with the results of Python code and its defaults."""
    graph, flow = mode.graph, mode.graph.flow
    feed = {tensor: value for tensor, value in given.items() if tensor not in mode.switches}
    cuts = foreign_inputs(graph, needed_ops(flow, [end.lstrip("^") for end in ends], feed))
    feed |= {t: recorded.foreign[t] for t in cuts if recorded and t in recorded.foreign}
    read = tensors_read(graph, ends, feed)
    optional = (t for t in read - feed.keys() if flow.producer(t).type == "PlaceholderWithDefault")
    defaults = {tensor: flow.default_of(flow.producer(tensor)) for tensor in optional}
    feed |= {tensor: value for tensor, value in defaults.items() if value is not None}
    return {tensor: value for tensor, value in feed.items() if tensor in read}


def _new_step(
    targets: tuple[str, ...],
    fetches: list[str],
    mode: Mode,
    feed: Batch,
    kind: Kind,
    others: Collection[TrainingStep],
) -> TrainingStep:
    name = "+".join(targets or map(node_name, fetches))
    if any(step.name == name for step in others):
        name = f"{name}#{len(others)}"
    return TrainingStep(name, targets, mode, tuple(feed), label=kind.name)


def _limit_steps(found: ScriptSteps) -> None:
    """Keeps the first steps of a script that runs ever new ops. Plain loads need no method."""
    steps = dict.fromkeys(call.step for call in found.calls)
    others = [step for step in steps if not loaded_from_feeds(step)]
    for step in others[_MOST_STEPS:]:
        what = f"The script runs more than {_MOST_STEPS} different things, and this is one more."
        found.omissions.append(Omission(step.place, what, "Build the ops once, before the loop."))
        del steps[step]
    found.calls = [call for call in found.calls if call.step in steps]


def _writing_targets(graph: SavedGraph, ends: list[str], fed: Collection[str]) -> tuple[str, ...]:
    """Returns the fewest of a call's ops that make all its writes."""
    flow, names = graph.flow, [node_name(end) for end in ends if node_name(end) in graph.nodes]
    writes = {name: set(filter(_is_write, _ops_of(graph, [name], fed))) for name in names}
    targets, covered = list[str](), set[object]()
    for name in sorted(writes, key=lambda name: -len(writes[name])):
        fresh = sorted(writes[name] - covered, key=flow.place.__getitem__)
        if op_types.is_report(graph.nodes[name].op):
            targets += [op.name for op in fresh]
        elif fresh:
            targets.append(name)
        covered.update(fresh)
    return tuple(targets)


def _returned(graph: SavedGraph, kind: Kind, fed: Collection[str]) -> tuple[list[str], list[str]]:
    """Returns the fetches that a method returns, and those that it should return but cannot."""
    flow, returned, lost = graph.flow, [], []
    for tensor in (t for t in kind.fetches if node_name(t) in graph.nodes):
        op = flow.producer(tensor)
        is_text = op_types.STRING_TYPE in op.types[op.outputs.index(tensor) :][:1]
        is_summary = op_types.is_report(flow.producer(flow.origin(tensor)).type)
        # An assignment gives back its variable, which the trainer holds anyway.
        is_variable = _is_write(op) and bool(graph.shape_of_variable(changed_by(flow, op)[0]))
        if is_summary or is_variable or (is_text and tensor in fed):
            continue
        ops = needed_ops(flow, [tensor], fed)
        ops = needed_ops(flow, [tensor], {*fed, *foreign_inputs(graph, ops)})
        if not any(is_foreign(other) or "Summary" in other.type for other in ops):
            returned.append(tensor)
        elif any(map(is_foreign, ops)):
            lost.append(tensor)
    return returned, lost


def _side_effects(
    graph: SavedGraph, kind: Kind, fed: Collection[str], lost: list[str]
) -> Iterator[Omission]:
    flow = graph.flow
    weighted = [t for t in lost if _uses_a_variable(graph, t, fed)]
    if weighted:
        yield Omission(
            kind.place,
            f"Python code, a table or a custom op computes {listing(weighted)} from the weights.",
            "Fetch what goes into that op, and compute the rest in Python.",
        )
    ops = _ops_of(graph, [*kind.targets, *kind.fetches], fed)
    for op in (op for op in flow.ops if op in ops):
        is_read = any(t in kind.fetches for t in op.outputs) or flow.is_read(op)
        is_for_effect = op.type in op_types.PYTHON_CALLS and not is_read
        if is_for_effect or _OTHER_EFFECTS.match(op.type):
            what = f"The {op.type} op {op.name} changes something other than a variable."
            yield Omission(kind.place, what, "Do that in Python, beside the method's call.")


def _uses_a_variable(graph: SavedGraph, tensor: str, fed: Collection[str]) -> bool:
    return any(op.type in op_types.VARIABLES for op in _ops_of(graph, [tensor], fed))


def _ops_of(graph: SavedGraph, ends: Collection[str], fed: Collection[str]) -> set[Op]:
    return needed_ops(graph.flow, [end for end in ends if node_name(end) in graph.nodes], fed)


def _is_write(op: Op) -> bool:
    return writes_a_variable(op.type)
