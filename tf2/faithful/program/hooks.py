"""What a monitored loop does around its steps: it saves, summarises, logs and stops."""

import collections
import os
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import logging

from tf2.faithful.program import summary
from tf2.faithful.program.checkpoints import Checkpoints
from tf2.faithful.program.steps import step_for
from tf2.faithful.program.weights import existing_global_step

Request = collections.namedtuple("Request", "fetches feed_dict options", defaults=(None, None))
"""What a hook's `before_run` returns in order to see more of the step."""
Answer = collections.namedtuple("Answer", "results options run_metadata", defaults=(None, None))
clock = time.time
"""A test stops it."""


class Hook:
    """`session` is always None. `run_context.request_stop()` ends the loop."""

    def begin(self) -> None:
        """Is called before the weights are restored."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Is called once they are."""

    def before_run(self, run_context: Any) -> Request | None:
        return None

    def after_run(self, run_context: Any, run_values: Answer) -> None:
        """`run_values.results` has what `before_run` asked for."""

    def end(self, session: Any) -> None:
        """Is called at the end, unless an error ends the loop."""


class Listener:
    """Is told of each checkpoint. It ends the loop by returning True from `after_save`."""

    def begin(self) -> None:
        pass

    def before_save(self, session: Any, global_step_value: int) -> None:
        pass

    def after_save(self, session: Any, global_step_value: int) -> bool | None:
        return None

    def end(self, session: Any, global_step_value: int) -> None:
        pass


