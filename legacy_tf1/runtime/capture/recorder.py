"""Notes every call of a Session, and keeps the values of the first few of each kind."""

import dataclasses
import functools
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.capture import states
from legacy_tf1.runtime.capture.draws import run_watching
from legacy_tf1.runtime.capture.kinds import Feeds, Kinds, LiveKind, Match
from legacy_tf1.runtime.capture.order import FoldedOrder
from legacy_tf1.runtime.capture.places import Caller, caller_of, spell_place
from legacy_tf1.runtime.capture.source_names import name_where_made, names_in
from legacy_tf1.runtime.capture.states import Run, State, StateStore
from legacy_tf1.runtime.importing import is_library
from lockstep_common import op_kinds
from lockstep_common.checkpoints import captures
from lockstep_common.checkpoints.captures import KeptCall, Omission, OrderEntry, Role
from lockstep_common.errors import listing
from lockstep_common.tensors import Array, digest_of

_MOST_STATE_BYTES = 2**31
"""Beyond this, only the first call of a kind keeps the variables' values."""
_MOST_KINDS = 2000
_MOST_PLACES = 8
_LOCK_SECONDS = 20


@dataclasses.dataclass
class Kept:
    kind: LiveKind
    call: KeptCall
    arrays: dict[str, Array]
    constants: Mapping[Any, Any]
    """This call's own op for each constant of its kind's first call."""


