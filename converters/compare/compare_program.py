"""Compares a program's two paths on the user's data and checkpoint, or on sample data."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path
from typing import Any

from converters.compare.findings import Comparison
from converters.compare.step.program_steps import run_side_by_side
from converters.datasets.preparation import with_sample_data
from converters.implementations import new_stepper, open_checkpoint, open_stepper
from lockstep_common import console
from lockstep_common.cli.options import Options, flag, spell
from lockstep_common.formats.guard import guarded
from lockstep_common.registry import program_named
from lockstep_common.runs.program import Program, Start
from lockstep_common.runs.settings import Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompareOptions(Options):
    steps: int = flag(3, "Training steps to compare.", minimum=1)


@guarded()
def compare(
    program_name: str, settings: Settings | None = None, options: CompareOptions | None = None
) -> Comparison:
    """Steps a program's two paths from one state, and judges everything that they compute.

    Args:
      program_name: One of the five programs.
      settings: Its flags. Without a checkpoint it starts from new weights, and without data it
        makes a sample. `fix` and `mixed_precision` apply to TF2 alone.
      options: How many steps to take.

    Returns:
      One finding for each tensor, and the verdict.
    """
    program, options = program_named(program_name), options or CompareOptions()
    settings = settings or program.settings_class()
    chosen = {name: spell(v) for name, v in settings.values().items() if settings.is_given(name)}
    checkpoint = None
    if settings.checkpoint and settings.is_given("checkpoint"):
        checkpoint = open_checkpoint(settings.checkpoint)
        settings = program.settings_for(settings, checkpoint)

    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        data = chosen.get(program.data_flag, "sample data")
        if not settings.is_given(program.data_flag):
            console.notice(f"No --{program.data_flag} was given, so this runs on sample data.")
            settings = with_sample_data(program, settings, Path(scratch) / "sample")
        start = Start(program.settings_with_data(settings), checkpoint)
        if checkpoint is not None:
            start = dataclasses.replace(start, position=program.position_of(checkpoint, settings))
        comparison = _compare_from(program, start, options.steps)

    comparison.require_evidence(f"{program.name} on {data}")
    import tensorflow as tf

    subject = {
        "program": program.name,
        "start": f"{checkpoint.prefix}, step {start.position.step}"
        if checkpoint
        else "new weights",
        "data": data,
        "steps": str(options.steps),
        "flags": " ".join(f"--{name}={value}" for name, value in chosen.items()) or "defaults",
        "TensorFlow": tf.__version__,
    }
    return dataclasses.replace(comparison, subject=subject)


def _compare_from(program: Program[Any], start: Start[Any], steps: int) -> Comparison:
    settings = start.settings.updated(strategy="default", replicas=0)
    original = dataclasses.replace(start, settings=settings.as_original())
    with (
        contextlib.closing(open_stepper(program, "tf1", original)) as tf1,
        contextlib.closing(new_stepper(program, "tf2", settings)) as tf2,
    ):
        found = run_side_by_side(tf1, tf2, start.position, steps, program)
    return Comparison({}, *found)
