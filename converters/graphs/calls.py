"""Decides which steps to take on which batches: the captured ones, the given ones, or made-up."""

import contextlib
import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from converters.graphs import feeds, op_types
from converters.graphs.made_up import Batch, made_up_batches
from converters.graphs.ops import node_name
from converters.graphs.ordering import needed_ops
from converters.graphs.pruning import inputs_needed
from converters.graphs.saved import SavedGraph
from converters.graphs.stateful import GraphState
from converters.graphs.training import Mode, Modes, TrainingStep, find_steps
from lockstep_common import console
from lockstep_common.checkpoints import captures
from lockstep_common.errors import listing
from lockstep_common.formats.traces import ArrayFile
from lockstep_common.op_kinds import writes_a_variable

_NUMBERED = re.compile(r"step(\d+)/(?!fetched/)(.+)")


class Call(NamedTuple):
    step: TrainingStep
    feed: Batch


@dataclasses.dataclass
class Batches:
    """The real batches, if there are any, and what was made up to complete them."""

    graph: SavedGraph
    given: list[Batch]
    keys: dict[str, str]
    """What the user calls each fed tensor."""
    source: str
    made_up: dict[str, None] = dataclasses.field(default_factory=dict)

    def describe(self) -> str:
        invented = f"made-up values for {listing(self.made_up)}" if self.made_up else ""
        return ", and ".join(filter(None, (self.source, invented))) or "no inputs"

    def completed(
        self,
        state: GraphState,
        mode: Mode,
        targets: Sequence[str],
        fetches: Sequence[str],
        given: Sequence[Batch],
    ) -> list[Batch]:
        """Returns each given batch, with made-up values for the inputs that it lacks."""
        graph, ends = mode.graph, [*(f"^{name}" for name in targets), *fetches]
        given = [{t: v for t, v in batch.items() if t not in mode.switches} for batch in given]
        fed = set.intersection(*map(set, given))
        needed = needed_ops(graph.flow, [*targets, *fetches], fed)
        cuts = [tensor for tensor in foreign_inputs(graph, needed) if tensor not in fed]
        cuts += _parsed_inputs(graph, needed, fed)
        missing = [*inputs_needed(graph, ends, {*fed, *cuts}), *cuts]
        if not missing:
            return given
        self.made_up |= dict.fromkeys(missing)

        def attempt(batch: Batch) -> object:
            return state.run(graph, targets, batch | given[0], fetches)

        make = made_up_batches(self.graph, missing, given[0], attempt)
        return [make(seed) | batch for seed, batch in enumerate(given)]


def read_batches(graph: SavedGraph, items: Sequence[str]) -> Batches:
    """Reads `--feed`, or else a capture. Keys such as `step1/images` give each step its own."""
    is_captured = graph.checkpoint.capture is not None and not items
    files = [str(graph.checkpoint.prefix.parent / captures.CALLS)] if is_captured else items
    numbered: dict[int, Batch] = {}
    plain, keys = [], dict[str, str]()
    for item in files:
        names = [item.partition("=")[0]]
        if item.lower().endswith(".npz") and Path(item).is_file():
            with contextlib.closing(ArrayFile(item)) as file:
                matches = list(filter(None, map(_NUMBERED.fullmatch, file)))
                names = [match[2] for match in matches] or list(file)
                for match in matches:
                    if tensor := feeds.find_tensor(graph, match[2], "inputs"):
                        value = feeds.conformed(graph, tensor, file[match[0]], item)
                        numbered.setdefault(int(match[1]), {})[tensor] = value
            plain += [] if matches or is_captured else [item]
        else:
            plain.append(item)
        keys |= {t: name for name in names if (t := feeds.find_tensor(graph, name, "inputs"))}
    shared = feeds.read_feeds(graph, plain)
    count = len(graph.checkpoint.capture["calls"]) if is_captured else 0  # type: ignore[index]
    numbers = sorted({*numbered, *range(count)})
    given = [numbered.get(number, {}) | shared for number in numbers] or [shared]
    return Batches(graph, given, keys, "the captured batches" if is_captured else ", ".join(items))


def plan_calls(
    state: GraphState, modes: Modes, batches: Batches, train_ops: Sequence[str], count: int
) -> list[Call]:
    """Returns `count` calls of each train op, or the captured calls if none is named."""
    capture = modes.graph.checkpoint.capture
    if capture and not train_ops:
        steps = _captured_steps(modes, capture["calls"], batches.given)
        given = [batches.given[index % len(batches.given)] for index in range(len(steps))]
        return [
            Call(step, batches.completed(state, step.mode, step.targets, step.results, [batch])[0])
            for step, batch in zip(steps, given, strict=True)
        ]
    rounds = []
    for step in find_steps(modes, train_ops):
        given = _richest(step, batches.given)
        step = TrainingStep(step.name, step.targets, modes.get(True, given[0]), tuple(given[0]))
        given = [given[index % len(given)] for index in range(count)]
        fed = batches.completed(state, step.mode, step.targets, step.results, given)
        step = dataclasses.replace(step, fed=tuple(fed[0]))
        rounds.append([Call(step, feed) for feed in fed])
    if batches.made_up:
        console.notice(f"{listing(batches.made_up)}: not in a feed, so made-up values are used.")
    return [call for calls in zip(*rounds, strict=True) for call in calls]


