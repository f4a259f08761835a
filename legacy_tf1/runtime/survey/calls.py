"""Logs what an old program's calls were fed and what they gave, and how its variables changed."""

import collections
import dataclasses
import functools
import pickle
import threading
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.capture import states
from legacy_tf1.runtime.capture.effects import Effects, effects_of, needed_ops
from legacy_tf1.runtime.survey.races import racing_ops
from lockstep_common import op_kinds
from lockstep_common.checkpoints.captures import Role
from lockstep_common.surveys import Span

_MOST_BYTES = 2**28
"""Beyond this, only the first calls from each place have their feeds and variables logged."""
_SMALL = 256


class CallLog:
    """Writes records for `replay.py`, which names their fields."""

    def __init__(
        self, file: IO[bytes], calls_per_place: int, draws: Any, skips_restores: bool
    ) -> None:
        self._file, self._calls_per_place, self._draws = file, calls_per_place, draws
        self._skips_restores = skips_restores
        self._effects: dict[Any, Effects] = {}
        self._races: dict[Any, list[str]] = {}
        self._counts: collections.Counter[Any] = collections.Counter()
        self._stale: set[Any] = set()
        """The variables that have changed since they were logged."""
        self._is_exact = True
        self._local, self.lock = threading.local(), threading.RLock()
        self.calls = self.training_calls = 0
        self.nudge = 0.0
        """By how much of their size the trainable weights are changed when they get values."""
        self.first_values: dict[str, Any] = {}
        """Those of the run from which a nudged one starts, since it draws others itself."""
        self.threads: set[int] = set()

    def write(self, **record: Any) -> None:
        with self.lock:
            pickle.dump(record, self._file, pickle.HIGHEST_PROTOCOL)

    def call(
        self, place: tuple[str, Span], fetches: Any, feed: Any, make: Callable[[], Any]
    ) -> Any:
        """Logs one call of the author's."""
        with self.lock:
            self.calls += 1
            record = self._local.record = {"place": place, "number": self.calls}
            self._local.ends = _leaves(fetches)
            self._local.fetches = {item.name for item in self._local.ends if hasattr(item, "name")}
            self._draws.number = self.calls
            try:
                results = make()
            except tf.errors.OpError as error:
                self.write(**record, error=type(error).__name__)
                raise
            finally:
                self._local.record = None
            is_small = sum(np.size(leaf) for leaf in _leaves(results)) <= _SMALL
            is_logged = "before" in record or is_small or self._file.tell() < 4 * _MOST_BYTES
            self.write(**record, results=_plain(results) if is_logged else None)
            return results

    def run(self, session: Any, run: states.Run, targets: Any, fetches: Any, feeds: Any) -> Any:
        """Takes every call of a Session, also those of libraries."""
        key = (
            tuple(targets),
            *(tuple(t.ref() for t in ts) for ts in (fetches, [t for t, _ in feeds])),
        )
        if key not in self._effects:
            self._effects[key] = _with_slots(
                effects_of(targets, fetches, {t.name for t, _ in feeds})
            )
        effects, record = self._effects[key], getattr(self._local, "record", None)
        self._local.feeds = feeds
        ends = {end.name for end in (*targets, *fetches)}
        is_loading = effects.role in (Role.INITIALISE, Role.SAVE, Role.RESTORE)
        if (
            record is not None
            and not is_loading
            and (self._local.fetches & ends or effects.variables)
        ):
            return self._run_for(record, effects, key, (targets, fetches, feeds), run)
        if not effects.written:
            return run(targets, fetches, feeds)
        with self.lock:
            is_first = effects.role is Role.INITIALISE
            if effects.role is Role.RESTORE and self._skips_restores:
                starts = [
                    op.graph.get_operation_by_name(f"{op.name}/Assign") for op in effects.written
                ]
                targets, feeds, is_first = starts, [], True
            with self._draws.fresh():
                results = run(targets, fetches, feeds)
            if self.nudge and (is_first or not self.training_calls):
                self._nudged(run, effects.written, self.first_values if is_first else {})
            values = states.read_variables(run, effects.written)
            self._stale.difference_update(effects.written)
            self.write(values=values, is_first=is_first, is_exact=self._is_exact)
            return results

    def _run_for(
        self, record: dict[str, Any], effects: Effects, key: Any, call: Any, run: states.Run
    ) -> Any:
        self._counts[record["place"], key] += 1
        has_room = self._file.tell() < _MOST_BYTES
        is_kept = has_room or self._counts[record["place"], key] <= self._calls_per_place
        if is_kept:
            stale = [op for op in effects.variables if op in self._stale]
            record["before"] = states.read_variables(run, stale) | record.get("before", {})
            if key not in self._races:
                self._races[key] = _races_in(effects, self._local.ends)
            record["races"] = self._races[key]
            record["uses"] = [*record.get("uses", ()), *(op.name for op in effects.variables)]
            record["inputs"] = {tensor.name: np.array(value) for tensor, value in self._local.feeds}
            self._stale.difference_update(effects.variables)
        targets, fetches, feeds = call
        readers = sorted(effects.readers, key=lambda tensor: tensor.op._id) if is_kept else []
        readers = [tensor for tensor in readers if tensor.dtype != tf.variant]
        results = run(targets, [*fetches, *readers], feeds)
        results, record["batch"] = results[: len(fetches)], results[len(fetches) :]
        record["is_shuffled"] = bool(readers) and _is_shuffled(readers[0].graph)
        logged = [op for op in effects.written if is_kept or _is_small(op)]
        record["after"] = record.get("after", {}) | states.read_variables(run, logged)
        self._stale.update(op for op in effects.written if op not in logged)
        self._is_exact &= not self._stale
        record["trains"] = effects.changes_weights or record.get("trains", False)
        if effects.changes_weights:
            self.training_calls += 1
            self.threads.add(threading.get_ident())
        return results

    def _nudged(self, run: states.Run, variables: list[Any], firsts: dict[str, Any]) -> None:
        trainable = {v.op: v for v in variables[0].graph.get_collection("trainable_variables")}
        chosen = [op for op in variables if op in trainable]
        values, signs = states.read_variables(run, chosen), np.random.RandomState(0)
        values |= {name: firsts.pop(name) for name in values if name in firsts}
        starts = [trainable[op].initializer for op in chosen]
        moved = (v * (1 + self.nudge * signs.choice([-1, 1], v.shape)) for v in values.values())
        feeds = [
            (s.inputs[1], v.astype(s.inputs[1].dtype.as_numpy_dtype))
            for s, v in zip(starts, moved, strict=True)
        ]
        if starts:
            run(starts, [], feeds)


