"""Run an unmodified TF1 script on today's TensorFlow, as `python` would have.

Usage: lockstep run [flags] SCRIPT [ARGUMENTS]
       lockstep run [flags] -m MODULE [ARGUMENTS]

Everything after the script is the script's own. The exit status is the script's too.
"""

import os

from converters.commands.arguments import split_at_script
from converters.old_scripts import RunOptions, command_for, run


def main(arguments: list[str]) -> int:
    script, words, (options,), is_module, _ = split_at_script(arguments, __doc__, RunOptions)
    return run(script, words, options, is_module)


def become_script(arguments: list[str]) -> None:
    """Replaces this process by the script's, so that signals reach it and its status is ours.

    It returns for a capture, which needs this process to clear up after the script's.
    """
    script, words, (options,), is_module, _ = split_at_script(arguments, __doc__, RunOptions)
    if not options.capture:
        command = command_for(script, words, options, is_module)
        os.execv(command[0], command)