class Recorder:
    def __init__(
        self, folder: Path, root: str, calls_per_kind: int, on_training: Callable[[], None]
    ) -> None:
        """`root` is the folder to which places are relative."""
        self.root, self._calls_per_kind, self._on_training = root, calls_per_kind, on_training
        self.kinds, self.order, self.store = Kinds(), FoldedOrder(), StateStore(folder)
        self.kept: list[Kept] = []
        self.names: dict[tuple[Any, str], str] = {}
        self.omissions: dict[Omission, None] = {}
        self.reached: set[tuple[str, int]] = set()
        self.graph: Any = None
        """The first that trains."""
        self.start: State = {}
        """Each variable's value when the training first needs it."""
        self.last_written: tuple[KeptCall, State] | None = None
        """The last kept call that changed variables, and all of them after it."""
        self.lock = threading.RLock()
        """Held while a call uses the variables, so that no other changes them meanwhile."""
        self._notes_lock, self._is_serial = threading.RLock(), True
        self._used: set[Any] = set()
        self._trained: set[Any] = set()
        self._outdated: set[Any] = set()
        self._saves: dict[Any, frozenset[bytes]] = {}
        self._unported_loads: dict[Omission, set[Any]] = {}
        self._writing_threads: set[int] = set()
        self._last_batch: dict[str, str] = {}

    def omit(self, place: str, what: str, mend: str) -> None:
        self.omissions[Omission(place, what, mend)] = None

    def place_of(self, caller: Caller) -> str:
        if not caller.frames:
            return ""
        file, line = caller.frames[0].f_code.co_filename, caller.frames[0].f_lineno
        self.reached.add((file, line))
        return spell_place(file, line, self.root)

    def run(self, session: Any, run: Run, targets: Any, fetches: Any, feeds: Feeds) -> list[Any]:
        caller = caller_of(sys._getframe())
        # SciPy's optimizer feeds the weights. That is the call on variables with those values.
        weights = [(t, v) for t, v in feeds if caller.is_scipy and t.op.type in op_kinds.VARIABLES]
        inputs = [(t, v) for t, v in feeds if not (weights and t.op.type in op_kinds.VARIABLES)]
        with self._notes_lock:
            match = self.kinds.match(session.graph, targets, fetches, inputs)
            place, description = self.place_of(caller), match.kind.description
            if not description.places:
                self._name(match, [*targets, *fetches], inputs, caller)
            if place not in description.places and len(description.places) < _MOST_PLACES:
                description.places.append(place)
        call = _Call(match, place, caller, run, targets, fetches, feeds, inputs, weights)
        if description.role is Role.INPUT or not self._acquire(place):
            results = run(targets, fetches, feeds)
            self._count(call)
            return results
        try:
            return self._run_alone(call)
        finally:
            self.lock.release()

    def _acquire(self, place: str) -> bool:
        if self._is_serial and not self.lock.acquire(timeout=_LOCK_SECONDS):
            self._is_serial = False
            self.omit(
                place,
                "This call ran while another thread's did, so neither could be recorded.",
                "Run the script with one thread.",
            )
            return False
        return self._is_serial

    def _run_alone(self, call: "_Call") -> list[Any]:
        kind, effects = call.match.kind, call.match.effects
        role = self._role_now(call)
        if self.graph is None and self._starts_training(call):
            self.graph, self.start = kind.graph, states.read_everything(call.run, kind.graph)
        is_training_graph = kind.graph is self.graph
        if role.computes and is_training_graph:
            self._note_use(call)
        is_wanted = kind.kept_count < self._calls_per_kind and kind.number < _MOST_KINDS
        if role.computes and is_wanted and (is_training_graph or self.graph is None):
            results = self._run_and_keep(call)
        else:
            results = call.run(call.targets, call.fetches, call.feeds)
        if role is Role.SAVE and is_training_graph:
            self._saves |= dict.fromkeys(_files_in(call.feeds), effects.stored_names)
        elif role in (Role.INITIALISE, Role.RESTORE) and is_training_graph:
            self._note_load(call)
        self._count(call)
        if is_training_graph:
            self._on_training()
        return results

    def _role_now(self, call: "_Call") -> Role:
        """An initializer that resets some of the state in use, as of a metric, is an update."""
        description, written = call.match.kind.description, set(call.match.effects.written)
        is_reset = written & self._used and not self._trained <= written
        if description.role is Role.INITIALISE and is_reset:
            description.role = Role.UPDATE
        return description.role

    def _starts_training(self, call: "_Call") -> bool:
        description = call.match.kind.description
        is_repeated_change = call.match.effects.changes_weights and description.count > 1
        is_scipy = bool(call.weights)
        return (
            description.role is Role.TRAIN
            or is_scipy
            or (description.role is Role.UPDATE and is_repeated_change)
        )

    def _note_use(self, call: "_Call") -> None:
        effects = call.match.effects
        if outdated := [v for v in effects.variables if v in self._outdated]:
            self.start |= states.read_variables(call.run, outdated)
            self._outdated.difference_update(outdated)
        self._used.update(effects.variables)
        for omission, variables in self._unported_loads.items():
            if not variables.isdisjoint(effects.variables):
                self.omissions[omission] = None
        if call.weights:
            self.omit(
                call.place,
                "ScipyOptimizerInterface trains here, and only its loss and gradients are ported.",
                "Hand that method to scipy.optimize.minimize yourself.",
            )
        if call.match.kind.description.role is Role.TRAIN:
            self._trained.update(effects.written)
            self._writing_threads.add(threading.get_ident())
            if len(self._writing_threads) > 1:
                self._note_threads(call.place)

    def _note_threads(self, place: str) -> None:
        alive = self._writing_threads & {thread.ident for thread in threading.enumerate()}
        if len(alive) > 1:
            self.omit(
                place,
                "Several threads train at once, which the new code does not reproduce.",
                "Call its methods from your own threads.",
            )

    def _note_load(self, call: "_Call") -> None:
        """A load before a variable's first use gives its start. A later one changes the run."""
        effects = call.match.effects
        written = set(effects.written)
        self._outdated |= written - self._used
        if not (changed := written & self._used):
            return
        if effects.role is Role.INITIALISE or self._restores_own_save(call):
            call.match.kind.description.replaces = sorted(op.name for op in written)
            return
        omission = Omission(
            call.place,
            f"This restores {listing(sorted(v.name for v in changed), 3)} in the middle of the "
            "run, from something other than what the training had saved of them.",
            "Assign those values to the trainer's variables yourself.",
        )
        self._unported_loads[omission] = changed

    def _restores_own_save(self, call: "_Call") -> bool:
        """Returns whether each variable gets what was saved of itself, and not of its average."""
        effects = call.match.effects
        is_by_name = effects.stored_names == {op.name.encode() for op in effects.written}
        saves = [self._saves[file] for file in _files_in(call.feeds) if file in self._saves]
        return any(
            names == effects.stored_names or (is_by_name and names > effects.stored_names)
            for names in saves
        )

    def _run_and_keep(self, call: "_Call") -> list[Any]:
        match, effects = call.match, call.match.effects
        has_room = not match.kind.kept_count or self.store.size < _MOST_STATE_BYTES
        before = states.read_variables(call.run, effects.variables) if has_room else {}
        before |= {tensor.op.name: np.array(value) for tensor, value in call.weights}
        # Copies, because the script may reuse its buffers.
        given = {match.name_of(tensor): np.array(value) for tensor, value in call.inputs}
        seen = [*call.fetches, *effects.readers, *effects.foreign]
        run = functools.partial(call.run, call.targets, seen, call.feeds)
        results, drawn = run_watching(run, effects.draws)
        values = {match.name_of(t): np.array(v) for t, v in zip(seen, results, strict=True)}
        given |= {name: values[name] for name in map(match.name_of, effects.readers)}
        arrays = dict(given)
        for group, tensors in (("fetched", call.fetches), ("foreign", effects.foreign)):
            arrays |= {f"{group}/{name}": values[name] for name in map(match.name_of, tensors)}
        for op in effects.draws:
            for turn, value in enumerate(drawn.get(op.name, ())):
                arrays[f"drawn/{turn}/{match.name_of(op.outputs[0])}"] = value
        description = match.kind.description
        kept = KeptCall(description.targets, description.fetches, list(given), match.kind.number)
        kept.is_setup = self.graph is None
        if has_room:
            kept.before, kept.after = self.store.add(before, self.start), {}
            if effects.written:
                self._keep_state_after(kept, call)
        constants = {first: op for op, first in match.first_ops.items() if op.type == "Const"}
        self.kept.append(Kept(match.kind, kept, arrays, constants))
        match.kind.kept_count += 1
        return results[: len(call.fetches)]

    def _keep_state_after(self, kept: KeptCall, call: "_Call") -> None:
        """Stores what a call left. That of the last one goes into a checkpoint instead."""
        variables = call.match.effects.variables
        if self.graph is None:
            kept.after = self.store.add(states.read_variables(call.run, variables), {})
            return
        if self.last_written:
            earlier, state = self.last_written
            earlier.after = self.store.add({n: state[n] for n in earlier.after or ()}, self.start)
        state = states.read_everything(call.run, self.graph)
        kept.after = {op.name: captures.AFTER for op in variables if op.name in state}
        self.last_written = kept, state

    def _count(self, call: "_Call") -> None:
        with self._notes_lock:
            description = call.match.kind.description
            description.count += 1
            description.setup_count += self.graph is None
            if call.caller.frames:  # Others come from the threads of queues.
                changes = description.role in (Role.TRAIN, Role.UPDATE)
                shares_batch = changes and self._shares_batch(call)
                self.order.add(OrderEntry(call.match.kind.number, call.place, shares_batch))

    def _shares_batch(self, call: "_Call") -> bool:
        batch = {t.name: digest_of(np.asarray(v)) for t, v in call.inputs if np.ndim(v)}
        if call.match.effects.readers:
            return False
        shares = all(self._last_batch.get(name, digest) == digest for name, digest in batch.items())
        self._last_batch = self._last_batch | batch if shares else batch
        return shares

    def _name(self, match: Match, ends: list[Any], feeds: Feeds, caller: Caller) -> None:
        kind, effects = match.kind, match.effects
        if caller.is_saving and kind.description.role in (Role.UPDATE, Role.EVALUATE):
            kind.description.role = Role.SAVE  # As when a Checkpoint counts its saves.
        if not kind.description.role.computes and kind.description.role is not Role.INITIALISE:
            return
        self.name_call(match, ends, feeds, caller.frames)
        kind.varying.update(_values_assigned_in_place(effects.ops, caller))

    def name_call(
        self, match: Match, ends: list[Any], feeds: Feeds, frames: Sequence[FrameType]
    ) -> None:
        """Notes what the script calls a kind of call, and its feeds and fetches."""
        kind, effects, live = match.kind, match.effects, names_in(frames)
        for group in (ends, *([end] for end in ends)):
            found = live.get(frozenset(end.name for end in group), "")
            kind.description.name = kind.description.name or found
        tensors = [end for end in ends if not isinstance(end, tf.Operation)]
        for tensor in (*(tensor for tensor, _ in feeds), *effects.readers, *tensors):
            if name := live.get(frozenset([tensor.name])) or name_where_made(tensor):
                self.names.setdefault((kind.graph, tensor.name), name)
        for op in (op for op in effects.ops if op.type == "Const"):
            if name := live.get(frozenset([op.outputs[0].name])):
                self.names.setdefault((kind.graph, op.outputs[0].name), name)


