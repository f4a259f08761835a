"""Convert a checkpoint from TF1 to TF2, or back with --to=tf1.

Usage: lockstep convert SOURCE DEST [flags] [the program's flags]
       lockstep convert SOURCE DEST --model=FILE.py:FACTORY [flags]

DEST is a folder, or a prefix if its name has `.ckpt` in it. The program is detected; its flags
(--program=NAME --help lists them) give what names and shapes cannot tell. Anyone else's checkpoint
is converted under the names that it has, also to an .npz or .h5 file, or with --model into your
own model, also to a .weights.h5 file.
"""

import dataclasses
from collections.abc import Sequence

from converters.checkpoints.conversion import Conversion, ConvertOptions, convert
from converters.checkpoints.detect import belongs_to_a_program, program_of
from converters.checkpoints.mirroring import Mirror, MirrorOptions, is_archive, mirror
from converters.commands.forms import counted, refuse_other_flags, refuse_without
from converters.commands.shared import parse_with_program_flags
from converters.paths import open_checkpoint
from converters.porting.options import PortOptions
from converters.porting.porting import Port, port
from lockstep_common import cli, console
from lockstep_common.options import flag_specs, spell
from lockstep_common.settings import OutputOptions

Rows = list[tuple[str, str]]


def main(arguments: Sequence[str]) -> None:
    line, flags = parse_with_program_flags(
        arguments, __doc__, ConvertOptions, PortOptions, OutputOptions
    )
    source, destination = line.expect("SOURCE", "DEST")
    options = line.options(ConvertOptions)
    done: Conversion | Mirror | Port
    if "model" in line.values:
        implied = ["to"] if options.to == "tf2" else []
        refuse_other_flags(line, (PortOptions, OutputOptions), "with --model", implied)
        done = port(source, destination, line.options(PortOptions))
        text = _map_table(done) + "\n\n" + console.table(_port_rows(done))
    else:
        refuse_without(line, flag_specs(PortOptions).keys() - flag_specs(MirrorOptions), "--model")
        if is_archive(destination) or not _is_a_programs(source, options):
            done = _mirror(line, source, destination, options.program)
            text = console.table(_mirror_rows(done))
        else:
            refuse_without(line, ["ema"], "a checkpoint with averaged shadows")
            done = convert(source, destination, options, flags)
            text = console.table(_program_rows(done))
    if line.options(OutputOptions).json:
        console.say_json(dataclasses.asdict(done))
    else:
        console.say(text)


def _is_a_programs(source: str, options: ConvertOptions) -> bool:
    return bool(options.program) or belongs_to_a_program(open_checkpoint(source))


def _mirror(line: cli.CommandLine, source: str, destination: str, program: str) -> Mirror:
    if program:
        program_of(open_checkpoint(source), program)
    subject = destination if is_archive(destination) else f"{source}, which is no known program's"
    refuse_other_flags(line, (MirrorOptions, OutputOptions), f"to {subject}", ["program"])
    return mirror(source, destination, line.options(MirrorOptions))


def _program_rows(done: Conversion) -> Rows:
    rows = [
        ("program", done.program),
        ("from", str(done.source)),
        (f"to {done.kind.upper()}", str(done.destination)),
        ("position", f"step {done.position.step}, epoch {done.position.epoch}"),
        *((f"{role}s", counted(count, "tensor")) for role, count in done.tensors.items()),
        *(("assumed", f"--{name}={spell(value)}") for name, value in done.assumed.items()),
    ]
    if done.recalibrated_batches:
        rows.append(("recalibrated", f"over {done.recalibrated_batches} batches"))
    return rows


def _mirror_rows(done: Mirror) -> Rows:
    return [
        ("from", str(done.source)),
        (f"to {done.kind.upper()}", str(done.destination)),
        _step_row(done),
        *((f"{role}s", counted(count, "tensor")) for role, count in done.tensors.items()),
    ]


def _port_rows(done: Port) -> Rows:
    return [
        ("from", str(done.source)),
        ("to", str(done.destination)),
        _step_row(done),
        ("optimizer", done.optimizer or "no state carried over"),
        ("unused", ", ".join(done.unused) or "none of the checkpoint's weights"),
    ]


def _step_row(done: Mirror | Port) -> tuple[str, str]:
    return "step", done.step_source if done.step is None else f"{done.step} ({done.step_source})"


def _map_table(done: Port) -> str:
    rows = [
        (row.variable, list(row.shape), ", ".join(row.sources), row.matched_by, row.transform)
        for row in done.map
    ]
    return console.table(rows, ("variable", "shape", "from", "matched by", "as"))
