"""Lockstep's public functions, under the names of their commands.

Each raises `InputError` for wrong input. Importing this module does not import TensorFlow.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from converters.checkpoints import conversion
from converters.checkpoints.conversion import Conversion, ConvertOptions
from converters.checkpoints.copying import Mirror, MirrorOptions, is_archive, mirror
from converters.checkpoints.detect import belongs_to_a_program, program_of, warn_of_near_miss
from converters.checkpoints.inspection import inspect
from converters.compare.comparing import CompareOptions, compare
from converters.compare.differencing import DiffOptions, diff
from converters.compare.graph_tracing import GraphOptions, list_endpoints, trace_graph
from converters.compare.report import write_report
from converters.compare.tracing import TraceOptions, trace
from converters.datasets.preparation import prepare
from converters.demo import DemoOptions, demo
from converters.diagnosis.comparing import GraphCompareOptions, compare_graph
from converters.flags.command_line import convert_command as flags
from converters.flags.definitions.reading import read_definitions
from converters.flags.launch_script import rewrite_script
from converters.generate.names_file import port_folder_of
from converters.generate.porting import GenerateOptions, port
from converters.generate.returning import ReturnOptions, return_port
from converters.implementations import open_checkpoint
from converters.migration import MigrateOptions, migrate
from converters.old_scripts import AuditOptions, RunOptions, audit, run
from converters.porting import filling
from converters.porting.filling import Port, load_into
from converters.porting.options import PortOptions as ModelOptions
from converters.steps.comparing import StepCompareOptions, compare_step
from lockstep_common.cli.options import Options, flag_specs, refuse_other_flags, refuse_without
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import guarded
from tf2.startup import load_tensorflow

# fmt: off
__all__ = [
    "AuditOptions", "CompareOptions", "ConvertOptions", "DemoOptions", "DiffOptions",
    "GenerateOptions", "GraphCompareOptions", "GraphOptions", "InputError", "MigrateOptions",
    "ModelOptions", "RunOptions", "StepCompareOptions", "TraceOptions", "audit", "compare",
    "compare_graph", "compare_step", "convert", "demo", "diff", "flags", "inspect",
    "list_endpoints", "load_into", "migrate", "port", "prepare", "read_definitions",
    "rewrite_script", "run", "trace", "trace_graph", "write_report",
]
# fmt: on


@guarded()
def convert(
    source: str | Path,
    destination: str | Path,
    options: Options | None = None,
    program_flags: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Conversion | Mirror | Port:
    """Converts a checkpoint as `lockstep convert` does, or raises and writes nothing.

    Args:
      source: A prefix, one of a checkpoint's files, or its folder.
      destination: A folder, a prefix with `.ckpt` in its name, or an `.npz` or `.h5` file.
      options: `ConvertOptions`, or `ModelOptions` to fill your own model.
      program_flags: For one of the five programs, what names and shapes cannot tell.
      **flags: Any of the command's flags by name, such as `to="tf1"` or `model="port.py:build"`.

    Returns:
      What was written: for one of the five programs, for any other checkpoint, or for your model.
    """
    chosen = {n: v for n, v in options.values().items() if options.is_given(n)} if options else {}
    chosen |= {**(program_flags or {}), **flags}
    if "model" in chosen:
        refuse_other_flags(chosen, [ModelOptions], "with --model")
        if chosen.get("to") != "tf1":
            refuse_without(chosen, ["like"], "--to=tf1")
            return filling.port(source, destination, ModelOptions.from_values(chosen))
        load_tensorflow()
        from converters.porting.returning import return_to_tf1

        return return_to_tf1(source, destination, ModelOptions.from_values(chosen))
    if chosen.get("to") == "saved_model":
        raise InputError("--to=saved_model needs --model. `lockstep port` writes a model for you.")

    refuse_without(chosen, flag_specs(ModelOptions).keys() - flag_specs(MirrorOptions), "--model")
    if folder := port_folder_of(Path(source)):
        refuse_other_flags(chosen, [ReturnOptions], f"to {folder}, which `lockstep port` wrote")
        return return_port(folder, source, destination, ReturnOptions.from_values(chosen))
    own = {name: chosen[name] for name in chosen.keys() & flag_specs(ConvertOptions)}
    program, checkpoint = ConvertOptions.from_values(own).program, open_checkpoint(source)
    if checkpoint.packed_weights:
        raise InputError(
            f"{source} computes with {listing(checkpoint.packed_weights, 3)} in 8 bits, so a "
            "checkpoint would lack those weights. Convert the graph from before it was quantized."
        )
    if not is_archive(destination) and (program or belongs_to_a_program(checkpoint)):
        refuse_without(chosen, ["ema"], "a checkpoint with averaged shadows")
        rest = {name: value for name, value in chosen.items() if name not in own}
        return conversion.convert(source, destination, ConvertOptions.from_values(own), rest)

    if chosen.pop("program", ""):
        program_of(checkpoint, program)
    warn_of_near_miss(checkpoint)
    subject = destination if is_archive(destination) else f"{source}, which is no known program's"
    refuse_other_flags(chosen, [MirrorOptions], f"to {subject}")
    return mirror(source, destination, MirrorOptions.from_values(chosen))
