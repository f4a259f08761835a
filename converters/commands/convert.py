"""Convert a checkpoint from TF1 to TF2, or back with --to=tf1.

Usage: lockstep convert SOURCE DEST [flags] [the program's flags]

DEST is a folder, or a prefix if its name has `.ckpt` in it. The program is detected; its flags
(--program=NAME --help lists them) give what names and shapes cannot tell.
"""

import dataclasses
from collections.abc import Sequence

from converters.checkpoints.conversion import ConvertOptions, convert
from converters.commands.shared import parse_with_program_flags
from lockstep_common import console
from lockstep_common.options import spell
from lockstep_common.settings import OutputOptions


def main(arguments: Sequence[str]) -> None:
    line, flags = parse_with_program_flags(arguments, __doc__, ConvertOptions, OutputOptions)
    source, destination = line.expect("SOURCE", "DEST")
    done = convert(source, destination, line.options(ConvertOptions), flags)
    if line.options(OutputOptions).json:
        console.say_json(dataclasses.asdict(done))
        return
    rows = [
        ("program", done.program),
        ("from", str(done.source)),
        (f"to {done.kind.upper()}", str(done.destination)),
        ("position", f"step {done.position.step}, epoch {done.position.epoch}"),
        *((f"{role}s", f"{count} tensors") for role, count in done.tensors.items()),
        *(("assumed", f"--{name}={spell(value)}") for name, value in done.assumed.items()),
    ]
    if done.recalibrated_batches:
        rows.append(("recalibrated", f"over {done.recalibrated_batches} batches"))
    console.say(console.table(rows))