def _with_slots(effects: Effects) -> Effects:
    """Counts an optimizer's state among what a call writes."""
    updates = (op for op in effects.ops if "Apply" in op.type)
    slots = (t.op for op in updates for t in op.inputs if t.op.type in op_kinds.VARIABLES)
    return dataclasses.replace(effects, written=list(dict.fromkeys([*effects.written, *slots])))


def _races_in(effects: Effects, fetches: list[Any]) -> list[str]:
    """Names the results, summaries and variables whose values may differ from run to run."""
    racing = racing_ops(effects.ops)
    summaries = (op for op in racing if op.type == "ScalarSummary")
    tags = [
        f"summary {np.ravel(tf.get_static_value(op.inputs[0]))[0].decode()}" for op in summaries
    ]
    writes = [op.inputs[0].op.name for op in racing if op_kinds.writes_a_variable(op.type)]
    has_racing_result = any(
        getattr(end, "op", None) in racing and end.dtype != tf.string for end in fetches
    )
    return [*tags, *writes, *["results"] * has_racing_result]


@functools.cache
def _is_shuffled(graph: Any) -> bool:
    """Returns whether a pipeline draws its order or its content, or has several threads."""
    types = {op.type for op in graph.get_operations()}
    runners = graph.get_collection(tf.GraphKeys.QUEUE_RUNNERS)
    fills = [op for runner in runners for op in runner.enqueue_ops]
    is_drawn = any("rigged_seed" in op.name for op in needed_ops(fills, ()))
    return (
        is_drawn
        or len(fills) > len(runners)
        or any("Shuffle" in own or "Interleave" in own for own in types)
    )


def _is_small(variable: Any) -> bool:
    return (tf.TensorShape(variable.get_attr("shape")).num_elements() or 0) <= _SMALL


def _leaves(value: Any) -> list[Any]:
    """Returns the arrays in a call's results."""
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return [] if value is None else [value]
    return [leaf for item in value for leaf in _leaves(item)]


def _plain(value: Any) -> Any:
    """Returns results in lists alone, which any process can read."""
    if isinstance(value, dict):
        value = list(value.values())
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
