"""The `lockstep` command, which hands over to a module of `converters.commands`."""

import importlib
import importlib.metadata
import sys
from collections.abc import Sequence

from lockstep_common import cli, console
from lockstep_common.errors import InputError, suggestion
from lockstep_common.formats.guard import guarded

COMMANDS = {
    "demo": "train in TF1 on sample data, convert, compare, and continue in TF2",
    "migrate": "turn an old script into TF2 code that is proved to train as it did",
    "run": "run an unmodified TF1 script on today's TensorFlow",
    "port": "write TF2 code for a saved TF1 graph, and prove it",
    "audit": "list what old code needs, and where TF2 would change its numbers",
    "inspect": "show what a checkpoint holds and what looks wrong",
    "convert": "take a checkpoint from TF1 to TF2, or back",
    "flags": "rewrite an old command line or launch script",
    "compare": "run both paths from one state on the same batches",
    "trace": "record one path's tensors for a feed",
    "diff": "compare two traces or two checkpoints",
    "prepare": "write a program's data from raw files, or a sample",
}


@guarded()
def run(arguments: Sequence[str]) -> int | None:
    name = arguments[0] if arguments else "--help"
    if name in ("-h", "--help", "help"):
        console.say("Usage: lockstep COMMAND [arguments]\n")
        console.say(console.table(COMMANDS.items()))
        console.say("\n`lockstep COMMAND --help` lists a command's flags.")
        return 0
    if name == "--version":
        console.say(importlib.metadata.version("tf-lockstep"))
        return 0
    if name not in COMMANDS:
        raise InputError(f"There is no command {name!r}.{suggestion(name, COMMANDS)} See --help.")
    return importlib.import_module(f"converters.commands.{name}").main(arguments[1:])


def main() -> None:
    if sys.argv[1:2] == ["run"]:  # Before absl looks at flags that are the script's.
        from converters.commands.run import become_script

        if status := cli.exit_status(lambda: become_script(sys.argv[2:])):
            sys.exit(status)
    cli.launch(run)
