"""A converted command's flags as an absl flagfile."""

import dataclasses

from converters.flags.old_script import NewCommand
from converters.flags.spelling import flag_words
from lockstep_common.errors import InputError
from lockstep_common.flagfiles import needs_own_line


def into_flagfile(command: NewCommand, path: str) -> tuple[str, NewCommand]:
    """The flagfile's text, and the command that reads its flags from `path`."""
    flags = tuple(word for name in command.flags for word in flag_words(name, ""))
    in_file = [group for group in command.arguments if group[0].startswith(flags)]
    others = [group for group in command.arguments if group not in in_file]
    lines = [line for group in in_file for word in group for line in _lines(_checked(word))]
    text = "".join(f"{line}\n" for line in lines)
    return text, dataclasses.replace(command, arguments=[[f"--flagfile={path}"], *others])


def _lines(flag: str) -> list[str]:
    """A spelling that absl's reader and our more lenient one take alike."""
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
    """absl takes each line as it stands, without quotes, but strips it."""
    is_undecodable = any("\ud800" <= char <= "\udfff" or char == "\ufffd" for char in line)
    if line != line.strip() or "\n" in line or "\r" in line or is_undecodable:
        raise InputError(
            f"A flagfile cannot hold {line!r}: a value there is one line of UTF-8 with no space "
            "at its end. Drop --flagfile_out and use the printed command."
        )
    return line
