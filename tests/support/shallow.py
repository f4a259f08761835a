"""Small versions of the networks, for tests of what surrounds them.

As a script, it runs commands with them: python -m tests.support.shallow MODULE [flags] [+ MODULE …]
"""

import contextlib
import importlib
import itertools
import sys
from unittest import mock

from lockstep_common import cli
from tests.support.arcface import shallow_network
from tf2.startup import load_tensorflow


@contextlib.contextmanager
def narrow_networks():
    """`ocr` and `dnagan` with every layer, and a fraction of the channels."""
    load_tensorflow()
    with contextlib.ExitStack() as stack:
        for path in ("legacy_tf1", "tf2"):
            stack.enter_context(mock.patch(f"{path}.ocr.model._WIDTHS", (8, 12, 16, 20, 24)))
            stack.enter_context(mock.patch(f"{path}.dnagan.model._WIDTHS", (8, 12, 16)))
        yield


def main(arguments):
    load_tensorflow()
    from tests.support.reid import shallow_backbone

    with shallow_network(), shallow_backbone(), narrow_networks():
        for is_separator, words in itertools.groupby(arguments, "+".__eq__):
            if not is_separator:
                module, *flags = words
                importlib.import_module(module).main(flags)


def command(module):
    return [sys.executable, "-m", __name__, module]


if __name__ == "__main__":
    cli.launch(main)
