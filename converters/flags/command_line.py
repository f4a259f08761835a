"""Converting one old command line."""

import shlex
from collections.abc import Sequence

from converters.flags.invocation import Invocation, find_invocation
from converters.flags.old_script import NewCommand, OldScript, convert_invocation
from converters.flags.options import FlagsOptions
from converters.flags.recognition import recognise
from lockstep_common.errors import InputError


def convert_command(
    command: str | Sequence[str], options: FlagsOptions | None = None, own: OldScript | None = None
) -> NewCommand:
    """Today's command for an old one, given as words or as one quoted line.

    `own` is the `script` of the user's definitions. Without it, the program is recognised.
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
