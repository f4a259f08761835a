"""Runs one command of an old program under a survey, and leaves what it found in a folder."""

import ast
import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from legacy_tf1.runtime import hooks, rewriting, start
from legacy_tf1.runtime.launching import launch
from legacy_tf1.runtime.sources import read_text
from legacy_tf1.runtime.survey import instrumenting
from legacy_tf1.runtime.survey.watching import Watcher
from lockstep_common.formats.python2 import modernised
from lockstep_common.surveys import NUMBERS_PER_COMMAND

_LEAST_GRACE = 20
"""The seconds that a program gets to reach its end, once its loops are being ended."""


class Surveyor:
    """`replay` is the module that rigs the draws and the clock, as it does for the new program."""

    def __init__(
        self,
        job: dict[str, Any],
        index: int,
        prefix: Path,
        root: Path,
        replay: Any,
        stop: Callable[[], None],
    ) -> None:
        self._job, self._prefix, self._replay, self._stop = job, prefix, replay, stop
        self._root = root
        self._watcher = Watcher(1 + index * NUMBERS_PER_COMMAND, self._call)
        self._file = Path(f"{prefix}.calls").open("wb")  # noqa: SIM115
        self._log: Any = None
        self._deadline, self._is_shortened = float("inf"), False
        self._loops = replay.Loops(self)

    def run(self, words: list[str], is_module: bool) -> None:
        hooks.survey, rewriting.instrument = self._watcher, self._instrument
        start.after_start.append(self._install)
        self._replay.watch_the_clock(self._note_time)
        launch(words, is_module, self._job["python"], self._job["packages"], None)

    def finish(self, original_of: Callable[[str], Path]) -> dict[str, Any]:
        """Writes the survey, and returns a few facts about the run."""
        if self._log:
            self._log.lock.acquire(timeout=60)
        self._file.close()
        survey = self._watcher.finished()
        # Only Python 2's modules have built-in names of their own.
        survey.is_python_2 = isinstance(vars(sys.modules["__main__"]).get("__builtins__"), dict)
        for file in instrumenting.files:
            text = read_text(file)
            survey.sources[file] = modernised(text, file) if survey.is_python_2 else text
        survey.rename_files(lambda file: str(original_of(file)))
        Path(f"{self._prefix}.survey").write_bytes(pickle.dumps(survey))
        log = self._log
        return {
            "trained": self.training_calls,
            "is_shortened": self._is_shortened,
            "threads": len(log.threads) if log else 0,
        }

    def _install(self) -> None:
        from legacy_tf1.runtime import internals
        from legacy_tf1.runtime.survey.calls import CallLog

        job, process = self._job, os.getpid()
        self._log = CallLog(
            self._file, job["calls"], self._replay.rig_draws(), job["skips_restores"]
        )
        self._log.nudge = job["nudge"]
        if job["nudge"]:
            records = self._replay.records_in(Path(job["logs"], f"{self._prefix.name}.calls"))
            for record in (record for record in records if record.get("is_first")):
                self._log.first_values = record["values"] | self._log.first_values

        def run(session: Any, plain: Any, *call: Any) -> Any:
            return self._log.run(session, plain, *call) if os.getpid() == process else plain(*call)

        internals.intercept_runs(run, lambda: None)
        internals.on_new_op(self._watcher.note_op)

    def _note_time(self, read: Callable[[], Any]) -> Any:
        now = read()
        pickle.dump({"time": now}, self._file)
        return now

    @property
    def training_calls(self) -> int:
        return self._log.training_calls if self._log else 0

    def leaves_loop(self) -> bool:
        is_late = (
            time.monotonic() > self._deadline or self.training_calls >= self._job["most_steps"]
        )
        if is_late:
            self._is_shortened = True
            self._log.write(leaves=True)
        return is_late

    def _instrument(self, tree: ast.Module, file: str) -> Any:
        reporting = instrumenting.Reporting(tree, file)
        return SimpleNamespace(visit=lambda changed: self._loops.visit(reporting.visit(changed)))

    def _call(self, *call: Any) -> Any:
        seconds = self._job["seconds"]
        if self._log.training_calls and self._deadline == float("inf"):
            self._deadline = time.monotonic() + seconds
        if time.monotonic() > self._deadline + max(seconds, _LEAST_GRACE):
            self._stop()
        (file, span), *rest = call
        return self._log.call((os.path.relpath(file, self._root), span), *rest)