class Timer:
    """Is due at first, and then after so many seconds or steps."""

    def __init__(self, every_secs: Any = None, every_steps: Any = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Give an interval either in seconds or in steps.")
        self._seconds, self._steps = every_secs, every_steps
        self.reset()

    def reset(self) -> None:
        self._step, self._time = None, 0.0

    def should_trigger_for_step(self, step: int) -> bool:
        if self._step is None or self._step == step:
            return self._step is None
        if self._steps is None:
            return clock() >= self._time + self._seconds
        return step >= self._step + self._steps

    def update_last_triggered_step(self, step: Any) -> tuple[Any, Any]:
        """Returns the seconds and the steps since the time before."""
        now = clock()
        passed = (None, None) if self._step is None else (now - self._time, step - self._step)
        self._step, self._time = step, now
        return passed

    def last_triggered_step(self) -> int | None:
        return self._step


class _Counting(Hook):
    def begin(self) -> None:
        self._counter = existing_global_step()
        if self._counter is None:
            raise RuntimeError(f"{type(self).__name__} needs a global step.")

    @property
    def _step(self) -> int:
        return int(self._counter.numpy())


class StopAtStepHook(_Counting):
    def __init__(self, num_steps: Any = None, last_step: Any = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("Give either num_steps or last_step.")
        self._count, self._last = num_steps, last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._last = self._step + self._count if self._last is None else self._last

    def after_run(self, run_context: Any, run_values: Answer) -> None:
        if self._step >= self._last:
            run_context.request_stop()


class StopAfterNEvalsHook(Hook):
    def __init__(self, num_evals: int | None, log_progress: bool = True) -> None:
        self._most = num_evals

    def begin(self) -> None:
        self._count = 0

    def after_run(self, run_context: Any, run_values: Answer) -> None:
        self._count += 1
        if self._most is not None and self._count >= self._most:
            run_context.request_stop()


class NanLossDuringTrainingError(RuntimeError):
    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(Hook):
    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss, self._fails = loss_tensor, fail_on_nan_loss

    def before_run(self, run_context: Any) -> Request:
        return Request(self._loss)

    def after_run(self, run_context: Any, run_values: Answer) -> None:
        if np.isnan(run_values.results):
            logging.error("The loss is NaN.")
            if self._fails:
                raise NanLossDuringTrainingError
            run_context.request_stop()


class LoggingTensorHook(Hook):
    def __init__(
        self,
        tensors: Any,
        every_n_iter: Any = None,
        every_n_secs: Any = None,
        at_end: bool = False,
        formatter: Any = None,
    ) -> None:
        is_named = isinstance(tensors, dict)
        self._tags = sorted(tensors) if is_named else [getattr(t, "name", t) for t in tensors]
        self._tensors = tensors if is_named else dict(zip(self._tags, tensors, strict=True))
        is_only_at_the_end = at_end and every_n_iter is None and every_n_secs is None
        self._timer = None if is_only_at_the_end else Timer(every_n_secs, every_n_iter)
        self._at_end, self._formatter = at_end, formatter

    def begin(self) -> None:
        self._count = 0
        if self._timer:
            self._timer.reset()

    def before_run(self, run_context: Any) -> Request | None:
        is_due = self._timer and self._timer.should_trigger_for_step(self._count)
        return Request(self._tensors) if is_due else None

    def after_run(self, run_context: Any, run_values: Answer) -> None:
        if self._timer and run_values.results is not None:
            self._log(run_values.results, self._timer.update_last_triggered_step(self._count)[0])
        self._count += 1

    def end(self, session: Any) -> None:
        if self._at_end:
            self._log(step_for(self._tensors, "log")(), None)

    def _log(self, values: dict[str, Any], seconds: float | None) -> None:
        with np.printoptions(suppress=True):
            line = ", ".join(f"{tag} = {values[tag]!s}" for tag in self._tags)
            line += "" if seconds is None else f" ({seconds:.3f} sec)"
            logging.info("%s", self._formatter(values) if self._formatter else line)


class CheckpointSaverHook(_Counting):
    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: Any = None,
        save_steps: Any = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Sequence[Listener] | None = None,
    ) -> None:
        self._path = os.path.join(checkpoint_dir, checkpoint_basename)
        self._timer, self._saver, self.scaffold = Timer(save_secs, save_steps), saver, scaffold
        self.listeners = list(listeners or ())

    def begin(self) -> None:
        super().begin()
        for listener in self.listeners:
            listener.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._current = self._saver or getattr(self.scaffold, "saver", None) or Checkpoints()
        self._save()

    def after_run(self, run_context: Any, run_values: Answer) -> None:
        if self._timer.should_trigger_for_step(self._step) and self._save():
            run_context.request_stop()

    def end(self, session: Any) -> None:
        if self._step != self._timer.last_triggered_step():
            self._save()
        for listener in self.listeners:
            listener.end(None, self._step)

    def _save(self) -> bool:
        """Returns whether a listener wants the loop to end."""
        step = self._step
        self._timer.update_last_triggered_step(step)
        for listener in self.listeners:
            listener.before_save(None, step)
        logging.info("Saving checkpoints for %d into %s.", step, self._path)
        self._current.save(self._path, step)
        answers = [listener.after_save(None, step) for listener in self.listeners]
        return any(answers)


class SummarySaverHook(_Counting):
    def __init__(
        self,
        save_steps: Any = None,
        save_secs: Any = None,
        output_dir: Any = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        self._timer, self._folder = Timer(save_secs, save_steps), output_dir
        self._writer, self._scaffold, self._summaries = summary_writer, scaffold, summary_op

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._writer = self._writer or summary.writer_for(self._folder)

    def before_run(self, run_context: Any) -> Request | None:
        self._is_due = self._timer.should_trigger_for_step(self._step + 1)
        found = self._scaffold.summary_op if self._summaries is None else self._summaries
        if not self._is_due or found is None:
            return None
        return Request(found if isinstance(found, list) else [found])

    def after_run(self, run_context: Any, run_values: Answer) -> None:
        if self._is_due:
            self._timer.update_last_triggered_step(self._step)
        for each in run_values.results or ():
            self._writer.add_summary(each, self._step)

    def end(self, session: Any) -> None:
        self._writer.flush()


class StepCounterHook(_Counting):
    def __init__(
        self,
        every_n_steps: Any = 100,
        every_n_secs: Any = None,
        output_dir: Any = None,
        summary_writer: Any = None,
    ) -> None:
        self._timer, self._folder = Timer(every_n_secs, every_n_steps), output_dir
        self._writer = summary_writer

    def after_run(self, run_context: Any, run_values: Answer) -> None:
        if not self._timer.should_trigger_for_step(step := self._step):
            return
        seconds, steps = self._timer.update_last_triggered_step(step)
        if seconds:
            logging.info("global_step/sec: %g", steps / seconds)
            if writer := self._writer or (self._folder and summary.writer_for(self._folder)):
                writer.add_summary(summary.of_numbers({"global_step/sec": steps / seconds}), step)


class FinalOpsHook(Hook):
    def __init__(self, final_ops: Any) -> None:
        self._final = final_ops
        self.final_ops_values: Any = None

    def end(self, session: Any) -> None:
        if self._final is not None:
            self.final_ops_values = step_for(self._final, "finish")()


class SummaryAtEndHook(_Counting):
    def __init__(
        self, log_dir: Any = None, summary_writer: Any = None, summary_op: Any = None
    ) -> None:
        self._folder, self._writer, self._summaries = log_dir, summary_writer, summary_op

    def end(self, session: Any) -> None:
        if self._summaries is not None:
            writer = self._writer or summary.writer_for(self._folder)
            writer.add_summary(step_for(self._summaries, "summarise")(), self._step)
            writer.flush()
