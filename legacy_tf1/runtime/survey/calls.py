"""Logs what an old program's calls were fed and what they gave, and how its variables changed."""

import collections
import contextlib
import dataclasses
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.capture import states
from legacy_tf1.runtime.capture.effects import Effects, effects_of
from legacy_tf1.runtime.survey.races import early_reads_of_counters, racing_ops
from lockstep_common import op_kinds
from lockstep_common.call_logs import LogWriter
from lockstep_common.checkpoints.captures import Role
from lockstep_common.processor import WIDEST_QUICK_KERNEL
from lockstep_common.surveys import OF_A_FRAMEWORK, Place

_MOST_BYTES = 2**28
"""Beyond this, only the first calls from each place have their feeds and variables logged."""
_SMALL, _HEAVY_SECONDS = 256, 0.004


class CallLog:
    """Writes records for `replay.py`, which names their fields."""

    def __init__(
        self, writer: LogWriter, calls_per_place: int, draws: Any, skips_restores: bool
    ) -> None:
        self._writer, self._calls_per_place, self._draws = writer, calls_per_place, draws
        self._skips_restores = skips_restores
        self._effects: dict[Any, Effects] = {}
        self._quickest: dict[Any, float] = {}
        """The least seconds that each kind of call took to train."""
        self._races: dict[Any, list[str]] = {}
        self._early: dict[Any, dict[Any, Any]] = {}
        self._counts: collections.Counter[Any] = collections.Counter()
        self._stale: set[Any] = set()
        """The variables that have changed since they were logged."""
        self._is_exact = True
        self._local, self.lock = threading.local(), threading.RLock()
        self.calls = self.training_calls = 0
        self.nudge = 0.0
        """By how much of their size the trainable weights are changed when they get values."""
        self.first_values: dict[str, Any] = {}
        """Those of the run that this one repeats or nudges, since it draws others itself."""
        self.threads: set[int] = set()
        self.is_late: Callable[[], bool] = bool
        self._names: dict[Any, str] = {}
        """What the log calls the variables that the new program finds in their order."""
        self._graphs: set[Any] = set()
        self._beside: set[Place] = set()
        self.keras_graphs: set[Any] = set()

    def write(self, **record: Any) -> None:
        with self.lock:
            self._writer.write(record)

    def racing_counters(self) -> set[str]:
        return {variable.name for reads in self._early.values() for variable in reads.values()}

    def is_heavy(self) -> bool:
        return any(seconds > _HEAVY_SECONDS for seconds in self._quickest.values())

    def has_wide_kernels(self) -> bool:
        ops = (op for graph in self._graphs for op in graph.get_operations())
        shapes = (op.inputs[1].shape for op in ops if op.type in ("Conv2D", "Conv3D"))
        sizes = (size for shape in shapes if shape.rank for size in shape.as_list()[:-2])
        return any((size or 0) > WIDEST_QUICK_KERNEL for size in sizes)

    def weight_bytes(self) -> int:
        """Returns the size of the largest graph's variables and constants."""

        def size_of(op: Any) -> int:
            if op.type == "Const":
                return (op.outputs[0].shape.num_elements() or 0) * op.outputs[0].dtype.size
            return states.size_of(op) if op.type in op_kinds.VARIABLES else 0

        return max((sum(map(size_of, g.get_operations())) for g in self._graphs), default=0)

    def name(self, variable: Any) -> None:
        """Notes a weight of Keras's."""
        self._names[variable] = variable.name
        self.keras_graphs.add(variable.graph)
        self.write(created=variable.name)

    def name_state(self, names: dict[Any, str]) -> None:
        """Notes the variables that a Keras optimizer has made for a model."""
        self._names |= names
        shapes = (tf.TensorShape(op.get_attr("shape")).as_list() for op in names)
        self.write(state=list(zip(names.values(), shapes, strict=True)))

    def has_name(self, variable: Any) -> bool:
        return variable in self._names

    def write_optional(self, run_by_hand: set[Any]) -> None:
        """Notes the variables that the new program may do without: a framework's own counters."""
        names = []
        for graph in self._graphs:
            needed = {variable.name[:-2] for variable in graph.get_collection("variables")}
            if graph in self.keras_graphs - run_by_hand:
                needed = {op.name for op, name in self._names.items() if name == op.name}
            for op in (op for op in _variables_in(graph) if op.name not in needed):
                names += [op.name, self._names.get(op, op.name)]
        self.write(optional=names, beside=self._beside)

    @contextlib.contextmanager
    def announcing(self, place: Place) -> Iterator[None]:
        """Says where the author calls a monitored session, which logs the call itself."""
        self._local.announced = place
        try:
            yield
        finally:
            self._local.announced = None

    def announced(self) -> Place | None:
        return vars(self._local).pop("announced", None)

    def note(self, **more: Any) -> None:
        """Adds to the record of the call under way."""
        self._local.record.update(more)

    def call(
        self,
        place: Place | None,
        fetches: Any,
        make: Callable[[], Any],
        chosen: Callable[[Any], Any] = lambda results: results,
        stop: Callable[[], Any] | None = None,
    ) -> Any:
        """Logs one call of the author's, or without a place one of a framework's.

        `chosen` picks the results that the new step gives, and `stop` ends the framework's loop.
        """
        if place and _fills_a_queue_beside(fetches):
            self._beside.add(place)
            return make()
        with self.lock:
            self.calls += 1
            record = self._local.record = {"place": place or OF_A_FRAMEWORK, "number": self.calls}
            self._local.ends, self._draws.number = _leaves(fetches), self.calls
            try:
                results = make()
                kept = chosen(results)
            except tf.errors.OpError as error:
                self.write(**record, error=type(error).__name__)
                raise
            finally:
                self._local.record = None
            if stop and record.get("trains") and self.is_late():
                record["is_last"] = True
                stop()
            is_small = sum(np.size(leaf) for leaf in _leaves(kept)) <= _SMALL
            is_logged = "before" in record or is_small or self._writer.file.tell() < 4 * _MOST_BYTES
            self.write(**record, results=_plain(kept) if is_logged else None)
            return results

    def run(self, session: Any, run: states.Run, targets: Any, fetches: Any, feeds: Any) -> Any:
        """Takes every call of a Session, also those of libraries."""
        key = (
            tuple(targets),
            *(tuple(t.ref() for t in ts) for ts in (fetches, [t for t, _ in feeds])),
        )
        if key not in self._effects:
            self._graphs.add(session.graph)
            self._effects[key] = _with_slots(
                effects_of(targets, fetches, {t.name for t, _ in feeds})
            )
        effects, record = self._effects[key], getattr(self._local, "record", None)
        self._local.feeds = feeds
        if record is not None and effects.role not in (Role.INITIALISE, Role.SAVE, Role.RESTORE):
            return self._run_for(record, effects, key, (targets, fetches, feeds), run)
        if not effects.written or any("Enqueue" in op.type for op in effects.ops):
            return run(targets, fetches, feeds)
        with self.lock:
            needed = set(effects.ops)
            started = [op for op in effects.written if _initializer_of(op) in needed]
            if effects.role is Role.RESTORE and self._skips_restores:
                started = effects.written
                targets, feeds = list(map(_initializer_of, started)), []
            elif effects.role not in (Role.INITIALISE, Role.RESTORE):
                started = []
            with self._draws.fresh():
                results = run(targets, fetches, feeds)
            if (self.nudge or self.first_values) and (started or not self.training_calls):
                self._nudged(run, effects.written, self.first_values if started else {})
            self._stale.difference_update(effects.written)
            others = list(set(effects.written).difference(started))
            for own, is_first in ((started, True), (others, False)):
                if values := self._read(run, own):
                    self.write(values=values, is_first=is_first, is_exact=self._is_exact)
            return results

    def _read(self, run: states.Run, variables: list[Any]) -> dict[str, Any]:
        names = {op.name: self._names.get(op, op.name) for op in variables}
        values = states.read_variables(run, variables, self._writer.stored)
        return {names[name]: own for name, own in values.items()}

    def _run_for(
        self, record: dict[str, Any], effects: Effects, key: Any, call: Any, run: states.Run
    ) -> Any:
        self._counts[record["place"], key] += 1
        has_room = self._writer.file.tell() < _MOST_BYTES
        is_kept = has_room or self._counts[record["place"], key] <= self._calls_per_place
        if is_kept:
            stale = [op for op in effects.variables if op in self._stale]
            record["before"] = self._read(run, stale) | record.get("before", {})
            if key not in self._races:
                self._races[key] = _races_in(effects, self._local.ends)
                self._early[key] = early_reads_of_counters(effects.ops) if self._races[key] else {}
            record["races"] = self._races[key]
            used = (self._names.get(op, op.name) for op in effects.variables)
            record["uses"] = [*record.get("uses", ()), *used]
            record["inputs"] = {tensor.name: np.array(value) for tensor, value in self._local.feeds}
            self._stale.difference_update(effects.variables)
        targets, fetches, feeds = call
        if early := self._early.get(key):
            counts = states.read_variables(run, list(set(early.values())))
            fed = {tensor.ref() for tensor, _ in feeds}
            unfed = (read for read in early if read.ref() not in fed)
            feeds = [*feeds, *((read, counts[early[read].name]) for read in unfed)]
        starts = [op for op in targets if op.type == "MakeIterator"]
        if starts and effects.readers:
            run(starts, [], feeds)  # It would race with the call's own batch.
            targets = [op for op in targets if op not in starts]
        readers = sorted(effects.readers, key=lambda tensor: tensor.op._id) if is_kept else []
        readers = [tensor for tensor in readers if tensor.dtype != tf.variant]
        start = time.monotonic()
        results = run(targets, [*fetches, *readers], feeds)
        if effects.changes_weights:
            self._quickest[key] = min(self._quickest.get(key, math.inf), time.monotonic() - start)
        results, record["batch"] = results[: len(fetches)], results[len(fetches) :]
        logged = [op for op in effects.written if is_kept or _is_small(op)]
        record["after"] = record.get("after", {}) | self._read(run, logged)
        self._stale |= set(effects.written).difference(logged)
        self._is_exact &= not self._stale
        record["trains"] = effects.changes_weights or record.get("trains", False)
        if effects.changes_weights:
            self.training_calls += 1
            self.threads.add(threading.get_ident())
        return results

    def _nudged(self, run: states.Run, variables: list[Any], firsts: dict[str, Any]) -> None:
        trainable = {v.op: v for v in variables[0].graph.get_collection("trainable_variables")}
        signs = np.random.RandomState(0)
        for op in (op for op in variables if op in trainable):
            first = firsts.pop(op.name, None)
            value = np.asarray(
                states.read_variables(run, [op])[op.name] if first is None else first
            )
            steps = (2 * signs.randint(2, size=value.shape, dtype=np.int8) - 1).astype(value.dtype)
            start = trainable[op].initializer
            run([start], [], [(start.inputs[1], np.asarray(value * (1 + self.nudge * steps)))])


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
    tensors = (end for end in fetches if isinstance(end, tf.Tensor) and end.dtype != tf.string)
    has_racing_result = any(end.op in racing for end in tensors)
    return [*tags, *writes, *["results"] * has_racing_result]


def _variables_in(graph: Any) -> list[Any]:
    return [op for op in graph.get_operations() if op.type in op_kinds.VARIABLES]


def _initializer_of(variable: Any) -> Any:
    assignments = variable.outputs[0].consumers()
    return next((op for op in assignments if op.name == f"{variable.name}/Assign"), None)


def _fills_a_queue_beside(fetches: Any) -> bool:
    """Returns whether a thread of the author's feeds a queue, at moments of its own."""
    is_of_a_queue = (getattr(end, "type", "").startswith("Queue") for end in _leaves(fetches))
    return threading.current_thread() is not threading.main_thread() and all(is_of_a_queue)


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
    """Returns results in lists alone, which any process can read. A dict's go by their keys."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value, key=str)]
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
