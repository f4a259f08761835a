"""What the `prepare` of every program shares."""

import dataclasses
import importlib
from pathlib import Path
from typing import Any

from lockstep_common.cli.options import flag, flag_specs
from lockstep_common.formats.guard import guarded, note_inputs
from lockstep_common.registry import program_named
from lockstep_common.runs.program import Program
from lockstep_common.runs.settings import S, SkipOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrepareOptions(SkipOptions):
    output: str = flag("", "Folder to write.")
    sample: bool = flag(False, "Make a small learnable set instead of reading files.")
    seed: int = flag(0, "Seed of the sample and of any shuffling.", minimum=0)
    force: bool = flag(False, "Replace the data that are already in the folder.")


@dataclasses.dataclass(frozen=True)
class Prepared:
    folder: Path
    counts: dict[str, int]
    """What was written, such as `{"train records": 1024}`."""
    skipped: int = 0


def options_class(program_name: str) -> type[PrepareOptions]:
    return _module(program_name).Options


@guarded()
def prepare(program_name: str, options: PrepareOptions) -> Prepared:
    """Writes a program's data from raw files, or a small sample.

    Args:
      program_name: One of the five programs.
      options: An instance of `options_class(program_name)`.

    Returns:
      The folder, and how much was written and skipped.
    """
    options.require("output")
    note_inputs(*(value for value in options.values().values() if isinstance(value, str)))
    return _module(program_name).prepare(options)


def with_sample_data(program: Program[S], settings: S, folder: Path) -> S:
    """Writes a sample that suits the chosen network, and points the settings at it."""
    options, specs = options_class(program.name), flag_specs(type(settings))
    network = {
        name: value
        for name, value in settings.values().items()
        if specs[name].model and settings.is_given(name) and name in flag_specs(options)
    }
    prepare(program.name, options.from_values(network | {"output": folder, "sample": True}))
    flags = program.sample(folder).flags
    return settings.updated(**{n: value for n, value in flags.items() if not settings.is_given(n)})


def _module(program_name: str) -> Any:
    return importlib.import_module(f"converters.datasets.{program_named(program_name).name}")
