"""Time a full training step of each program, in fresh processes that take turns step by step.

Usage: python benchmarks/train_step.py [--json] [PROGRAM...]

stock_v1 is legacy_tf1 at TensorFlow's default settings, and legacy is the same code with the
runtime settings that Lockstep chooses, which tf2 has too. ported is the code that `lockstep port`
writes for legacy_tf1's graph.
"""

import dataclasses
import importlib.util
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from benchmarks.ported import write_port  # noqa: E402
from benchmarks.turns import Runner, taking_turns  # noqa: E402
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
    "speedup_over_pytorch": "pytorch / tf2",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(OutputOptions):
    rounds: int = flag(3, "Processes for each variant.", minimum=1)
    pytorch: bool = flag(False, "Also time ocr and arcface in PyTorch, which you install.")


def benchmark(name: str, options: Options) -> dict[str, Any]:
    """Returns each variant's median seconds a step, its pace beside legacy, and its peak memory."""
    rivals = [variant for variant in VARIANTS if variant != "legacy"]
    if options.pytorch and name in IN_PYTORCH:
        rivals.append("pytorch")
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        data = Path(scratch) / "data"
        write_data(name, data)
        port = write_port(name, data, Path(scratch))
        rounds = [race(name, rivals, data, port) for _ in range(options.rounds)]

    def median(variant: str, figure: str) -> float:
        return statistics.median(value for runs in rounds for value in runs[variant][figure])

    paces = {rival: median(rival, "paces") for rival in rivals}
    return {variant: median(variant, "seconds") for variant in rounds[0]} | {
        "speedup": paces["tf2"] / paces["stock_v1"],
        "speedup_at_equal_settings": paces["tf2"],
        "speedup_of_port": paces["ported"],
        "speedup_over_pytorch": paces["tf2"] / paces["pytorch"] if "pytorch" in paces else None,
        "peak_bytes": {v: max(runs[v]["peak_bytes"] for runs in rounds) for v in rounds[0]},
        "input_wait": statistics.median(runs["tf2"]["input_wait"] for runs in rounds),
    }


def race(name: str, rivals: Sequence[str], data: Path, port: Path) -> dict[str, dict[str, Any]]:
    """Lets one rival after another take turns with legacy, and returns each variant's figures.

    A rival's `paces` are the time of each of legacy's steps over that of its own next step.
    """
    steps, runs = WORKLOADS[name].timed_steps, {}
    with _start(name, "legacy", data, steps * len(rivals)) as legacy:
        for rival in rivals:
            with _start(name, rival, port if rival == "ported" else data, steps) as runner:
                for _ in range(steps):
                    legacy.step()
                    runner.step()
                runs[rival] = runner.finish()
        runs["legacy"] = legacy.finish()
    before = iter(runs["legacy"]["seconds"])
    for rival in rivals:
        runs[rival]["paces"] = [next(before) / seconds for seconds in runs[rival]["seconds"]]
        console.notice(f"{name} legacy / {rival}: {statistics.median(runs[rival]['paces']):.2f}")
    return runs


def _start(name: str, variant: str, folder: Path, steps: int) -> AbstractContextManager[Runner]:
    environment = dict(os.environ)
    if variant == "stock_v1":
        environment.pop("TF_ENABLE_ONEDNN_OPTS", None)
    arguments = ["benchmarks.timed_run", name, variant, str(folder)]
    if variant == "ported":
        arguments = ["benchmarks.ported", name, str(folder)]
    if variant == "pytorch":
        arguments = ["benchmarks.pytorch_steps", name]
    return taking_turns(["-m", *arguments], steps, environment)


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
            *(f"{found[ratio]:.2f}" if found[ratio] else "" for ratio in RATIOS),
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
