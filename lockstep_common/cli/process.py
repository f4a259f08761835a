"""Runs a command as a process, and turns its errors into exit statuses."""

import io
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from absl import app

from lockstep_common import console
from lockstep_common.cli.parsing import before_separator
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import guarded

# `app.run` acts on these before the command starts. `parse` takes absl's logging flags.
_DEBUGGING_FLAG = re.compile(
    r"--(no)?(pdb|pdb_post_mortem|run_with_pdb|run_with_profiling|profile_file|"
    r"use_cprofile_for_profiling)(=.*)?"
)


def exit_status(main: Callable[[], int | None]) -> int:
    """Runs a command. Wrong input gives one message and status 2, without a traceback."""
    try:
        with guarded():
            return main() or 0
    except InputError as error:
        console.notice(f"Error: {error}")
    except BrokenPipeError:
        # The reader, such as `head`, has gone; Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        console.notice(f"Error: {place}{error.strerror or error}. Check the path and the disk.")
    except KeyboardInterrupt:
        console.notice("Interrupted.")
        return 130
    return 2


def launch(main: Callable[[list[str]], int | None]) -> None:
    """Runs `main` on the process's arguments, and exits with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a name's letters.
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)
    for_absl = [word for word in before_separator(sys.argv[1:]) if _DEBUGGING_FLAG.fullmatch(word)]
    arguments = [word for word in sys.argv[1:] if word not in for_absl]
    try:
        app.run(lambda _: exit_status(lambda: main(arguments)), ["", "--verbosity=-1", *for_absl])
    except Exception:
        traceback.print_exc()
        sys.exit(2)  # Python's own status, 1, would say DIFFERENT.


def _terminate(number: int, frame: object) -> NoReturn:
    """Unwinds as Ctrl-C does, so that temporary output is removed."""
    signal.signal(number, signal.SIG_IGN)  # A scheduler may send it twice.
    raise SystemExit(128 + number)
