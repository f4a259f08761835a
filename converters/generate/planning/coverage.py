"""Tells what of a recorded script the new code leaves out, and what its proof does."""

from collections.abc import Collection, Iterator, Sequence

from converters.compare.step.against_script import can_be_replayed
from converters.graphs.calls import Call
from converters.graphs.ops import node_name
from converters.graphs.ordering import changed_by, moving_difference, needed_ops
from converters.graphs.saved import SavedGraph
from converters.graphs.training import Modes, TrainingStep, find_steps
from lockstep_common.checkpoints.captures import SHORTER_RUN, Capture, Omission, Role
from lockstep_common.errors import listing
from lockstep_common.op_kinds import writes_a_variable

_LEFT_TO_THE_USER = {
    Role.INPUT: "runs its input pipeline",
    Role.SUMMARY: "computes summaries",
    Role.SAVE: "saves, as `trainer.save()` does",
    Role.RESTORE: "restores variables before their first use. The first checkpoint holds them",
    Role.INITIALISE: "starts anew, as `train.start_afresh()` does",
    Role.READ: "reads variables, which are the trainer's attributes",
}


def omissions_of(
    graph: SavedGraph, modes: Modes, steps: Collection[TrainingStep]
) -> list[Omission]:
    capture = graph.checkpoint.capture
    if capture is None:
        return []
    omissions = list(capture.omissions)
    if capture.is_cut_short and (unseen := _writes_not_seen(graph, capture, steps)):
        ops = [step.name for step in find_steps(modes) if unseen & step.write_names]
        what = f"The recording ended before the script ran {listing(ops or sorted(unseen))}."
        mend = SHORTER_RUN if capture.format_version > 1 else "Record the script again."
        omissions.append(Omission("", what, mend))
    return omissions


def remarks_on(graph: SavedGraph, modes: Modes, steps: Collection[TrainingStep]) -> Iterator[str]:
    capture = graph.checkpoint.capture
    if capture is None:
        for tensor in (t for t in modes.undecided if any(t in step.fed for step in steps)):
            yield (
                f"{tensor} defaults to inference, and the graph does not tell whether the script "
                "fed it when it trained. It is an argument of the steps, with that default."
            )
        return
    for role, action in _LEFT_TO_THE_USER.items():
        kinds = (k for k in capture.kinds if k.role is role and k.count > k.setup_count)
        kinds = (kind for kind in kinds if bool(kind.replaces) == (role is Role.INITIALISE))
        if places := dict.fromkeys(place for kind in kinds for place in kind.places if place):
            yield f"At {listing(places)} the script {action}."
    unseen = set() if capture.is_cut_short else _writes_not_seen(graph, capture, steps)
    idle = [s.name for s in find_steps(modes) if unseen & s.write_names] if unseen else []
    if idle:
        yield f"This command never runs {listing(idle)}. Migrate one that does, to get its method."


def gaps_of(
    graph: SavedGraph, calls: Sequence[Call], guessed: TrainingStep | None
) -> Iterator[str]:
    """Yields what a capture's proof says nothing about."""
    capture = graph.checkpoint.capture
    if capture is None:
        return
    replayed = {call.step for call in calls if can_be_replayed(call)}
    if others := dict.fromkeys(c.step.name for c in calls if c.step not in {*replayed, guessed}):
        yield f"the script's own results of {listing(others)} (not recorded)"
    if capture.format_version == 1:
        yield "what the script did after its first calls (a capture of version 1 ends there)"
    yield "the script's data loading, summaries and saving (they stay yours)"


def _writes_not_seen(
    graph: SavedGraph, capture: Capture, steps: Collection[TrainingStep]
) -> set[str]:
    """Returns the writes that no call makes, apart from loads and forgotten moving statistics."""
    flow = graph.flow
    kinds = (kind for kind in capture.kinds if kind.role is not Role.OTHER_GRAPH)
    ends = [end for kind in kinds for end in (*kind.targets, *kind.fetches)]
    ends += [*graph.collection("update_ops"), *(end for step in steps for end in step.targets)]
    seen = needed_ops(flow, (end for end in ends if node_name(end) in graph.nodes), ())
    unseen = set()
    for op in (op for op in flow.ops if writes_a_variable(op.type) and op not in seen):
        source = flow.producer(flow.origin(op.inputs[-1]))
        is_first = any(op.name == f"{variable}/Assign" for variable in changed_by(flow, op))
        difference = moving_difference(flow, op)
        is_statistic = difference is not None and flow.is_data(difference.inputs[1])
        if not (is_first or is_statistic or source.type.startswith("Restore")):
            unseen.add(op.name)
    return unseen
