"""Writing SavedModels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from lockstep_common.files import reporting_write_errors, staged_folder
from lockstep_common.settings import ExportOptions


def export_module(module: tf.Module, signatures: Mapping[str, Any], options: ExportOptions) -> Path:
    """Writes the folder whole or not at all."""
    options.require("output")
    folder = Path(options.output)
    with (
        staged_folder(folder, force=options.force) as staged,
        reporting_write_errors(tf.errors.OpError, folder),
    ):
        tf.saved_model.save(module, str(staged), signatures=dict(signatures))
    return folder
