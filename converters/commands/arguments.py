"""Parses a command's own flags together with those of one of the five programs."""

from collections.abc import Sequence
from typing import Any

from lockstep_common import cli
from lockstep_common.cli.options import Options, flag_specs
from lockstep_common.registry import all_programs


def parse_with_program_flags(
    arguments: Sequence[str], usage: str, *own: type[Options]
) -> tuple[cli.CommandLine, dict[str, Any]]:
    """Returns the command line, and the flags in it that are left for the program.

    The program may be known only later, from a checkpoint, so every program's flags parse here.
    """
    programs = all_programs()
    named = [p for p in programs if {p.name, f"--program={p.name}"} & set(arguments)]
    shown = [*own, *(program.settings_class for program in named[:1])]
    unlisted = [program.settings_class for program in programs]
    line = cli.parse(arguments, usage, *shown, unlisted=unlisted)
    taken = {name for options in own for name in flag_specs(options)}
    return line, {name: value for name, value in line.values.items() if name not in taken}
