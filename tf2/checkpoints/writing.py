"""Writes variables as a checkpoint of either kind, and a module as a SavedModel."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from lockstep_common.checkpoints.names import NAME_MAP_EDGE
from lockstep_common.formats.guard import check_readable_by_tensorflow, refuse_inputs
from lockstep_common.formats.outputs import reporting_write_errors, staged_folder
from lockstep_common.runs.settings import ExportOptions
from tf2.checkpoints.name_map import saveable


def export_module(module: tf.Module, signatures: Mapping[str, Any], options: ExportOptions) -> Path:
    """Writes the folder whole or not at all."""
    options.require("output")
    folder = Path(options.output)
    check_readable_by_tensorflow(folder)
    refuse_inputs(*folder.glob("variables/variables.*"))  # Before the slow tracing.
    with (
        staged_folder(
            folder, force=options.force, outdates=["variables/variables.data-*"]
        ) as staged,
        reporting_write_errors(tf.errors.OpError, folder),
    ):
        tf.saved_model.save(module, str(staged), signatures=dict(signatures))
    return folder


def write_tf2(prefix: Path, variables: Mapping[str, tf.Variable], model: tf.Module | None) -> None:
    """Writes a checkpoint that `tf.train.Checkpoint(model=model)` restores.

    The name map is attached first, so the keys follow the TF1 names and stay the same however
    the model's classes are rearranged.
    """
    root = tf.train.Checkpoint(**{NAME_MAP_EDGE: {n: saveable(v) for n, v in variables.items()}})
    if model is not None:
        root.model = model
    with reporting_write_errors(tf.errors.OpError, prefix):
        root.write(str(prefix))
