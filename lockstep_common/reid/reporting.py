"""What a training run prints and saves, and when."""

import time
from collections.abc import Mapping

from lockstep_common.reid import naming
from lockstep_common.reid.set_up import config_and_print_log, say_and_log
from lockstep_common.reid.settings import Settings
from lockstep_common.runs.program import Start
from lockstep_common.runs.run import Run


class Reporter:
    """Creating it prints the banner and starts the clock."""

    def __init__(self, start: Start[Settings], run: Run) -> None:
        self._settings, self._run = start.settings, run
        self._log_prefix = naming.log_prefix(start.settings)
        if run.is_chief:
            config_and_print_log(start.settings)
        if start.checkpoint is not None and start.warm is not None:
            self._say(f"Fine-tuning from {start.checkpoint.prefix}")
        self._timed_from = (run.position.step, time.perf_counter())

    def after_step(self, scalars: Mapping[str, float]) -> None:
        settings, done = self._settings, self._run.position.step
        step = done - 1
        is_last = step == settings.max_number_of_steps
        if step % settings.log_every_n_steps == 0 or is_last:
            parts = (f"{n} {v:.4f}" for n, v in sorted(scalars.items()) if "_loss" in n)
            self._say(
                f"step {step}, loss = {scalars['loss']:.4f} ({', '.join(parts)}), "
                f"{self._examples_per_second():.1f} examples/sec",
            )
        if (step > 0 and step % settings.model_snapshot_steps == 0) or is_last:
            self._say(f"Saved {self._run.save(naming.checkpoint_name(done))}")

    def _say(self, text: str) -> None:
        if self._run.is_chief:
            say_and_log(self._log_prefix, text)

    def _examples_per_second(self) -> float:
        step, then = self._timed_from
        self._timed_from = done, now = self._run.position.step, time.perf_counter()
        return (done - step) * self._settings.images_per_step / (now - then)
