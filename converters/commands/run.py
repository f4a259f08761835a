"""Run an unmodified TF1 script on today's TensorFlow, as `python` would have.

Usage: lockstep run [flags] SCRIPT [ARGUMENTS]
       lockstep run [flags] -m MODULE [ARGUMENTS]

Everything after the script is the script's own. The exit status is the script's too.
"""

import os
from typing import Any

from converters.old_scripts import RunOptions, command_for, run
from lockstep_common import cli
from lockstep_common.cli.options import flag_specs
from lockstep_common.errors import InputError


def main(arguments: list[str]) -> int:
    return run(*_read(arguments))


def become_script(arguments: list[str]) -> None:
    """Replaces this process by the script's, so that signals reach it and its status is ours."""
    command = command_for(*_read(arguments))
    os.execv(command[0], command)


def _read(arguments: list[str]) -> tuple[str, list[str], Any, bool]:
    """Returns the script, its arguments, our options, and whether it is a module."""
    with_value = {f"--{n}" for n, spec in flag_specs(RunOptions).items() if not spec.is_switch}
    end = 0
    while end < len(arguments) and arguments[end][:1] == "-" and arguments[end] not in ("-m", "--"):
        end += 2 if arguments[end] in {*with_value, "--flagfile"} else 1
    (options,) = cli.read(arguments[:end], __doc__, RunOptions)
    words = arguments[end:]
    words = words[1:] if words[:1] == ["--"] else words
    is_module = words[:1] == ["-m"]
    if len(words) <= is_module:
        raise InputError("SCRIPT is missing. See --help.")
    return words[is_module], words[is_module + 1 :], options, is_module
