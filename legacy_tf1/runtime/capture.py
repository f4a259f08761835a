"""Records a script's graph, its whole state and its first training calls, and then stops it."""

import contextlib
import dataclasses
import multiprocessing
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from legacy_tf1.runtime import start
from legacy_tf1.runtime.source_names import name_in_source
from lockstep_common.checkpoints import captures
from lockstep_common.checkpoints.publishing import mark_latest
from lockstep_common.errors import InputError
from lockstep_common.formats.outputs import staged_folder
from lockstep_common.formats.traces import writing_trace
from lockstep_common.op_kinds import READERS, writes_a_variable
from lockstep_common.tensors import Array

Run = Callable[[Sequence[Any], Sequence[Any], Sequence[Any]], list[Any]]
"""Runs targets, fetches and feeds in the script's session."""
State = list[tuple[str, str, Array]]
"""Each variable's name, slice and value."""


class _Effects(NamedTuple):
    """What one `Session.run` does, as far as the graph tells."""

    written: list[str]
    has_gradients: bool
    readers: list[Any]
    """The tensors that come from iterators and queues."""


@contextlib.contextmanager
def capturing(folder: str, calls: int, force: bool) -> Iterator[None]:
    """Records the script that runs inside the block. The process ends after `calls` calls."""
    recorder = _Recorder(Path(folder).absolute(), calls, force, list(sys.argv))
    start.after_start.append(recorder.install)
    try:
        yield
    except SystemExit as stop:
        if stop.code not in (None, 0):
            raise
    recorder.finish()


@dataclasses.dataclass
class _Recorder:
    folder: Path
    wanted: int
    force: bool
    command: list[str]

    def __post_init__(self) -> None:
        self._calls: list[dict[str, Any]] = []
        self._arrays: dict[str, Array] = {}
        self._names: dict[str, str] = {}
        self._effects: dict[Any, _Effects] = {}
        self._graph: Any = None
        self._lock, self._process = threading.RLock(), os.getpid()
        self._saves = tempfile.TemporaryDirectory(prefix="lockstep-")

    def install(self) -> None:
        import tensorflow.compat.v1 as tf

        from legacy_tf1.runtime import internals

        save = tf.train.Saver.save

        def save_elsewhere(
            saver: Any, sess: Any, save_path: Any, *more: Any, **options: Any
        ) -> Any:
            elsewhere = os.path.join(self._saves.name, os.path.basename(save_path) or "model")
            return save(saver, sess, elsewhere, *more, **options)

        tf.train.Saver.save = save_elsewhere
        internals.spare_checkpoints(lambda prefix: not prefix.startswith(self._saves.name))
        internals.intercept_runs(self._run)

    def finish(self) -> NoReturn:
        """Writes the folder and ends the process, which no `except` of the script's can prevent."""
        status = 0
        try:
            self._write()
            print(f"Captured {len(self._calls)} calls in {self.folder}.", file=sys.stderr)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            status = 2
        for child in multiprocessing.active_children():
            child.terminate()
        self._saves.cleanup()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    def _run(self, session: Any, run: Run, targets: Any, fetches: Any, feeds: Any) -> list[Any]:
        key = (session.graph, *(tuple(item.name for item in items) for items in (targets, fetches)))
        key += tuple(tensor.name for tensor, _ in feeds)
        if key not in self._effects:
            self._effects[key] = _effects_of([*targets, *(t.op for t in fetches)], feeds)
        effects = self._effects[key]
        is_training = effects.has_gradients if self._graph is None else session.graph is self._graph
        if not (effects.written and is_training) or os.getpid() != self._process:
            return run(targets, fetches, feeds)
        with self._lock:
            if self._graph is None:
                self._graph, self._before = session.graph, _state_of(session.graph, run)
            values = run(targets, [*fetches, *effects.readers], feeds)
            results, read = values[: len(fetches)], values[len(fetches) :]
            inputs = [*feeds, *zip(effects.readers, read, strict=True)]
            self._note(targets, list(zip(fetches, results, strict=True)), inputs, effects)
            self._after = _state_of(session.graph, run)
            if len(self._calls) >= self.wanted:
                self.finish()
            return results

    def _note(self, targets: Any, fetched: Any, inputs: Any, effects: _Effects) -> None:
        group = f"step{len(self._calls)}"
        for prefix, pairs in ((group, inputs), (f"{group}/fetched", fetched)):
            for tensor, value in pairs:
                if name := name_in_source(tensor):
                    self._names[tensor.name] = name
                array = np.array(value)  # A copy, because the script may reuse its buffers.
                self._arrays[f"{prefix}/{tensor.name}"] = _without_objects(array)
        self._calls.append(
            {
                "targets": [op.name for op in targets],
                "fetches": [tensor.name for tensor, _ in fetched],
                "inputs": [tensor.name for tensor, _ in inputs],
                "writes": effects.written,
            }
        )

    def _write(self) -> None:
        if not self._calls:
            raise InputError(
                f"{self.command[0]} ended without a Session.run that trains, so nothing was "
                "captured. Pass the arguments that make it train."
            )
        import tensorflow.compat.v1 as tf

        with staged_folder(self.folder, force=self.force) as staged:
            for prefix, state in ((captures.BEFORE, self._before), (captures.AFTER, self._after)):
                _save(staged / prefix, state)
                mark_latest(staged / prefix)
            meta = tf.train.export_meta_graph(graph=self._graph)
            (staged / f"{captures.BEFORE}.meta").write_bytes(meta.SerializeToString())
            with writing_trace(staged / captures.CALLS, "") as add:
                for key, value in self._arrays.items():
                    add(key, value)
            captures.write_description(staged, self.command, self._calls, self._names)


