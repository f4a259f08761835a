"""Write a SavedModel that swaps attributes between encoded images and needs only TensorFlow.

Usage: python -m tf2.dnagan.export --checkpoint=CHECKPOINT --output=FOLDER [flags]
"""

from collections.abc import Sequence
from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.dnagan.settings import Settings
from lockstep_common.settings import ExportOptions
from tf2.startup import load_tensorflow


def export(settings: Settings, destination: ExportOptions) -> Path:
    destination.require("output")
    settings.select_gpus()
    load_tensorflow()
    from tf2.checkpoints.saved_model import export_module
    from tf2.dnagan.editor import Editor

    editor = Editor(settings)
    return export_module(editor, editor.signatures(), destination)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, ExportOptions, Settings)
    line.expect()
    folder = export(line.options(Settings), line.options(ExportOptions))
    console.say(f"Wrote the SavedModel to {folder}")


if __name__ == "__main__":
    cli.launch(main)
