"""One process of the benchmark: real training, timed from one step's end to the next.

Usage: python -m benchmarks.timed_run PROGRAM VARIANT DATA [NAME=VALUE...]
"""

import contextlib
import importlib
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.turns import WARM_UP_STEPS, Stopwatch
from benchmarks.workloads import WORKLOADS, settings_of
from converters import implementations
from lockstep_common import console
from lockstep_common.registry import program_named
from lockstep_common.runs.run import Run
from tf2.training.entry import trainer_class


class _Enough(Exception):
    """Ends the run before it writes its last checkpoint."""


def time_training(name: str, variant: str, data: Path, extra: dict[str, str]) -> dict[str, Any]:
    watch = Stopwatch(WORKLOADS[name].timed_steps)
    waits: list[float] = []
    finish_step = Run.finish_step

    def note_step(run: Run, loss: float) -> None:
        finish_step(run, loss)
        watch.end_step()
        if watch.is_done:
            raise _Enough

    if variant == "stock_v1":
        importlib.import_module("tensorflow")  # Lockstep then leaves the runtime as it finds it.
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="lockstep-"))
        stack.enter_context(mock.patch.object(Run, "finish_step", note_step))
        if variant == "tf2":
            stack.enter_context(_timing_input(name, waits))
        stack.enter_context(console.silenced())
        stack.enter_context(contextlib.suppress(_Enough))
        settings = settings_of(name, data, Path(folder), extra)
        implementations.train(program_named(name), "tf2" if variant == "tf2" else "tf1", settings)
    figures = watch.figures()
    waiting = sum(waits[WARM_UP_STEPS:]) / sum(figures["seconds"]) if waits else None
    return figures | {"input_wait": waiting}


def _timing_input(name: str, waits: list[float]) -> Any:
    trainer = trainer_class(name)
    batches = trainer.batches

    def timed(*arguments: Any) -> Iterator[Any]:
        asked = time.perf_counter()
        for batch in batches(*arguments):
            waits.append(time.perf_counter() - asked)
            yield batch
            asked = time.perf_counter()

    return mock.patch.object(trainer, "batches", timed)


if __name__ == "__main__":
    program, chosen, data_folder, *pairs = sys.argv[1:]
    flags = dict(pair.split("=", 1) for pair in pairs)
    print(json.dumps(time_training(program, chosen, Path(data_folder), flags)))