@dataclasses.dataclass(frozen=True)
class _Call:
    match: Match
    place: str
    caller: Caller
    run: Run
    targets: list[Any]
    fetches: list[Any]
    feeds: Feeds
    inputs: Feeds
    """The feeds, apart from the `weights` that SciPy's optimizer tries."""
    weights: Feeds


def _files_in(feeds: Feeds) -> list[str]:
    """Returns the checkpoint that a save or a restore is fed."""
    texts = (
        np.ravel(value)[0] for t, value in feeds if t.dtype == tf.string and np.size(value) == 1
    )
    return [os.path.abspath(os.fsdecode(text)) for text in texts]


def _values_assigned_in_place(ops: list[Any], caller: Caller) -> list[Any]:
    """Returns the constant of a statement such as `session.run(tf.assign(rate, 0.1))`."""
    assigns = [op for op in ops if op_kinds.writes_a_variable(op.type)]
    if len(assigns) != 1 or not caller.frames or assigns[0].inputs[-1].op.type != "Const":
        return []
    made_at = [frame for frame in assigns[0].traceback if not is_library(frame.filename)]
    here = caller.frames[0].f_code.co_filename, caller.frames[0].f_lineno
    is_in_place = bool(made_at) and (made_at[-1].filename, made_at[-1].lineno) == here
    return [assigns[0].inputs[-1].op] if is_in_place else []
