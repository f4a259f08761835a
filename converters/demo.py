"""A whole migration on sample data: train in TF1, convert, compare, continue in TF2."""

import contextlib
import dataclasses
import shutil
import sys
from pathlib import Path

from converters import implementations
from converters.checkpoints.conversion import ConvertOptions, convert
from converters.compare.compare_program import CompareOptions, compare
from converters.compare.diff import DiffOptions, diff
from converters.compare.findings import Comparison
from converters.compare.report import write_report
from converters.datasets.preparation import with_sample_data
from lockstep_common import console
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError
from lockstep_common.registry import program_named

_MARKER = ".lockstep-demo"
_STAGES = ("data", "tf1", "converted", "converted_back", "tf2")


@dataclasses.dataclass(frozen=True, kw_only=True)
class DemoOptions(Options):
    output: str = flag("lockstep_demo", "Folder to work in. An earlier demo there is replaced.")
    steps: int | None = flag(None, "Steps in each path. Default: the program's own.", minimum=1)
    compare_steps: int = flag(2, "Steps to compare at the hand-over.", minimum=1)


@dataclasses.dataclass(frozen=True)
class Demo:
    program: str
    losses: dict[str, dict[int, float]]
    """By path, then by step."""
    round_trip: Comparison
    comparison: Comparison
    report: Path

    @property
    def passed(self) -> bool:
        return self.round_trip.equal and self.comparison.equal


def demo(program_name: str, options: DemoOptions | None = None) -> Demo:
    """Trains in TF1 on sample data, converts, compares, and continues in TF2.

    Args:
      program_name: One of the five programs.
      options: The folder to work in, and the numbers of steps.

    Returns:
      Both paths' losses, the comparisons, and the report's path.
    """
    program, options = program_named(program_name), options or DemoOptions()
    folder = _claim(Path(options.output) / program.name)
    data, tf1, converted, converted_back, tf2 = (folder / stage for stage in _STAGES)

    # The programs' own log lines are progress here, and not the result.
    with contextlib.redirect_stdout(sys.stderr):
        console.notice(f"[1/5] {program.name}: writing sample data")
        settings = with_sample_data(program, program.settings_class(), data)
        steps = options.steps or program.sample(data).steps

        console.notice(f"[2/5] Training {steps} steps in TF1")
        run = settings.updated(step_limit=steps, **{program.run_folder_flag: tf1})
        before = implementations.train(program, "tf1", run)
        assert before.checkpoint is not None

        console.notice("[3/5] Converting the checkpoint to TF2 and back")
        handed_over = convert(before.checkpoint, converted).destination
        convert(handed_over, converted_back, ConvertOptions(to="tf1"))
        round_trip = diff(before.checkpoint, converted_back, DiffOptions(tolerance=0))
        shutil.rmtree(converted_back)

        console.notice("[4/5] Comparing both paths from that checkpoint")
        settings = settings.updated(checkpoint=handed_over)
        comparison = compare(program.name, settings, CompareOptions(steps=options.compare_steps))

        console.notice(f"[5/5] Training {steps} more steps in TF2")
        run = settings.updated(step_limit=2 * steps, **{program.run_folder_flag: tf2})
        after = implementations.train(program, "tf2", run)

    losses = {"TF1": before.losses, "TF2": after.losses}
    subject = comparison.subject | {"TF1 → TF2 → TF1": round_trip.outcome()}
    comparison = dataclasses.replace(comparison, subject=subject)
    report = write_report(comparison, folder / "report.html", losses, force=True)
    return Demo(program.name, losses, round_trip, comparison, report)


def _claim(folder: Path) -> Path:
    """Clears an earlier demo's stages, and refuses a folder that is not a demo's."""
    if folder.exists() and not (folder / _MARKER).exists() and any(folder.iterdir()):
        raise InputError(f"{folder} holds files that no demo wrote. Choose another --output.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    for stage in _STAGES:
        shutil.rmtree(folder / stage, ignore_errors=True)
    return folder
