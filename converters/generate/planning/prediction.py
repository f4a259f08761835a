"""Chooses what `predict` computes: what was asked for, what the script ran, or likely outputs."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from converters.graphs import feeds, op_types
from converters.graphs.calls import Batches, Call, foreign_inputs, is_foreign
from converters.graphs.endpoints import describe, inference_values, likely_outputs
from converters.graphs.ops import node_name
from converters.graphs.ordering import needed_ops
from converters.graphs.pruning import tensors_read
from converters.graphs.stateful import GraphState
from converters.graphs.training import Mode, Modes, TrainingStep
from lockstep_common.checkpoints.captures import Omission
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Feed

PREDICT = "predict"
_MOST_OUTPUTS = 8
_MEND = "Compute it in Python, and choose the others with --fetch."


@dataclasses.dataclass
class Prediction:
    step: TrainingStep | None = None
    calls: list[Call] = dataclasses.field(default_factory=list)
    remarks: list[str] = dataclasses.field(default_factory=list)
    omissions: list[Omission] = dataclasses.field(default_factory=list)


def choose_prediction(
    state: GraphState,
    modes: Modes,
    batches: Batches,
    chosen: Sequence[Call],
    recorded: Sequence[Call],
    fetch: Sequence[str],
) -> Prediction:
    """`chosen` are the calls that are ported anyway, and `recorded` all that the script made."""
    if not fetch and (own := _own_prediction(recorded)):
        return Prediction(own[0].step, own)
    mode = modes.get(training=False)
    first = next((call.feed for call in chosen if call.step.trains), {})
    richest = max(batches.given, key=len)
    given = _for_inference(mode, first if first and batches.are_captured else first | richest)
    if fetch:
        outputs = list(dict.fromkeys(feeds.read_fetches(modes.graph, fetch).values()))
    else:
        outputs = _likely(mode, given)
    lost = (
        [] if fetch else [t for t in mode.graph.signature("outputs").values() if t not in outputs]
    )
    omissions = [
        Omission("", f"The output {tensor} needs an op that is not saved with the graph.", _MEND)
        for tensor in lost
    ]
    if dead := [tensor for tensor in outputs if node_name(tensor) not in mode.graph.nodes]:
        raise InputError(f"{dead[0]} is computed only in training mode. Choose another --fetch.")
    if not outputs:
        return Prediction(remarks=["There is no predict: name its outputs with --fetch."])
    try:
        (feed,) = batches.completed(state, mode, [], outputs, [dict(given)])
        state.run(mode.graph, [], feed, outputs)
    except InputError as error:
        if fetch or not chosen:
            raise
        remark = f"There is no predict, because {listing(outputs)} did not run: {error}"
        return Prediction(remarks=[remark])
    step = TrainingStep(PREDICT, (), mode, tuple(feed), tuple(outputs))
    return Prediction(step, [Call(step, feed)], omissions=omissions)


def _own_prediction(calls: Sequence[Call]) -> list[Call]:
    """Returns the script's calls that apply the weights to a batch with the fewest inputs."""
    firsts: dict[TrainingStep, Call] = {}
    for call in calls:
        firsts.setdefault(call.step, call)
    candidates = {step: outputs for step, call in firsts.items() if (outputs := _arrays_of(call))}
    if not candidates:
        return []

    def inputs_of(step: TrainingStep) -> tuple[str, ...]:
        read = tensors_read(step.mode.graph, candidates[step], step.fed)
        return tuple(tensor for tensor in step.fed if tensor in read)

    def rank(step: TrainingStep) -> tuple[bool, bool, int]:
        senses = step.mode.whole.mode_switches
        is_training = any(senses[t] == value for t, value in step.mode.switches.items())
        return is_training, bool(step.targets), len(inputs_of(step))

    best = min(candidates, key=rank)
    own = [call for call in calls if call.step is best]
    if best.targets or len(inputs_of(best)) == len(best.fed):
        return own
    # The script fetched a loss in the same call, and a prediction should not need its labels.
    step = TrainingStep(
        PREDICT, (), best.mode, inputs_of(best), candidates[best], places=best.places
    )
    return [Call(step, {t: call.feed[t] for t in step.fed}, call.recorded) for call in own]


def _arrays_of(call: Call) -> tuple[str, ...]:
    """Returns the arrays that a call computes from a batch and the weights, unless it trains."""
    step, graph = call.step, call.step.mode.graph
    batch = {tensor for tensor, value in call.feed.items() if value.ndim}

    def is_prediction(tensor: str) -> bool:
        seen = call.recorded.results.get(tensor) if call.recorded else None
        shape = describe(graph, tensor).shape if seen is None else seen.shape
        ops = needed_ops(graph.flow, [tensor], step.fed)
        is_weighted = any(op.type in op_types.VARIABLES for op in ops)
        return shape != () and is_weighted and bool(batch & tensors_read(graph, [tensor], step.fed))

    return (
        () if step.trains or step.fetches_gradients else tuple(filter(is_prediction, step.fetches))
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
        is_weighted = (
            tensor in named
            or graph.checkpoint.thaw
            or any(op.type in op_types.VARIABLES for op in ops)
        )
        return bool(is_weighted) and not any(map(is_foreign, ops))

    named = set(graph.signature("outputs").values())
    found = [end.tensor for end in likely_outputs(graph) if is_portable(end.tensor)]
    # A frozen graph holds nothing but its outputs and what they need.
    most = None if graph.checkpoint.thaw else _MOST_OUTPUTS
    return [tensor for tensor in found if tensor in named] or found[:most]
