"""Parses command lines that hold someone else's flags too: a program's, or an old script's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lockstep_common import cli
from lockstep_common.cli.options import Options, flag_specs
from lockstep_common.errors import InputError
from lockstep_common.registry import all_programs


class ScriptLine(NamedTuple):
    script: str
    arguments: list[str]
    options: list[Any]
    """Ours, which stand before the script."""
    is_module: bool
    own_words: list[str]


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


def split_at_script(arguments: list[str], usage: str, *own: type[Options]) -> ScriptLine:
    specs = (item for options in own for item in flag_specs(options).items())
    with_value = {"--flagfile", *(f"--{name}" for name, spec in specs if not spec.is_switch)}
    end = 0
    while end < len(arguments) and arguments[end][:1] == "-" and arguments[end] not in ("-m", "--"):
        end += 2 if arguments[end] in with_value else 1
    options, words = cli.read(arguments[:end], usage, *own), arguments[end:]
    words = words[1:] if words[:1] == ["--"] else words
    is_module = words[:1] == ["-m"]
    if len(words) <= is_module:
        raise InputError("SCRIPT is missing. See --help.")
    return ScriptLine(words[is_module], words[is_module + 1 :], options, is_module, arguments[:end])
