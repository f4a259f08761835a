"""Decides which steps to take on which batches: the captured ones, the given ones, or made-up."""

import contextlib
import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from converters.graphs import feeds, op_types
from converters.graphs.made_up import Batch, made_up_batches
from converters.graphs.ordering import needed_ops
from converters.graphs.pruning import inputs_needed
from converters.graphs.recorded import KEY, Recorded
from converters.graphs.saved import SavedGraph
from converters.graphs.stateful import GraphState
from converters.graphs.training import Mode, Modes, TrainingStep, find_steps
from lockstep_common import console
from lockstep_common.checkpoints import captures
from lockstep_common.errors import listing
from lockstep_common.formats.traces import ArrayFile


class Call(NamedTuple):
    step: TrainingStep
    feed: Batch
    recorded: Recorded | None = None
    """What the script really got from it."""


@dataclasses.dataclass
class Batches:
    """The real batches, if there are any, and what was made up to complete them."""

    graph: SavedGraph
    given: list[Batch]
    keys: dict[str, str]
    """What the user calls each fed tensor."""
    source: str
    are_captured: bool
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
    capture = None if items else graph.checkpoint.capture
    is_captured = capture is not None
    files = [str(graph.checkpoint.prefix.parent / captures.CALLS)] if is_captured else items
    numbered: dict[int, Batch] = {}
    plain, keys = [], dict[str, str]()
    for item in files:
        names = [item.partition("=")[0]]
        if item.lower().endswith(".npz") and Path(item).is_file():
            with contextlib.closing(ArrayFile(item)) as file:
                matches = [match for match in map(KEY.fullmatch, file) if match and not match[2]]
                names = [match[3] for match in matches] or list(file)
                for match in matches:
                    if tensor := feeds.find_tensor(graph, match[3], "inputs"):
                        value = feeds.conformed(graph, tensor, file[match[0]], item)
                        numbered.setdefault(int(match[1]), {})[tensor] = value
            plain += [] if matches or is_captured else [item]
        else:
            plain.append(item)
        keys |= {t: name for name in names if (t := feeds.find_tensor(graph, name, "inputs"))}
    shared = feeds.read_feeds(graph, plain)
    numbers = sorted({*numbered, *range(len(capture.calls) if capture else 0)})
    given = [numbered.get(number, {}) | shared for number in numbers] or [shared]
    source = "the captured batches" if is_captured else ", ".join(items)
    return Batches(graph, given, keys, source, is_captured)


def plan_calls(
    state: GraphState, modes: Modes, batches: Batches, train_ops: Sequence[str], count: int
) -> list[Call]:
    """Returns `count` calls of each of these train ops, or of all that the graph offers."""
    rounds = []
    for step in find_steps(modes, train_ops):
        given = _richest(step, batches.given)
        step = TrainingStep(step.name, step.targets, modes.get(True, given[0]), tuple(given[0]))
        given = [given[index % len(given)] for index in range(count)]
        undecided = [tensor for tensor in modes.undecided if tensor not in step.mode.switches]
        given = [
            dict.fromkeys(undecided, np.asarray(index % 2 == 0)) | batch
            for index, batch in enumerate(given)
        ]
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
    is_lookup = op.type in op_types.TABLE_LOOKUPS and op_types.KNOWN_TABLE not in op.attr
    return is_unknown or is_lookup or op.type in op_types.PYTHON_CALLS


def _richest(step: TrainingStep, given: list[Batch]) -> list[Batch]:
    """Keeps the batches that feed the most of what a step needs."""
    ends = [f"^{name}" for name in step.targets]
    lacking = [len(inputs_needed(step.mode.graph, ends, batch)) for batch in given]
    best = [batch for batch, count in zip(given, lacking, strict=True) if count == min(lacking)]
    return [batch for batch in best if batch.keys() == best[0].keys()]
