"""Time a full training step of each program, in fresh processes that take turns.

Usage: python benchmarks/train_step.py [--json] [PROGRAM...]

stock_v1 is legacy_tf1 at TensorFlow's default settings, and legacy is the same code with the
runtime settings that Lockstep chooses, which tf2 has too. ported is the code that `lockstep port`
writes for legacy_tf1's graph.
"""

import dataclasses
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from benchmarks.ported import write_port  # noqa: E402
from benchmarks.workloads import WORKLOADS, write_data  # noqa: E402
from lockstep_common import cli, console  # noqa: E402
from lockstep_common.cli.options import flag  # noqa: E402
from lockstep_common.errors import InputError  # noqa: E402
from lockstep_common.registry import program_named  # noqa: E402
from lockstep_common.runs.settings import OutputOptions  # noqa: E402

VARIANTS = ("stock_v1", "legacy", "tf2", "ported")
IN_PYTORCH = ("ocr", "arcface")
RATIOS = {
    "speedup_at_equal_settings": "legacy / tf2",
    "speedup": "stock_v1 / tf2",
    "speedup_of_port": "legacy / ported",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(OutputOptions):
    rounds: int = flag(3, "Processes for each variant.", minimum=1)
    pytorch: bool = flag(False, "Also time ocr and arcface in PyTorch, which you install.")


def benchmark(name: str, options: Options) -> dict[str, Any]:
    """Each variant's median seconds a step over all rounds, and its highest peak memory."""
    variants = [*VARIANTS, *(["pytorch"] if options.pytorch and name in IN_PYTORCH else [])]
    runs: dict[str, list[dict[str, Any]]] = {variant: [] for variant in variants}
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        data = Path(scratch) / "data"
        write_data(name, data)
        port = write_port(name, data, Path(scratch))
        for variant in variants * options.rounds:
            runs[variant].append(_run(name, variant, port if variant == "ported" else data))
            median = statistics.median(runs[variant][-1]["seconds"])
            console.notice(f"{name} {variant}: {median:.3f} s")
    seconds = {v: statistics.median(s for r in runs[v] for s in r["seconds"]) for v in variants}
    return seconds | {
        "speedup": seconds["stock_v1"] / seconds["tf2"],
        "speedup_at_equal_settings": seconds["legacy"] / seconds["tf2"],
        "speedup_of_port": seconds["legacy"] / seconds["ported"],
        "peak_bytes": {v: max(run["peak_bytes"] for run in runs[v]) for v in variants},
        "input_wait": statistics.median(run["input_wait"] for run in runs["tf2"]),
    }


def _run(name: str, variant: str, folder: Path) -> dict[str, Any]:
    environment = dict(os.environ)
    if variant == "stock_v1":
        environment.pop("TF_ENABLE_ONEDNN_OPTS", None)
    arguments = ["benchmarks.timed_run", name, variant, str(folder)]
    if variant == "ported":
        arguments = ["benchmarks.ported", name, str(folder)]
    if variant == "pytorch":
        arguments = ["benchmarks.pytorch_steps", name]
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name} {variant} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Options)
    options = line.options(Options)
    names = [program_named(name).name for name in line.words or WORKLOADS]
    if options.pytorch and importlib.util.find_spec("torch") is None:
        raise InputError("--pytorch needs PyTorch. Install it with `pip install '.[benchmark]'`.")
    results = {name: benchmark(name, options) for name in names}
    if options.json:
        console.say_json(results)
        return
    variants = [*VARIANTS, *(["pytorch"] if options.pytorch else [])]
    rows = [
        (
            name,
            *(_cell(found, variant) for variant in variants),
            *(f"{found[ratio]:.2f}" for ratio in RATIOS),
            f"{found['input_wait']:.1%}",
        )
        for name, found in results.items()
    ]
    console.say(console.table(rows, ("program", *variants, *RATIOS.values(), "input wait")))


def _cell(found: dict[str, Any], variant: str) -> str:
    if variant not in found:
        return ""
    return f"{found[variant]:.3f} s, {found['peak_bytes'][variant] / 1e9:.2f} GB"


if __name__ == "__main__":
    cli.launch(main)
