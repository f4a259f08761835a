"""Sorts calls into kinds, also where the script makes new ops for each of them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.capture.effects import Effects, effects_of
from legacy_tf1.runtime.internals import op_number
from lockstep_common.checkpoints.captures import Kind

Feeds = Sequence[tuple[Any, Any]]
"""Each fed tensor with its value."""


@dataclasses.dataclass(eq=False)
class LiveKind:
    """A kind of call, with the ops of its first one."""

    graph: Any
    number: int
    description: Kind
    effects: Effects
    kept_count: int = 0
    varying: set[Any] = dataclasses.field(default_factory=set)
    """The constants that had other values in a later call, and so are inputs."""


@dataclasses.dataclass(frozen=True)
class Match:
    kind: LiveKind
    effects: Effects
    """Of this call's own ops."""
    first_ops: Mapping[Any, Any]
    """For each op that was made for this call, its twin in the kind's first call."""

    def name_of(self, tensor: Any) -> str:
        """Returns what the kind's first call had in the place of this tensor."""
        return str(self.first_ops.get(tensor.op, tensor.op).outputs[tensor.value_index].name)


class Kinds:
    def __init__(self) -> None:
        self.all: list[LiveKind] = []
        self.repeated_ops: set[Any] = set()
        """The ops that only repeat earlier ones, which a capture can do without."""
        self._by_call: dict[Any, Match] = {}
        self._by_template: dict[Any, tuple[LiveKind, list[Any]]] = {}
        self._version_at_last_call: dict[Any, int] = {}

    def match(
        self, graph: Any, targets: Sequence[Any], fetches: Sequence[Any], feeds: Feeds
    ) -> Match:
        switches = {t.name: bool(v) for t, v in feeds if t.dtype == tf.bool and not np.ndim(v)}
        fed = sorted(tensor.name for tensor, _ in feeds)
        ends = tuple(end.name for end in (*targets, *fetches))
        key = (graph, ends, tuple(fed), tuple(sorted(switches.items())))
        if key not in self._by_call:
            effects = effects_of(targets, fetches, set(fed))
            description = Kind(
                effects.role,
                [op.name for op in targets],
                [tensor.name for tensor in fetches],
                switches=switches,
                fed=fed,
            )
            wanted = LiveKind(graph, len(self.all), description, effects)
            self._by_call[key] = self._new_or_repeated(wanted, [*targets, *fetches], feeds)
        self._version_at_last_call[graph] = graph.version
        return self._by_call[key]

    def _new_or_repeated(self, wanted: LiveKind, ends: list[Any], feeds: Feeds) -> Match:
        last = self._version_at_last_call.get(wanted.graph, wanted.graph.version)
        ops = dict.fromkeys([*wanted.effects.ops, *(tensor.op for tensor, _ in feeds)])
        fresh = [op for op in ops if op_number(op) > last]
        template = wanted.graph, _template_of(fresh, ends, feeds, wanted.description)
        kind, first_ops = self._by_template.setdefault(template, (wanted, fresh))
        if kind is wanted:
            self.all.append(kind)
            return Match(kind, wanted.effects, {})
        self.repeated_ops.update(fresh)
        twins = dict(zip(fresh, first_ops, strict=True))
        for op, first in twins.items():
            if op.type == "Const" and op.get_attr("value") != first.get_attr("value"):
                kind.varying.add(first)
        return Match(kind, wanted.effects, twins)


def _template_of(fresh: list[Any], ends: list[Any], feeds: Feeds, description: Kind) -> Any:
    """Describes a call without the names of its new ops, and without their constants' values."""
    places = {op: place for place, op in enumerate(fresh)}

    def spelled(item: Any) -> Any:
        op = getattr(item, "op", item)
        return places.get(op, op.name), getattr(item, "value_index", None)

    def described(op: Any) -> Any:
        shapes = [(tensor.dtype.name, str(tensor.shape)) for tensor in op.outputs]
        is_own_thing = any(t.dtype == tf.resource for t in op.outputs) or "Variable" in op.type[:8]
        attributes = {} if op.type == "Const" else op.node_def.attr
        settings = [(key, str(attributes[key])) for key in sorted(attributes) if key[0] != "_"]
        inputs = [*map(spelled, op.inputs), *sorted(map(spelled, op.control_inputs), key=str)]
        return op.name if is_own_thing else (op.type, *shapes, *settings, *inputs)

    fed = frozenset((spelled(tensor), description.switches.get(tensor.name)) for tensor, _ in feeds)
    return tuple(map(described, fresh)), tuple(map(spelled, ends)), fed
