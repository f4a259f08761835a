"""Write a program's data from raw files, or a small learnable sample.

Usage: lockstep prepare PROGRAM --output=FOLDER [--sample] [flags]

`lockstep prepare PROGRAM --help` lists the flags that name that program's raw files.
"""

import dataclasses
from collections.abc import Sequence

from converters.datasets.preparation import PrepareOptions, options_class, prepare
from lockstep_common import cli, console
from lockstep_common.registry import NAMES, program_named
from lockstep_common.runs.settings import OutputOptions


def _program_in(arguments: Sequence[str]) -> str | None:
    """Finds the program's name among the arguments. In `--output ocr reid` it is `reid`."""
    named = [word for word in arguments if word in NAMES]
    if len(named) > 1 and arguments[0] not in NAMES:
        every = [options_class(name) for name in NAMES]
        named = cli.parse(arguments, __doc__, PrepareOptions, OutputOptions, unlisted=every).words
    return named[0] if named else None


def main(arguments: list[str]) -> None:
    if arguments and not arguments[0].startswith("-"):
        program_named(arguments[0])
    name = _program_in(arguments)
    options = options_class(name) if name else PrepareOptions
    line = cli.parse(arguments, __doc__, options, OutputOptions)
    (name,) = line.expect("PROGRAM")
    done = prepare(name, line.options(options))
    if line.options(OutputOptions).json:
        console.say_json(dataclasses.asdict(done))
    else:
        skipped = [("skipped", done.skipped)] if done.skipped else []
        console.say(console.table([("folder", done.folder), *done.counts.items(), *skipped]))
