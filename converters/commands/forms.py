"""Commands that take either one of the programs or the user's own graph or model."""

from collections.abc import Collection

from lockstep_common import cli
from lockstep_common.errors import InputError
from lockstep_common.options import Options, flag_specs


def refuse_other_flags(
    line: cli.CommandLine, allowed: Collection[type[Options]], why: str, also: Collection[str] = ()
) -> None:
    """`why` completes `--NAME does not apply …`."""
    known = {name for options in allowed for name in flag_specs(options)}
    for name in line.values:
        if name not in known and name not in also:
            raise InputError(f"--{name} does not apply {why}. Drop it.")


def refuse_without(line: cli.CommandLine, names: Collection[str], needed: str) -> None:
    for name in line.values:
        if name in names:
            raise InputError(f"--{name} needs {needed}. Add that, or drop it.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
