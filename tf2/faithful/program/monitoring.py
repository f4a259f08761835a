"""Training loops that restore, save, summarise and stop by themselves."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from tf2.faithful.program import groups, hooks, queues, steps, summary
from tf2.faithful.program.checkpoints import Checkpoints
from tf2.faithful.program.context import not_ported, store
from tf2.faithful.program.groups import Keys
from tf2.faithful.program.hooks import Answer, Hook, Request, Timer
from tf2.faithful.program.inputs import mapped
from tf2.faithful.program.parts import building
from tf2.faithful.program.steps import Step, as_symbol, step_for
from tf2.faithful.program.weights import existing_global_step, initialize

USUAL: Any = object()
"""A default that is not None, which switches a service off."""
after_start: list[Callable[[], None]] = []
"""These are called once a loop's weights have their values."""
_END_OF_DATA = (tf.errors.OutOfRangeError, StopIteration)


def all_summaries() -> Any:
    with building():
        return summary.merge_all()


@dataclasses.dataclass
class Scaffold:
    """What a loop starts from, saves with and summarises."""

    init_op: Any = None
    init_fn: Any = None
    local_init_op: Any = None
    summary_op: Any = None
    saver: Any = None

    def complete(self) -> "Scaffold":
        self.summary_op = all_summaries() if self.summary_op is None else self.summary_op
        self.saver = self.saver or next(iter(groups.collection(Keys.SAVERS)), None) or Checkpoints()
        return self

    def start(self, folder: Any = None, checkpoint: Any = None) -> None:
        """Restores this checkpoint or the folder's latest, or else gives first values."""
        state = folder and self.saver and tf.train.get_checkpoint_state(os.fspath(folder))
        if checkpoint:
            self.saver.restore(checkpoint)
        elif state:
            self.saver.restore(state.model_checkpoint_path)
            self.saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        else:
            (self.init_op or initialize)()
            if self.init_fn:
                self.init_fn(self, None)
        if self.local_init_op:
            self.local_init_op()
        else:
            initialize(groups.local_variables())
        for call in after_start:
            call()


class _Loop:
    """While it is open, it is told of each step that uses its weights."""

    def __init__(self) -> None:
        self._store, self._is_busy, self.coord = store(), False, tf.train.Coordinator()

    def is_watching(self) -> bool:
        return not self._is_busy and store() is self._store

    def should_stop(self) -> bool:
        return self.coord.should_stop()

    def request_stop(self, ex: Any = None) -> None:
        self.coord.request_stop(ex)

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        """The steps that its own hooks take are not watched."""
        self._is_busy = True
        try:
            with self._store.as_default():
                yield
        finally:
            self._is_busy = False

    def _close(self) -> None:
        steps.monitors[:] = [loop for loop in steps.monitors if loop is not self]
        self.coord.request_stop()
        self.coord.join()


class Monitor(_Loop):
    """Starts from a checkpoint, and calls hooks around each step until it is closed."""

    session = None

    def __init__(
        self,
        hooks: Iterable[Hook] | None = None,
        scaffold: Scaffold | None = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        master: Any = "",
    ) -> None:
        super().__init__()
        self._hooks, scaffold = list(hooks or ()), scaffold or Scaffold()
        with building():
            for hook in self._hooks:
                hook.begin()
        with self._busy():
            scaffold.complete().start(checkpoint_dir, checkpoint_filename_with_path)
            queues.start_queue_runners(self.coord)
            for hook in self._hooks:
                hook.after_create_session(None, self.coord)
        steps.monitors.append(self)

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, kind: Any, *_: Any) -> bool:
        if kind is None or issubclass(kind, _END_OF_DATA):
            self.close()
            return True
        self._close()
        return False

    def close(self) -> None:
        try:
            with self._busy():
                while self._hooks:
                    self._hooks.pop(0).end(None)
        finally:
            self._close()

    def call(self, step: Step, /, *arguments: Any, **given: Any) -> Any:
        if self.should_stop():
            raise RuntimeError("A step is taken after the loop was asked to stop.")
        with self._busy():
            requests = [hook.before_run(self) or Request(None) for hook in self._hooks]
            if any(request.feed_dict for request in requests):
                not_ported("A hook gives a step some of its inputs, which is not ported.")
            wanted, leaves = [request.fetches for request in requests], list[Any]()
            mapped(leaves.append, wanted)
            symbols = [as_symbol(leaf) for leaf in leaves if leaf is not None]
            results = step.watching(symbols, *arguments, **given)
            values = iter(step.watched_values)
            answers = mapped(lambda leaf: None if leaf is None else next(values), wanted)
            for hook, answer in zip(self._hooks, answers, strict=True):
                hook.after_run(self, Answer(answer))
        if step.is_last:
            self.request_stop()
        return results

    def repeat(self, step: Step) -> Any:
        """Takes a step until a hook or the data ends that, and returns the last results."""
        results = None
        with self:
            while not self.should_stop():
                results = self.call(step)
        return results


def starting_point(scaffold: Scaffold | None = None, **sources: Any) -> dict[str, Any]:
    return {"scaffold": scaffold, **sources}


def monitor_from(session_creator: Any = None, hooks: Iterable[Hook] | None = None) -> Monitor:
    """Takes a `starting_point`."""
    return Monitor(hooks, **session_creator or {})


