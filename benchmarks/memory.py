"""Peak resident memory of prepare and evaluate, at one size and at ten times that. Linux only.

Usage: python -m benchmarks.memory [PROGRAM...]

Each figure is a fresh process's. The ResNets of arcface and reid give way to random features.
"""

import contextlib
import multiprocessing
import os
import re
import runpy
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import memory_inputs
from lockstep_common import console

COUNTS = {"ocr": 500, "arcface": 4000, "motivation": 10_191, "reid": 2000, "dnagan": 1000}
_PREPARE = {
    "ocr": "--images=raw --labels=labels.csv",
    "arcface": "--images=raw",
    "motivation": "--table=table.csv --vectors=vectors.npz --sc_classes=10 --ac_classes=10 "
    "--mc_classes=10",
    "reid": "--images=raw",
    "dnagan": "--images=raw --labels=labels.txt",
}
_TRAIN = {
    "ocr": "--train_dir=data --checkpoint_basedir=run --batch_size=2",
    "motivation": "--data_dir=data --model_dir=run --fc1_size=64 --fc2_size=64",
    "dnagan": "--data_dir=data --model_dir=run --attributes=A0 --height=16 --width=16 "
    "--batch_size=2 --burst_steps=1",
}
_EVALUATE = {
    "ocr": "--test_dir=data --checkpoint=run --decoder=greedy",
    "motivation": "--data_dir=data --checkpoint=run",
    "dnagan": "--test_dir=data --checkpoint=run",
}


def _command(line: str) -> None:
    sys.argv = line.split()
    try:
        runpy.run_module(sys.argv[0], run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise RuntimeError(f"{line} ended with status {stop.code}") from None


def _evaluate_without_network(program: str) -> None:
    from lockstep_common.arcface import evaluation as arcface
    from lockstep_common.reid import evaluation as reid

    def features(batch: list[bytes] | np.ndarray) -> np.ndarray:
        width = reid.FEATURES if program == "reid" else 512
        return np.random.default_rng(0).random((len(batch), width), np.float32)

    if program == "reid":
        reid.evaluate_features(Path("model"), reid.Settings(dataset_dir="data"), features)
    else:
        options = arcface.EvaluationOptions(datasets="pairs.bin", roc="")
        arcface.evaluate_with(lambda *_: features, arcface.Settings(), options)


def _run(folder: str, work: Callable[..., None], argument: object) -> str:
    os.chdir(folder)
    with contextlib.redirect_stdout(sys.stderr):
        work(argument)
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return f"{int(kibibytes) / 1024:.0f}"


def _peak(folder: str, work: Callable[..., None], argument: object) -> str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, folder, work, argument).result()


def measure(program: str, count: int) -> tuple[str, str]:
    """MiB of `prepare` and of `evaluate`."""
    with tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
        _peak(folder, getattr(memory_inputs, program), count)
        line = f"converters prepare {program} --output=data {_PREPARE[program]}"
        prepared = _peak(folder, _command, line)
        if program not in _TRAIN:
            return prepared, _peak(folder, _evaluate_without_network, program)
        _peak(folder, _command, f"tf2.{program}.train --step_limit=1 {_TRAIN[program]}")
        return prepared, _peak(folder, _command, f"tf2.{program}.evaluate {_EVALUATE[program]}")


if __name__ == "__main__":
    sizes = [(name, COUNTS[name] * times) for name in sys.argv[1:] or COUNTS for times in (1, 10)]
    rows = [(name, count, *measure(name, count)) for name, count in sizes]
    console.say(console.table(rows, ("program", "examples", "prepare, MiB", "evaluate, MiB")))
