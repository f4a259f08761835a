"""Hooks that end an Estimator's training by what its evaluations have logged."""

import functools
import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from absl import logging
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from tf2.faithful.program import initializers
from tf2.faithful.program.hooks import Answer, Hook, Timer
from tf2.faithful.program.scopes import AUTO_REUSE, scope
from tf2.faithful.program.weights import existing_global_step, weight


class _Stopping(Hook):
    def __init__(self, should_stop: Callable[[], bool], timer: Timer) -> None:
        self._should_stop, self._timer = should_stop, timer

    def begin(self) -> None:
        self._counter = existing_global_step()
        with scope("signal_early_stopping", reuse=AUTO_REUSE):  # TF1's checkpoints have it.
            self._signal = weight("STOP", [], tf.bool, initializers.zeros(), trainable=False)

    def after_run(self, run_context: Any, run_values: Answer) -> None:
        if self._timer.should_trigger_for_step(step := int(self._counter.numpy())):
            self._timer.update_last_triggered_step(step)
            if self._should_stop():
                logging.info("Stopping early, at step %d.", step)
                self._signal.assign(True)
                run_context.request_stop()


def make_early_stopping_hook(
    estimator: Any, should_stop_fn: Any, run_every_secs: Any = 60, run_every_steps: Any = None
) -> Hook:
    return _Stopping(should_stop_fn, Timer(run_every_secs, run_every_steps))


def _scores(folder: str, metric: str, first_step: int, sign: int) -> list[tuple[int, float]]:
    """Returns the steps and the values of a metric, turned by `sign` so that more is better."""
    found = {
        event.step: sign * entry.simple_value
        for file in sorted(tf.io.gfile.glob(os.path.join(folder, "events.out.tfevents.*")))
        for event in LegacyEventFileLoader(file).Load()
        for entry in event.summary.value
        if entry.tag == metric and event.step >= first_step
    }
    return sorted(found.items())


def _beyond(
    sign: int,
    estimator: Any,
    metric_name: str,
    threshold: float,
    eval_dir: Any = None,
    min_steps: int = 0,
    *interval: Any,
    **named_interval: Any,
) -> Hook:
    def is_beyond() -> bool:
        scores = _scores(eval_dir or estimator.eval_dir(), metric_name, min_steps, sign)
        return any(score > sign * threshold for _, score in scores)

    return make_early_stopping_hook(estimator, is_beyond, *interval, **named_interval)


def _stalled(
    sign: int,
    estimator: Any,
    metric_name: str,
    patience: int | None = None,
    eval_dir: Any = None,
    min_steps: int = 0,
    *interval: Any,
    **named: Any,
) -> Hook:
    keyword = f"max_steps_without_{'increase' if sign > 0 else 'decrease'}"
    most_steps = named.pop(keyword, patience)

    def has_stalled() -> bool:
        best, best_step = None, 0
        for step, score in _scores(eval_dir or estimator.eval_dir(), metric_name, min_steps, sign):
            if best is None or score > best:
                best, best_step = score, step
            if step - best_step >= most_steps:
                return True
        return False

    return make_early_stopping_hook(estimator, has_stalled, *interval, **named)


stop_if_higher_hook = functools.partial(_beyond, 1)
stop_if_lower_hook = functools.partial(_beyond, -1)
stop_if_no_increase_hook = functools.partial(_stalled, 1)
stop_if_no_decrease_hook = functools.partial(_stalled, -1)
