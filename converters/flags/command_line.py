"""Converts one old command line."""

import dataclasses
import shlex
from collections.abc import Sequence

from converters.flags.invocation import Invocation, find_invocation
from converters.flags.old_script import NewCommand, OldScript, convert_invocation
from converters.flags.options import FlagsOptions
from converters.flags.recognition import recognise
from converters.flags.translation import flag_words
from lockstep_common.cli.flagfiles import needs_own_line
from lockstep_common.errors import InputError


def into_flagfile(command: NewCommand, path: str) -> tuple[str, NewCommand]:
    """Returns the flagfile's text, and the command that reads its flags from `path`."""
    flags = tuple(word for name in command.flags for word in flag_words(name, ""))
    in_file = [group for group in command.arguments if group[0].startswith(flags)]
    others = [group for group in command.arguments if group not in in_file]
    lines = [line for group in in_file for word in group for line in _lines(_checked(word))]
    text = "".join(f"{line}\n" for line in lines)
    return text, dataclasses.replace(command, arguments=[[f"--flagfile={path}"], *others])


def _lines(flag: str) -> list[str]:
    """Spells a flag so that absl's flagfile reader and ours take it alike."""
    name, _, value = flag.partition("=")
    if not needs_own_line(value):
        return [flag]
    if value != value.strip() or value.startswith(("#", "//", "```")):
        raise InputError(
            f"A flagfile cannot hold {flag!r}: its value starts with a space or like a comment. "
            "Drop --flagfile_out and use the printed command."
        )
    return [name, value]


def _checked(line: str) -> str:
    """Raises for a line that absl would not read back unchanged.

    absl takes each line as it stands, without quotes, but strips it.
    """
    is_undecodable = any("\ud800" <= char <= "\udfff" or char == "\ufffd" for char in line)
    if line != line.strip() or "\n" in line or "\r" in line or is_undecodable:
        raise InputError(
            f"A flagfile cannot hold {line!r}: a value there is one line of UTF-8 with no space "
            "at its end. Drop --flagfile_out and use the printed command."
        )
    return line


def convert_command(
    command: str | Sequence[str], options: FlagsOptions | None = None, own: OldScript | None = None
) -> NewCommand:
    """Converts an old command line to today's.

    The command is given as words or as one quoted line. The result prints as the new command, and
    its `notes` say what became of each changed flag.
    """
    options = options or FlagsOptions()
    invocation = _invocation(_words(command), options.program, own)
    if invocation.is_converted:
        raise InputError("This is one of today's commands already. Give the old command.")
    script = own or recognise(invocation, options.program)
    return convert_invocation(script, invocation, options.to)


def _words(command: str | Sequence[str]) -> list[str]:
    given = [command] if isinstance(command, str) else list(command)
    if len(given) != 1:
        return given
    try:
        return shlex.split(given[0].replace("\\\r\n", "").replace("\\\n", ""))
    except ValueError as error:
        raise InputError(f"Cannot split the old command: {error}. Check its quotes.") from None


def _invocation(command: list[str], program: str | None, own: OldScript | None) -> Invocation:
    if (program or own) and command and command[0].startswith("-"):
        command = ["python", own.name if own else "The script", *command]
    invocation = find_invocation(command)
    if invocation is None:
        raise InputError(
            "The old command runs no Python script. "
            "Give it whole, as in `lockstep flags -- python train.py --batch_size 8`."
        )
    return invocation