def foreign_inputs(graph: SavedGraph, needed: Collection[Any]) -> list[str]:
    """Returns the results of Python code, tables and custom ops that no weight has a part in."""
    flow, found, weighted = graph.flow, dict[str, None](), set()
    for op in (op for op in flow.ops if op in needed):
        if op.type in op_types.VARIABLES or any(flow.producer(t) in weighted for t in op.inputs):
            weighted.add(op)
        sources = (t for t in op.inputs if flow.producer(t) not in weighted)
        found |= {t: None for t in sources if is_foreign(flow.producer(t)) and flow.is_fetchable(t)}
    upstream = needed_ops(flow, (t for cut in found for t in flow.producer(cut).inputs), ())
    return [tensor for tensor in found if flow.producer(tensor) not in upstream]


def _parsed_inputs(graph: SavedGraph, needed: Collection[Any], fed: Collection[str]) -> list[str]:
    """Returns the features of records that nobody gave, since records cannot be made up."""
    flow = graph.flow
    parsers = {op for op in needed if op.type.startswith(("ParseExample", "ParseSingle"))}
    unfed = {
        op
        for op in parsers
        if not any(s.outputs[0] in fed for s in flow.upstream([op]) if s.outputs)
    }
    used = (t for op in flow.ops if op in needed for t in op.inputs if t not in fed)
    return list(dict.fromkeys(t for t in used if flow.producer(t) in unfed))


def is_foreign(op: Any) -> bool:
    """Returns whether a saved graph alone does not tell what an op computes."""
    is_unknown = not op.types and not op.in_function and not op_types.is_known(op.type)
    return is_unknown or op.type in op_types.PYTHON_CALLS or op.type.startswith("LookupTableFind")


def _richest(step: TrainingStep, given: list[Batch]) -> list[Batch]:
    """Keeps the batches that feed the most of what a step needs."""
    ends = [f"^{name}" for name in step.targets]
    lacking = [len(inputs_needed(step.mode.graph, ends, batch)) for batch in given]
    best = [batch for batch, count in zip(given, lacking, strict=True) if count == min(lacking)]
    return [batch for batch in best if batch.keys() == best[0].keys()]


def _captured_steps(
    modes: Modes, calls: Sequence[Mapping[str, Any]], given: list[Batch]
) -> list[TrainingStep]:
    """Returns each captured call's step. Calls that change the same things share one."""
    steps, known = [], dict[object, TrainingStep]()
    for index, call in enumerate(calls):
        feed = given[index % len(given)]
        mode = modes.get(True, feed)
        fed = tuple(sorted(feed.keys() - mode.switches.keys()))
        targets = _writing_targets(mode.graph, [*call["targets"], *call["fetches"]], fed)
        if (key := (targets, mode, fed)) not in known:
            name = "+".join(targets)
            is_taken = any(step.name == name for step in known.values())
            fetches = _worth_returning(mode.graph, call["fetches"], fed)
            known[key] = TrainingStep(
                f"{name}#{index}" if is_taken else name, targets, mode, fed, fetches
            )
        steps.append(known[key])
    return steps


def _writing_targets(graph: SavedGraph, ends: list[str], fed: Collection[str]) -> tuple[str, ...]:
    """Returns the fewest of a call's ops that make all its writes."""
    flow, names = graph.flow, [node_name(end) for end in ends if node_name(end) in graph.nodes]
    writes = {
        name: {op for op in needed_ops(flow, [name], fed) if writes_a_variable(op.type)}
        for name in names
    }
    targets, covered = list[str](), set[Any]()
    for name in sorted(writes, key=lambda name: -len(writes[name])):
        fresh = sorted(writes[name] - covered, key=flow.place.__getitem__)
        is_report = op_types.is_report(graph.nodes[name].op)
        targets += [op.name for op in fresh] if is_report else [name] * bool(fresh)
        covered.update(fresh)
    return tuple(targets)


def _worth_returning(
    graph: SavedGraph, fetches: list[str], fed: Collection[str]
) -> tuple[str, ...]:
    """Leaves out summaries, and whatever a fetch computes from text."""
    import tensorflow as tf

    def is_numeric(tensor: str) -> bool:
        ops = needed_ops(graph.flow, [tensor], fed)
        makers = (op for op in ops if op.outputs[0] == tensor or op_types.is_report(op.type))
        is_text = any(tf.string.as_datatype_enum in op.types for op in makers)
        return not is_text and not any(map(is_foreign, ops))

    return tuple(t for t in fetches if node_name(t) in graph.nodes and is_numeric(t))