def training_monitor(
    master: Any = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Iterable[Hook] | None = None,
    chief_only_hooks: Iterable[Hook] | None = None,
    save_checkpoint_secs: Any = USUAL,
    save_summaries_steps: Any = USUAL,
    save_summaries_secs: Any = USUAL,
    config: Any = None,
    stop_grace_period_secs: Any = None,
    log_step_count_steps: Any = 100,
    max_wait_secs: Any = None,
    save_checkpoint_steps: Any = USUAL,
    summary_dir: Any = None,
) -> Monitor:
    """Returns a monitor that saves every ten minutes, and summarises every hundred steps."""
    scaffold, own = scaffold or Scaffold(), list[Hook]()
    if is_chief:
        saving = _interval(save_checkpoint_secs, save_checkpoint_steps, (600, None))
        summarising = _interval(save_summaries_secs, save_summaries_steps, (None, 100))
        own += chief_only_hooks or ()
        own += _writing(scaffold, summary_dir or checkpoint_dir, summarising, log_step_count_steps)
        own += _saving(scaffold, checkpoint_dir, saving)
    return Monitor([*own, *(hooks or ())], scaffold, checkpoint_dir)


def _interval(seconds: Any, count: Any, default: tuple[Any, Any]) -> tuple[Any, Any]:
    if seconds is USUAL and count is USUAL:
        return default
    return (None if seconds is USUAL else seconds or None), (
        None if count is USUAL else count or None
    )


def _writing(scaffold: Scaffold, folder: Any, interval: Any, counted: Any) -> Iterator[Hook]:
    if folder and counted:
        yield hooks.StepCounterHook(counted, output_dir=folder)
    if folder and any(interval):
        yield hooks.SummarySaverHook(interval[1], interval[0], folder, scaffold=scaffold)


def _saving(scaffold: Scaffold, folder: Any, interval: Any) -> Iterator[Hook]:
    if folder and any(interval):
        yield hooks.CheckpointSaverHook(folder, interval[0], interval[1], scaffold=scaffold)


class Supervisor(_Loop):
    """Starts from the folder's checkpoint, and between steps saves and summarises by the clock."""

    USE_DEFAULT = USUAL

    def __init__(
        self,
        graph: Any = None,
        *,
        is_chief: bool = True,
        init_op: Any = USUAL,
        local_init_op: Any = USUAL,
        logdir: Any = None,
        summary_op: Any = USUAL,
        saver: Any = USUAL,
        global_step: Any = USUAL,
        save_summaries_secs: Any = 120,
        save_model_secs: Any = 600,
        recovery_wait_secs: Any = None,
        stop_grace_secs: Any = None,
        checkpoint_basename: str = "model.ckpt",
        summary_writer: Any = USUAL,
        init_fn: Any = None,
    ) -> None:
        with (graph or store()).as_default():
            super().__init__()
            self.saver = Checkpoints() if saver is USUAL else saver
            self.summary_op = all_summaries() if summary_op is USUAL else summary_op
            self.global_step = existing_global_step() if global_step is USUAL else global_step
        self.is_chief, self._folder = is_chief, logdir
        writes = is_chief and logdir is not None
        self.save_path = os.path.join(logdir, checkpoint_basename) if writes else None
        if summary_writer is USUAL:
            summary_writer = summary.Writer(logdir) if writes else None
        self.summary_writer = summary_writer
        self.save_summaries_secs, self.save_model_secs = save_summaries_secs, save_model_secs
        first, local = (None if own is USUAL else own for own in (init_op, local_init_op))
        finish = init_fn and (lambda _, session: init_fn(session))
        self._scaffold = Scaffold(first, finish, local, saver=self.saver)
        self._services: list[tuple[Timer, Callable[[], None]]] = []
        self._calls, self._has_runners = 0, False

    def start(self, start_standard_services: bool = True) -> None:
        with self._busy():
            self.coord.clear_stop()
            self._scaffold.start(self._folder)
        if start_standard_services:
            self.start_standard_services()
        steps.monitors.append(self)

    @contextlib.contextmanager
    def managed(self, start_standard_services: bool = True) -> Iterator[None]:
        """Starts and stops. The end of the data ends the block."""
        try:
            with contextlib.suppress(tf.errors.OutOfRangeError):
                self.start(start_standard_services)
                yield
        finally:
            self.stop()

    def start_standard_services(self) -> None:
        if self.save_path and self.save_summaries_secs and self.summary_writer:
            self._services.append((Timer(self.save_summaries_secs), self._summarise))
        if self.save_path and self.save_model_secs and self.saver:
            self._services.append((Timer(self.save_model_secs), self.save))
        self.start_queue_runners()
        self._serve()

    def start_queue_runners(self) -> list[Any]:
        had_them, self._has_runners = self._has_runners, True
        with self._store.as_default():
            return [] if had_them else queues.start_queue_runners(self.coord)

    def call(self, step: Step, /, *arguments: Any, **given: Any) -> Any:
        self._serve()
        return step.watching((), *arguments, **given)

    def _serve(self) -> None:
        self._calls += 1
        with self._busy():
            for timer, serve in self._services:
                if timer.should_trigger_for_step(self._calls):
                    timer.update_last_triggered_step(self._calls)
                    serve()

    def save(self) -> None:
        self.saver.save(self.save_path, self.global_step)

    def summary_computed(self, summary: Any, global_step: Any = None) -> None:
        step = self.global_step if global_step is None else global_step
        self.summary_writer.add_summary(summary, None if step is None else int(step))

    def stop(self, threads: Any = None, close_summary_writer: bool = True) -> None:
        self._close()
        if close_summary_writer and self.summary_writer:
            self.summary_writer.close()

    def stop_on_exception(self) -> Any:
        return self.coord.stop_on_exception()

    def _summarise(self) -> None:
        if self.summary_op is not None:
            self._summaries = vars(self).get("_summaries") or step_for(self.summary_op, "summarise")
            self.summary_computed(self._summaries())
