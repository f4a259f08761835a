"""Times seven training loops on real TensorFlow 1.15.5, under `lockstep run`, and migrated.

Usage: python -m benchmarks.migrated --tf1_python=PYTHON [--pytorch] [NET...]

The variants of one loop take turns, a few seconds each, in every round.
"""

import dataclasses
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.cli.options import Options, flag

ROOT = Path(__file__).resolve().parents[1]
SCRIPT = ROOT / "tests" / "tf1_inputs" / "speed" / "workloads.py"
NETS = ("q_network", "pinn", "lstm", "text_cnn", "recommender", "transformer", "resnet")
IN_PYTORCH = ("q_network", "lstm", "transformer")
LOCKSTEP = [sys.executable, "-m", "converters"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Options):
    tf1_python: str = flag("", "A Python with TensorFlow 1.15.5.")
    pytorch: bool = flag(False, "Also time three loops in PyTorch, which you install.")
    rounds: int = flag(3, "Processes for each variant.", minimum=1)
    seconds: float = flag(2.0, "For how long each process trains.")


def measure(command: list[str]) -> tuple[float, int]:
    """Returns the seconds that a process prints for a step, and its peak in bytes."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:  # type: ignore[call-overload]
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return float(printed), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def race(net: str, settings: Settings, folder: Path) -> dict[str, list[tuple[float, int]]]:
    migrate = [*LOCKSTEP, "migrate", f"--output={folder}", str(SCRIPT), f"--net={net}"]
    subprocess.run([*migrate, "--seconds=1"], cwd=SCRIPT.parent, capture_output=True, check=True)
    variants = {
        "1.15.5": [settings.tf1_python, str(SCRIPT)],
        "run": [*LOCKSTEP, "run", str(SCRIPT)],
        "migrated": [sys.executable, str(folder / SCRIPT.name)],
    }
    if settings.pytorch and net in IN_PYTORCH:
        variants["PyTorch"] = [sys.executable, "-m", "benchmarks.pytorch_loops"]
    flags = [f"--net={net}", f"--seconds={settings.seconds}"]
    rounds = [[measure(own + flags) for own in variants.values()] for _ in range(settings.rounds)]
    return dict(zip(variants, map(list, zip(*rounds, strict=True)), strict=True))


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    settings = line.options(Settings)
    settings.require("tf1_python")
    columns, rows, ratios = ("1.15.5", "run", "migrated", "PyTorch"), [], []
    for net in console.progress(line.words or NETS, unit="loop"):
        with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
            found = race(net, settings, Path(scratch, "new"))
            is_compiled = "jit_compile" in Path(scratch, "new", SCRIPT.name).read_text()
        pairs = zip(found["1.15.5"], found["migrated"], strict=True)
        ratios.append(statistics.median(old[0] / new[0] for old, new in pairs))
        cells = [_cell(found[name]) if name in found else "" for name in columns]
        rows.append((net, *cells, "yes" * is_compiled, f"{ratios[-1]:.2f}"))
    console.say(console.table(rows, ("loop", *columns, "XLA", "1.15.5 / migrated")))
    console.say(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}")


def _cell(rounds: list[tuple[float, int]]) -> str:
    seconds, peaks = zip(*rounds, strict=True)
    return f"{1000 * statistics.median(seconds):.3g} ms, {max(peaks) / 1e9:.2f} GB"


if __name__ == "__main__":
    cli.launch(main)
