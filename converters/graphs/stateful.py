"""Runs a saved graph's steps one after the other, and keeps its variables between them."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from converters.graphs import op_types, running
from converters.graphs.fixed_order import Editor
from converters.graphs.ops import Op
from converters.graphs.ordering import Order
from converters.graphs.pruning import prune
from converters.graphs.saved import SavedGraph
from lockstep_common.tensors import Array, Feed

_KINDS = {
    "RandomUniform": "uniform",
    "RandomStandardNormal": "normal",
    "TruncatedNormal": "truncated_normal",
    "RandomUniformInt": "integers",
    "Multinomial": "categorical",
    "RandomShuffle": "shuffle",
}

Draw = tuple[str, int, Array]
"""Its kind, which op drew it, and its values."""


class Outcome(NamedTuple):
    values: dict[str, Array]
    state: dict[str, Array]
    """The variables that were written."""
    draws: list[Draw]
    """In the order of a program that takes a loop's turns one by one."""


class GraphState:
    """Values go by variable node. They start as the checkpoint's, or else as TF1 started them."""

    def __init__(self, graph: SavedGraph, tf1_python: str = "") -> None:
        self.graph, self.tf1_python, self.tensorflow = graph, tf1_python, ""
        self.changed: dict[str, Array] = {}
        self._first: dict[str, Array] = {}

    def __getitem__(self, variable: str) -> Array:
        return self.changed[variable] if variable in self.changed else self.first_value(variable)

    def first_value(self, variable: str) -> Array:
        if variable not in self.graph.storage:
            self.start_afresh([variable])
            return self._first[variable]
        name, slice_spec = self.graph.storage[variable]
        return self.graph.checkpoint[name][slice_of(slice_spec)]

    def start_afresh(self, variables: Iterable[str]) -> None:
        """Runs the initializers of those that the checkpoint lacks."""
        fresh = [v for v in variables if v not in self.graph.storage and v not in self._first]
        if fresh:
            pruned = prune(self.graph, [f"^{name}" for name in fresh], {}, {})
            reads = [Editor(pruned.graph_def).add_reading(name) for name in fresh]
            later = running.Afterwards(later=reads)
            run = running.run(self.graph, pruned, {}, [], self.tf1_python, later)
            self._first |= zip(fresh, run.later, strict=True)

    def run(
        self,
        graph: SavedGraph,
        targets: Sequence[str],
        feed: Feed,
        fetches: Sequence[str],
        seed: int = 0,
        values: Mapping[str, Array] | None = None,
        drawn: Mapping[str, list[Array]] | None = None,
    ) -> Outcome:
        """Runs once from the present state, and keeps nothing.

        `values` take the place of some variables, and `drawn` that of some random ops' numbers.
        """
        order = Order(graph.flow, [*targets, *fetches], feed)
        pruned = prune(graph, [*(f"^{name}" for name in targets), *fetches], feed, {}, False)
        variables = [node.name for node in pruned.graph_def.node if node.op in op_types.VARIABLES]
        self.start_afresh(variables)
        editor = Editor(pruned.graph_def)
        editor.impose(order)
        wanted = {t: editor.value_before(t, order) for t in fetches if t not in feed}
        draws = [op for op in order.ops if op.type in op_types.DRAWS and not op.in_function]
        fed, placeholders, restores = dict(feed), dict(pruned.placeholders), list(pruned.restores)
        for variable in variables:
            placeholder, loads = editor.add_loading(variable)
            placeholders[placeholder] = placeholder
            fed[placeholder] = values[variable] if values and variable in values else self[variable]
            restores += loads
        is_unseen = any(op.in_function for op in order.ops)  # A function's writes may be missed.
        written = [name for name in variables if is_unseen or name in order.by_variable]
        later = [editor.add_reading(variable) for variable in written]
        if draws:
            editor.take_turns_in_order()
        numbers = {op: drawn[op.name] for op in draws if drawn and op.name in drawn}
        for op, turns in numbers.items():
            slots, filling = editor.replay_draws(op, len(turns))
            placeholders |= {slot: slot for slot in slots}
            fed |= zip(slots, turns, strict=True)
            restores.append(filling)
        fresh = [op for op in draws if op not in numbers]
        afterwards = running.Afterwards(targets, later, editor.record_draws(fresh, seed))
        pruned = dataclasses.replace(pruned, placeholders=placeholders, restores=restores)
        tensors = list(dict.fromkeys(wanted.values()))
        run = running.run(graph, pruned, fed, tensors, self.tf1_python, afterwards)
        self.tensorflow = run.tensorflow
        numbers |= zip(fresh, run.queued, strict=True)
        return Outcome(
            {t: run.values[wanted[t]] if t in wanted else np.asarray(feed[t]) for t in fetches},
            dict(zip(written, run.later, strict=True)),
            _in_program_order(graph, draws, [numbers[op] for op in draws]),
        )


def slice_of(slice_spec: str) -> Any:
    """Reads the part of a tensor that a spec such as `10 4 0,5:-` names."""
    if not slice_spec:
        return ...
    extents = (extent.partition(",") for extent in slice_spec.rpartition(" ")[2].split(":"))
    return tuple(slice(None) if a == "-" else slice(int(a), int(a) + int(n)) for a, _, n in extents)


def _in_program_order(graph: SavedGraph, ops: list[Op], queued: list[list[Array]]) -> list[Draw]:
    starts: dict[object, int] = {}
    keyed = []
    for site, (op, values) in enumerate(zip(ops, queued, strict=True)):
        start = starts.setdefault(_loop_of(graph, op) or op, site)
        keyed += [
            ((start, turn, site), (_KINDS[op.type], site, v)) for turn, v in enumerate(values)
        ]
    return [draw for _, draw in sorted(keyed, key=lambda pair: pair[0])]


def _loop_of(graph: SavedGraph, op: Op) -> str | None:
    flow, earlier = graph.flow, [op] if graph.flow.is_in_loop(op) else []
    for other in earlier:
        if other.type == "Enter":
            return other.setting("frame_name")
        earlier += [
            o for o in map(flow.producer, [*other.inputs, *other.controls]) if o not in earlier
        ]
    return None
