"""Runs one command of an old program under a survey, and leaves what it found in a folder."""

import ast
import os
import pickle
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from legacy_tf1.runtime import hooks, rewriting, start
from legacy_tf1.runtime.launching import launch
from legacy_tf1.runtime.sources import read_text
from legacy_tf1.runtime.survey import instrumenting
from legacy_tf1.runtime.survey.watching import Watcher
from lockstep_common.call_logs import LogWriter, records_in
from lockstep_common.formats.python2 import modernised
from lockstep_common.surveys import NUMBERS_PER_COMMAND, Place

_LEAST_GRACE = 20
"""The seconds that a program gets to reach its end, once its loops are being ended."""


class Surveyor:
    """`rigging` is the module that rigs the draws and the clock, as it does for the new program."""

    def __init__(
        self,
        job: dict[str, Any],
        index: int,
        prefix: Path,
        root: Path,
        rigging: Any,
        stop: Callable[[], None],
    ) -> None:
        self._job, self._prefix, self._rigging, self._stop = job, prefix, rigging, stop
        self._root = root
        self._watcher = Watcher(1 + index * NUMBERS_PER_COMMAND, self._call)
        self._writer = LogWriter(Path(f"{prefix}.calls").open("wb"))  # noqa: SIM115
        self._log: Any = None
        self._deadline, self._is_shortened = float("inf"), False
        self._loops, self._is_eager = rigging.Loops(self), False

    def run(self, words: list[str], is_module: bool) -> None:
        hooks.survey, rewriting.instrument = self._watcher, self._instrument
        start.after_start.append(self._install)
        self._rigging.watch_the_clock(self._note_time)
        launch(words, is_module, self._job["python"], self._job["packages"], None)

    def finish(self, original_of: Callable[[str], Path]) -> dict[str, Any]:
        """Writes the survey, and returns a few facts about the run."""
        if self._log:
            self._log.lock.acquire(timeout=60)
            self._log.write_optional(self._watcher.run_by_hand)
        self._writer.file.close()
        survey = self._watcher.finished(self._log.keras_graphs if self._log else set())
        survey.is_eager = self._is_eager
        if self._log:
            survey.is_heavy = self._log.is_heavy()
            survey.has_wide_kernels = self._log.has_wide_kernels()
        survey.has_separate_keras = bool(start.start_separate_keras.cache_info().currsize)
        # Only Python 2's modules have built-in names of their own.
        survey.is_python_2 = isinstance(vars(sys.modules["__main__"]).get("__builtins__"), dict)
        for file in instrumenting.files:
            text = read_text(file)
            survey.sources[file] = modernised(text, file) if survey.is_python_2 else text
        modules = (vars(own) for own in list(sys.modules.values()) if type(own) is ModuleType)
        bare = {own.get("__file__", "") for own in modules if not own.get("__package__")}
        survey.outside_packages = bare & survey.sources.keys()
        survey.rename_files(lambda file: str(original_of(file)))
        Path(f"{self._prefix}.survey").write_bytes(pickle.dumps(survey))
        log = self._log
        return {
            "trained": self.training_calls,
            "is_shortened": self._is_shortened,
            "weight_bytes": log.weight_bytes() if log else 0,
            "counters": log.racing_counters() if log else set(),
            "threads": len(log.threads) if log else 0,
        }

    def _install(self) -> None:
        from legacy_tf1.runtime import internals
        from legacy_tf1.runtime.capture.alone import work_alone
        from legacy_tf1.runtime.survey.calls import CallLog
        from legacy_tf1.runtime.survey.frameworks import watch_frameworks
        from legacy_tf1.runtime.survey.keras_calls import watch_eager_steps, watch_keras

        job, process = self._job, os.getpid()
        self._log = CallLog(
            self._writer, job["calls"], self._rigging.rig_draws(), job["skips_restores"]
        )
        self._log.nudge, self._log.is_late = job["nudge"], self._is_late
        if job["logs"]:
            records = records_in(Path(job["logs"], f"{self._prefix.name}.calls"))
            for record in (record for record in records if record.get("is_first")):
                self._log.first_values = record["values"] | self._log.first_values

        def run(session: Any, plain: Any, *call: Any) -> Any:
            return self._log.run(session, plain, *call) if os.getpid() == process else plain(*call)

        def turn_eager() -> None:
            if not self._is_eager:
                self._is_eager = True
                watch_eager_steps(self._log, self._rigging)

        work_alone()
        internals.intercept_runs(run, lambda: None)
        internals.on_eager_execution(turn_eager)
        self._rigging.keep_order()
        watch_frameworks(self._log, self._rigging)
        watch_keras(self._log, self._rigging)
        internals.on_new_op(self._watcher.note_op)

    def _note_time(self, read: Callable[[], Any]) -> Any:
        now = read()
        self._writer.write({"time": now})
        return now

    @property
    def training_calls(self) -> int:
        return self._log.training_calls if self._log else 0

    def leaves_loop(self) -> bool:
        if is_late := self._is_late():
            self._log.write(leaves=True)
        return is_late

    def _is_late(self) -> bool:
        """The time counts from the first step that trains."""
        now, seconds = time.monotonic(), self._job["seconds"]
        if self.training_calls:
            self._deadline = min(self._deadline, now + seconds)
        is_late = now > self._deadline or self.training_calls >= self._job["most_steps"]
        self._is_shortened |= is_late
        return is_late

    def _instrument(self, tree: ast.Module, file: str) -> Any:
        reporting = instrumenting.Reporting(tree, file)
        return SimpleNamespace(visit=lambda changed: self._loops.visit(reporting.visit(changed)))

    def _call(self, place: Place, fetches: Any, make: Callable[[], Any], is_monitored: bool) -> Any:
        seconds = self._job["seconds"]
        if self.training_calls:
            self._deadline = min(self._deadline, time.monotonic() + seconds)
        if time.monotonic() > self._deadline + max(seconds, _LEAST_GRACE):
            self._stop()
        # A notebook becomes a script.
        place = re.sub(r"\.ipynb$", ".py", os.path.relpath(place[0], self._root)), place[1]
        if not is_monitored:
            return self._log.call(place, fetches, make)
        with self._log.announcing(place):
            return make()
