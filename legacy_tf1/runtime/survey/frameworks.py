"""Logs the steps that a framework takes for the program, and takes chance out of their order."""

import functools
import sys
import time
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime import internals
from legacy_tf1.runtime.capture.effects import needed_ops
from legacy_tf1.runtime.internals import basic_session_run_hooks, coordinator, producers, session
from legacy_tf1.runtime.survey.calls import CallLog

_FEEDING = "tensorflow_estimator.python.estimator.inputs.queues.feeding_functions"
_FINISHING = ("FinalOpsHook", "SummaryAtEndHook", "SVSummaryThread")
_RESULTS: dict[str, Callable[[Any], Any]] = {
    "_train_with_estimator_spec": lambda results: [None, results[1]],
    "predict": lambda results: results,
}
"""What the new step gives, by the framework's function that takes the old one."""


def watch_frameworks(log: CallLog, rigging: Any) -> None:
    plain = session.BaseSession.run

    def run(self: Any, fetches: Any, *arguments: Any, **options: Any) -> Any:
        frame, make = (
            sys._getframe(1),
            functools.partial(plain, self, fetches, *arguments, **options),
        )
        owner = frame.f_locals.get("self") if frame.f_code.co_name in ("end", "run_loop") else None
        if _is_of_a_monitor(frame) and isinstance(fetches, dict) and "caller" in fetches:
            return _monitored(log, frame, fetches, _with_the_step_read_first(self, fetches, make))
        if frame.f_code.co_filename.endswith("scipy_optimizer.py") and "point" in frame.f_locals:
            return _searching(log, frame.f_locals["self"], fetches, make)
        is_slims = frame.f_code.co_name == "train_step" and "tf_slim" in frame.f_code.co_filename
        if is_slims and isinstance(fetches, list):
            stop = frame.f_back.f_locals["sv"].request_stop  # type: ignore[union-attr]
            return log.call(None, fetches, make, lambda results: results[0], stop)
        kind = type(owner).__name__
        if kind in _FINISHING and fetches is not getattr(owner, "_global_step", None):
            is_paired = kind == "SVSummaryThread" and isinstance(fetches, list)
            return log.call(None, fetches, make, lambda own: own[0] if is_paired else own)
        return make()

    session.BaseSession.run = run
    stopped = time.time()
    basic_session_run_hooks.time = SimpleNamespace(time=lambda: stopped, sleep=time.sleep)
    _serve_only_at_the_start()
    _fill_queues_in_turn()
    rigging.force(producers, "input_producer", shuffle=False)
    internals.after_estimator_import.append(
        lambda: rigging.force(sys.modules[_FEEDING], "_enqueue_data", shuffle=False, num_threads=1)
    )


def _is_of_a_monitor(frame: FrameType) -> bool:
    return frame.f_code.co_filename.endswith("monitored_session.py")


def _searching(log: CallLog, optimizer: Any, fetches: Any, make: Any) -> Any:
    """Each point that SciPy tries counts as a training step."""

    def try_a_point() -> Any:
        log.note(trains=True)
        log.training_calls += 1
        return make()

    stop = functools.partial(setattr, optimizer, "is_stopped", True)
    return log.call(None, fetches, try_a_point, stop=stop)


def _with_the_step_read_first(sess: Any, fetches: dict[Any, Any], make: Any) -> Any:
    """Hooks mean to get the step from before a call, but their read races with the update."""
    read = next(iter(sess.graph.get_collection("global_step_read_op_cache")), None)
    if read is None:
        return make
    before = sess.run(read)

    def ordered() -> Any:
        results = make()
        for hook in fetches.keys() - {"caller"}:
            if fetches[hook] is read:
                results[hook] = before
            elif isinstance(fetches[hook], dict) and fetches[hook].get("global_step") is read:
                results[hook]["global_step"] = before
        return results

    return ordered


def _monitored(log: CallLog, frame: Any, fetches: dict[Any, Any], make: Any) -> Any:
    """Logs the run in the middle of a monitored call, whose hooks may take steps of their own."""
    hooked = frame.f_locals["self"]
    while _is_of_a_monitor(frame):
        frame = frame.f_back
    place = log.announced()

    def chosen(results: dict[Any, Any]) -> Any:
        asked = (own for hook, own in results.items() if "SummarySaver" in type(hook).__name__)
        log.note(summaries=[each for own in asked for each in own.get("summary", ())])
        choose = _RESULTS.get(frame.f_code.co_name, lambda _: None)
        return results["caller"] if place else choose(results["caller"])

    stop = None if place else functools.partial(setattr, hooked, "_should_stop", True)
    return log.call(place, fetches["caller"], make, chosen, stop)


def _serve_only_at_the_start() -> None:
    """A Supervisor's threads would save and summarise, and so take batches, at any moment."""
    start_services = tf.train.Supervisor.start_standard_services

    def start_after_the_queues(supervisor: Any, sess: Any) -> Any:
        supervisor.start_queue_runners(sess)
        return start_services(supervisor, sess)

    def run_once(looper: Any) -> None:
        with looper._coord.stop_on_exception():
            looper.start_loop()
            looper.run_loop()

    tf.train.Supervisor.start_standard_services = start_after_the_queues
    coordinator.LooperThread.start = run_once


class _InTurn:
    """The ops of one queue runner, for a single thread. Each draws by the count of its runs."""

    def __init__(self, ops: list[Any]) -> None:
        self._ops, self.name = list(dict.fromkeys(ops)), ops[0].name

    def callable_for(self, sess: Any) -> Callable[[], None]:
        pending = [(op, 0, self._seeds_of(op)) for op in self._ops]

        def fill() -> None:
            op, count, seeds = pending.pop(0)
            try:
                sess.run(op, {seed: [count, 0] for seed in seeds})
                pending.append((op, count + 1, seeds))
            except tf.errors.OutOfRangeError:
                if not pending:
                    raise

        return fill

    def _seeds_of(self, end: Any) -> list[Any]:
        ops = needed_ops([end if isinstance(end, tf.Operation) else end.op], ())
        seeds = (op.outputs[0] for op in ops if op.type == "PyFunc" and "rigged_seed" in op.name)
        return [seed for seed in seeds if seed.graph.is_feedable(seed)]


def _fill_queues_in_turn() -> None:
    create, make_callable = tf.train.QueueRunner.create_threads, session.BaseSession.make_callable

    def create_one(runner: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(runner._enqueue_ops[0], _InTurn):
            runner._enqueue_ops = [_InTurn(runner._enqueue_ops)]
        return create(runner, *arguments, **options)

    def callable_for(sess: Any, fetches: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(fetches, _InTurn):
            return fetches.callable_for(sess)
        return make_callable(sess, fetches, *arguments, **options)

    tf.train.QueueRunner.create_threads = create_one
    session.BaseSession.make_callable = callable_for
