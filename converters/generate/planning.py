"""Decides what of a graph is ported, and on which batches it is proved."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from converters.generate.assembly import Task
from converters.graphs import feeds, op_types
from converters.graphs.calls import Batches, Call, foreign_inputs, is_foreign, plan_calls
from converters.graphs.endpoints import describe, inference_values, likely_outputs
from converters.graphs.ops import node_name
from converters.graphs.ordering import needed_ops
from converters.graphs.saved import SavedGraph
from converters.graphs.stateful import GraphState
from converters.graphs.training import Mode, Modes, find_steps
from lockstep_common import console
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Feed

NO_TRAINING = "none"
_MOST_OUTPUTS = 8


@dataclasses.dataclass
class Plan:
    task: Task
    calls: list[Call]
    remarks: list[str]


def make_plan(
    state: GraphState, batches: Batches, train_ops: Sequence[str], fetch: Sequence[str], count: int
) -> Plan:
    graph, modes = state.graph, Modes(state.graph)
    _forget_sizes_unlike(graph, batches.given)
    calls = (
        [] if train_ops == (NO_TRAINING,) else plan_calls(state, modes, batches, train_ops, count)
    )
    for call in calls:
        if empty := [tensor for tensor, value in call.feed.items() if value.shape[:1] == (0,)]:
            raise InputError(
                f"The feed has no rows for {empty[0]}, so it proves nothing. Add some."
            )
    for op in (op for call in calls for op in call.step.order.ops):
        if op.in_function and op.type in op_types.DRAWS:
            raise InputError(
                f"{op.name} draws random numbers inside a TF2 function, where the proof cannot "
                "see them. Capture the script with `lockstep migrate`, which builds TF1's branches."
            )
    mode, remarks = modes.get(training=False), [*_uncalled(modes, calls)] if not train_ops else []
    given = _for_inference(mode, (calls[0].feed if calls else {}) | batches.given[0])
    outputs = (
        [*dict.fromkeys(feeds.read_fetches(graph, fetch).values())]
        if fetch
        else _likely(mode, given)
    )
    if dead := [tensor for tensor in outputs if node_name(tensor) not in mode.graph.nodes]:
        raise InputError(f"{dead[0]} is computed only in training mode. Choose another --fetch.")
    feed: Feed = {}
    try:
        if outputs:
            feed = batches.completed(state, mode, [], outputs, [dict(given)])[0]
            state.run(mode.graph, [], feed, outputs)
    except InputError as error:
        if fetch or not calls:
            raise
        remarks.append(f"There is no predict, because {listing(outputs)} did not run: {error}")
        outputs = []
    for remark in remarks:
        console.warn(remark)
    if not calls and not outputs:
        raise InputError(
            f"{graph.path} has no train op and no likely output. Name one with --fetch."
        )
    steps = {call.step: call.feed for call in reversed(calls)}
    steps = {call.step: steps[call.step] for call in calls}
    return Plan(Task(graph, steps, mode, outputs, feed), calls, remarks)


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


def _uncalled(modes: Modes, calls: Sequence[Call]) -> Iterator[str]:
    """Tells of the train ops whose writes a capture did not see."""
    written = {write.name for call in calls for write in call.step.order.writes}
    steps = find_steps(modes) if modes.graph.checkpoint.capture else []
    if names := [
        s.name
        for s in steps
        if s.gradients and any(u.writes[-1].name not in written for u in s.updates)
    ]:
        yield (
            f"The captured calls never ran {listing(names)}, so the code has no step for that. If "
            "the script runs it later, raise --capture_calls, or name all ops with --train_op."
        )


def _for_inference(mode: Mode, batch: Feed) -> Feed:
    """Returns a batch without its mode switches, and with its dropout turned off."""
    graph = mode.graph
    off = {
        tensor: np.asarray(value, describe(graph, tensor).dtype)
        for tensor, value in inference_values(graph).items()
        if graph.flow.producer(tensor).type.startswith("Placeholder")
    }
    kept = {t: value for t, value in batch.items() if node_name(t) in graph.nodes} | off
    return {tensor: value for tensor, value in kept.items() if tensor not in mode.switches}


def _likely(mode: Mode, fed: Feed) -> list[str]:
    """Returns the likely outputs that need nothing which cannot be ported."""
    graph = mode.graph

    def is_portable(tensor: str) -> bool:
        cuts = foreign_inputs(graph, needed_ops(graph.flow, [tensor], fed))
        ops = needed_ops(graph.flow, [tensor], {*fed, *cuts})
        return any(op.type in op_types.VARIABLES for op in ops) and not any(map(is_foreign, ops))

    named = set(graph.signature("outputs").values())
    found = [end.tensor for end in likely_outputs(graph)]
    return [t for t in found if t in named] or [*filter(is_portable, found)][:_MOST_OUTPUTS]
