"""Runs a command with the shallow networks of `arcface` and `reid`.

Usage: python -m tests.support.shallow MODULE [flags]
"""

import importlib
import sys

from lockstep_common import cli
from tests.support.arcface import shallow_network
from tf2.startup import load_tensorflow


def main(arguments):
    load_tensorflow()
    from tests.support.reid import shallow_backbone

    module, *flags = arguments
    with shallow_network(), shallow_backbone():
        return importlib.import_module(module).main(flags)


def command(module):
    return [sys.executable, "-m", __name__, module]


if __name__ == "__main__":
    cli.launch(main)
