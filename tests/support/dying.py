"""Runs a command that sends itself a signal at a chosen moment.

Usage: python -m tests.support.dying SIGNAL MOMENT COUNT MODULE [flags]
"""

import itertools
import os
import signal
import sys

from lockstep_common import cli
from lockstep_common.checkpoints import publishing
from lockstep_common.runs.run import Run
from tests.support import shallow

MOMENTS = {
    "step": (Run, "finish_step"),
    "save": (publishing, "move_durably"),
    "removal": (publishing, "remove_checkpoint"),
}


def main(arguments):
    name, moment, count, module, *flags = arguments
    original, calls = getattr(*MOMENTS[moment]), itertools.count(1)

    def fatal(*values):
        if next(calls) == int(count):
            os.kill(os.getpid(), signal.Signals[name])
        return original(*values)

    setattr(*MOMENTS[moment], fatal)
    return shallow.main([module, *flags])


def command(name, moment, count, module):
    return [sys.executable, "-m", __name__, name, moment, str(count), module]


if __name__ == "__main__":
    cli.launch(main)
