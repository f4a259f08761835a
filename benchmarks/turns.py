"""Times training processes that take turns step by step.

A shared machine's speed drifts by tens of percent within a minute. Steps that follow each other
meet much the same machine, so their ratio holds where that of two whole runs does not.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

# The first step builds the graph, and the second still allocates and writes the first summaries.
WARM_UP_STEPS = 2
_TURNS = "LOCKSTEP_BENCHMARK_TURNS"


class Stopwatch:
    """Times a process's own steps. Under `taking_turns`, it halts the process after each."""

    def __init__(self, timed_steps: int) -> None:
        self._steps = WARM_UP_STEPS + int(os.environ.get(_TURNS, timed_steps))
        self._seconds: list[float] = []
        self._start = time.perf_counter()

    @property
    def is_done(self) -> bool:
        return len(self._seconds) == self._steps

    def end_step(self) -> None:
        self._seconds.append(time.perf_counter() - self._start)
        if _TURNS in os.environ and len(self._seconds) >= WARM_UP_STEPS:
            # This halts the input's threads too, which would otherwise work in another's time.
            signal.raise_signal(signal.SIGSTOP)
        self._start = time.perf_counter()

    def figures(self) -> dict[str, Any]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        unit = 1 if sys.platform == "darwin" else 1024
        return {"seconds": self._seconds[WARM_UP_STEPS:], "peak_bytes": peak * unit}


class Runner:
    """A process with a `Stopwatch`, halted between two steps."""

    def __init__(self, process: subprocess.Popen[str], errors: IO[str]) -> None:
        self._process, self._errors = process, errors
        self._wait_until_halted()

    def step(self) -> None:
        self._process.send_signal(signal.SIGCONT)
        self._wait_until_halted()

    def finish(self) -> dict[str, Any]:
        """Lets the process end after its last step, and returns the figures that it prints."""
        self._process.send_signal(signal.SIGCONT)
        printed, _ = self._process.communicate()
        if self._process.returncode:
            raise self._failure()
        return json.loads(printed)

    def _wait_until_halted(self) -> None:
        if not os.WIFSTOPPED(os.waitpid(self._process.pid, os.WUNTRACED)[1]):
            raise self._failure()

    def _failure(self) -> RuntimeError:
        self._errors.seek(0)
        return RuntimeError(f"{self._process.args!r} failed:\n{self._errors.read()}")


@contextlib.contextmanager
def taking_turns(
    arguments: Sequence[str], steps: int, environment: Mapping[str, str] = os.environ
) -> Iterator[Runner]:
    """Starts Python with these arguments for this many timed steps, and waits for its warm-up."""
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            [sys.executable, *arguments],
            cwd=Path(__file__).resolve().parents[1],
            env={**environment, _TURNS: str(steps)},
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        try:
            yield Runner(process, errors)
        finally:
            process.kill()
