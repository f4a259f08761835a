"""Convert a checkpoint from TF1 to TF2, or back with --to=tf1.

Usage: lockstep convert SOURCE DEST [flags] [the program's flags]
       lockstep convert SOURCE DEST --model=FILE.py:FACTORY [flags]

DEST is a folder, or a prefix if its name has `.ckpt` in it. The program is detected; its flags
(--program=NAME --help lists them) give what names and shapes cannot tell. Anyone else's checkpoint
is converted under the names that it has, also to an .npz or .h5 file, or with --model into your
own model, also as a .keras or .weights.h5 file or --to=saved_model. With --model and --to=tf1, your
model goes back to TF1's names and layout. So does a folder that `port` or `migrate` wrote, and with
--to=saved_model that folder is exported for serving.
"""

import dataclasses

from converters.api import convert
from converters.checkpoints.conversion import Conversion, ConvertOptions
from converters.checkpoints.copying import CopyResult
from converters.commands.arguments import parse_with_program_flags
from converters.commands.results import counted
from converters.exporting import Export, ServingOptions
from converters.weights.filling import FilledModel
from converters.weights.options import ModelOptions
from lockstep_common import console
from lockstep_common.cli.options import spell
from lockstep_common.errors import listing
from lockstep_common.runs.settings import OutputOptions

Rows = list[tuple[str, str]]


def main(arguments: list[str]) -> None:
    shown = (ModelOptions, ConvertOptions, ServingOptions, OutputOptions)
    line, _ = parse_with_program_flags(arguments, __doc__, *shown)
    source, destination = line.expect("SOURCE", "DEST")
    is_for_a_model = "model" in line.values or line.values.get("to") == "saved_model"
    for options in (ModelOptions, OutputOptions) if is_for_a_model else shown:
        line.options(options)  # This names the flagfile and line of a wrong value.
    done = convert(source, destination, **{n: v for n, v in line.values.items() if n != "json"})
    if line.options(OutputOptions).json:
        console.say_json(dataclasses.asdict(done))
    elif isinstance(done, Export):
        console.say(_export_text(done))
    elif isinstance(done, FilledModel):
        console.say(_map_table(done) + "\n\n" + console.table(_port_rows(done)))
    else:
        rows = _mirror_rows(done) if isinstance(done, CopyResult) else _program_rows(done)
        console.say(console.table(rows))


def _export_text(done: Export) -> str:
    rows = [
        (
            name,
            ", ".join(f"{key} {shape}" for key, shape in own.inputs.items()),
            ", ".join(own.outputs),
            "free" if own.has_free_batch_size else "fixed",
        )
        for name, own in done.signatures.items()
    ]
    places = [("from", str(done.source)), ("to", f"{done.destination}, checked in a fresh process")]
    signatures = console.table(rows, ("signature", "inputs", "outputs", "batch size"))
    return f"{signatures}\n\n{console.table(places)}"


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


def _mirror_rows(done: CopyResult) -> Rows:
    return [
        ("from", str(done.source)),
        (f"to {done.kind.upper()}", str(done.destination)),
        _step_row(done),
        *((f"{role}s", counted(count, "tensor")) for role, count in done.tensors.items()),
    ]


def _port_rows(done: FilledModel) -> Rows:
    return [
        ("from", str(done.source)),
        ("to", str(done.destination)),
        _step_row(done),
        ("optimizer", done.optimizer or "no state carried over"),
        ("unused", ", ".join(done.unused) or "none of the checkpoint's weights"),
        ("left behind", listing(done.left_behind, 20) or "nothing"),
        ("saved as", ", ".join(done.saved_as)),
    ]


def _step_row(done: CopyResult | FilledModel) -> tuple[str, str]:
    return "step", done.step_source if done.step is None else f"{done.step} ({done.step_source})"


def _map_table(done: FilledModel) -> str:
    rows = [
        (row.variable, list(row.shape), ", ".join(row.sources), row.matched_by, row.transform)
        for row in done.map
    ]
    return console.table(rows, ("variable", "shape", "from", "matched by", "as"))