def _effects_of(ops: list[Any], feeds: Any) -> _Effects:
    fed = {tensor.name for tensor, _ in feeds}
    seen, readers, written = set(ops), dict[str, Any](), dict[str, None]()
    for op in ops:
        if op.type in READERS:
            readers |= {
                t.name: t for t in op.outputs if op.graph.is_fetchable(t) and t.name not in fed
            }
            continue
        if writes_a_variable(op.type):
            written[_variable_behind(op.inputs[0].op).name] = None
        for other in (*(t.op for t in op.inputs if t.name not in fed), *op.control_inputs):
            if other not in seen:
                seen.add(other)
                ops.append(other)
    has_gradients = any("Apply" in op.type or "_grad/" in op.name for op in ops)
    is_restore = any(op.type.startswith("Restore") for op in ops)
    return _Effects([] if is_restore else list(written), has_gradients, list(readers.values()))


def _variable_behind(op: Any) -> Any:
    return _variable_behind(op.inputs[0].op) if op.inputs else op


def _state_of(graph: Any, run: Run) -> State:
    """Reads every variable that has a value, and every mutable table, without adding an op."""
    import tensorflow.compat.v1 as tf

    from legacy_tf1.runtime.internals import stored_form

    keys = (
        tf.GraphKeys.GLOBAL_VARIABLES,
        tf.GraphKeys.LOCAL_VARIABLES,
        tf.GraphKeys.TRAINABLE_VARIABLES,
    )
    variables = {v.name: v for key in keys for v in graph.get_collection(key)}
    forms = [stored_form(variable) for variable in variables.values()]
    specs = (
        s
        for saved in graph.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS)
        for s in getattr(saved, "specs", ())
    )
    forms += [(s.name, "", s.tensor) for s in specs if s.name.endswith(("-keys", "-values"))]

    def read(forms: list[tuple[str, str, Any]]) -> State:
        try:
            values = run([], [tensor for *_, tensor in forms], [])
        except tf.errors.FailedPreconditionError:  # One has no value yet.
            return [found for form in forms for found in read([form])] if len(forms) > 1 else []
        return [(name, spec, np.array(v)) for (name, spec, _), v in zip(forms, values, strict=True)]

    return read(forms)


def _save(prefix: Path, state: State) -> None:
    import tensorflow.compat.v1 as tf

    prefix.parent.mkdir(exist_ok=True)
    names, specs, values = zip(*state, strict=True)
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = [tf.placeholder(tf.as_dtype(value.dtype)) for value in values]
        save = tf.raw_ops.SaveV2(
            prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=inputs
        )
        session.run(save, dict(zip(inputs, values, strict=True)))


def _without_objects(array: Array) -> Array:
    if array.dtype != object:
        return array
    texts = [text.encode() if isinstance(text, str) else text for text in array.flat]
    return np.array(texts, bytes).reshape(array.shape)
