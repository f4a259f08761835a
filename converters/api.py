"""Lockstep's public functions, under the names of their commands.

Each raises `InputError` for wrong input. Importing this module does not import TensorFlow.
"""

from pathlib import Path
from typing import Any

from converters.checkpoints import conversion
from converters.checkpoints.conversion import Conversion, ConvertOptions
from converters.checkpoints.copying import CopyOptions, CopyResult, copy_checkpoint, is_archive
from converters.checkpoints.detect import belongs_to_a_program, program_of, warn_of_near_miss
from converters.checkpoints.inspection import inspect
from converters.compare.compare_program import CompareOptions, compare
from converters.compare.diff import DiffOptions, diff
from converters.compare.forward.compare_graph import GraphCompareOptions, compare_graph
from converters.compare.report import write_report
from converters.compare.step.compare_step import StepCompareOptions, compare_step
from converters.compare.trace_graph import GraphOptions, list_endpoints, trace_graph
from converters.compare.trace_program import TraceOptions, trace
from converters.datasets.preparation import prepare
from converters.demo import DemoOptions, demo
from converters.exporting import Export, ServingOptions, export
from converters.flags.command_line import convert_command as flags
from converters.flags.definitions.reading import read_definitions
from converters.flags.launch_script import rewrite_script
from converters.generate.convert_back import (
    ReturnOptions,
    is_migrated_program,
    return_port,
    return_program,
)
from converters.generate.pipeline import GenerateOptions, port
from converters.generate.port_file import port_folder_of
from converters.implementations import open_checkpoint
from converters.migration import MigrateOptions, migrate
from converters.old_scripts import AuditOptions, RunOptions, audit, run
from converters.weights import filling
from converters.weights.filling import FilledModel, load_into
from converters.weights.options import ModelOptions as ModelOptions
from lockstep_common.cli.options import flag_specs, refuse_other_flags, refuse_without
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
    **flags: Any,
) -> Conversion | CopyResult | FilledModel | Export:
    """Converts a checkpoint as `lockstep convert` does, or raises and writes nothing.

    Args:
      source: A prefix, one of a checkpoint's files, or its folder.
      destination: A folder, a prefix with `.ckpt` in its name, or an `.npz` or `.h5` file.
      **flags: Any of the command's flags by name, such as `to="tf1"` or `model="port.py:build"`.

    Returns:
      What was written: for one of the five programs, any other checkpoint, your model, or serving.
    """
    if "model" in flags:
        refuse_other_flags(flags, [ModelOptions], "with --model")
        if flags.get("to") != "tf1":
            refuse_without(flags, ["like"], "--to=tf1")
            return filling.convert_into_model(source, destination, ModelOptions.from_values(flags))
        load_tensorflow()
        from converters.weights.to_tf1 import return_to_tf1

        return return_to_tf1(source, destination, ModelOptions.from_values(flags))
    if flags.get("to") == "saved_model":
        if is_migrated_program(Path(source)) or port_folder_of(Path(source)) == Path(source):
            refuse_other_flags(flags, [ServingOptions], f"to {source}, which Lockstep wrote")
            return export(Path(source), Path(destination), ServingOptions.from_values(flags))
        raise InputError("--to=saved_model needs --model. `lockstep port` writes a model for you.")

    refuse_without(flags, flag_specs(ModelOptions).keys() - flag_specs(CopyOptions), "--model")
    if is_migrated_program(Path(source)):
        refuse_other_flags(flags, [ReturnOptions], f"to {source}, which `lockstep migrate` wrote")
        return return_program(Path(source), destination, ReturnOptions.from_values(flags))
    if folder := port_folder_of(Path(source)):
        refuse_other_flags(flags, [ReturnOptions], f"to {folder}, which `lockstep port` wrote")
        return return_port(folder, source, destination, ReturnOptions.from_values(flags))
    own = {name: flags[name] for name in flags.keys() & flag_specs(ConvertOptions)}
    program, checkpoint = ConvertOptions.from_values(own).program, open_checkpoint(source)
    if checkpoint.packed_weights:
        raise InputError(
            f"{source} computes with {listing(checkpoint.packed_weights, 3)} in 8 bits, so a "
            "checkpoint would lack those weights. Convert the graph from before it was quantized."
        )
    if not is_archive(destination) and (program or belongs_to_a_program(checkpoint)):
        refuse_without(flags, ["ema"], "a checkpoint with averaged shadows")
        rest = {name: value for name, value in flags.items() if name not in own}
        return conversion.convert(source, destination, ConvertOptions.from_values(own), rest)

    if flags.pop("program", ""):
        program_of(checkpoint, program)
    warn_of_near_miss(checkpoint)
    subject = destination if is_archive(destination) else f"{source}, which is no known program's"
    refuse_other_flags(flags, [CopyOptions], f"to {subject}")
    return copy_checkpoint(source, destination, CopyOptions.from_values(flags))
