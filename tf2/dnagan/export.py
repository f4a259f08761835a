"""Write a SavedModel that swaps attributes between encoded images and needs only TensorFlow.

Usage: python -m tf2.dnagan.export --checkpoint=CHECKPOINT --output=FOLDER [flags]
"""

from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.dnagan.settings import Settings
from lockstep_common.formats.guard import guarded
from lockstep_common.runs.settings import ExportOptions
from tf2.startup import load_tensorflow


@guarded()
def export(settings: Settings, destination: ExportOptions) -> Path:
    destination.require("output")
    settings.select_gpus()
    load_tensorflow()
    from tf2.checkpoints.writing import export_module
    from tf2.dnagan.editor import Editor

    editor = Editor(settings)
    return export_module(editor, editor.signatures(), destination)


def main(arguments: list[str]) -> None:
    destination, settings = cli.read(arguments, __doc__, ExportOptions, Settings)
    console.say(f"Wrote the SavedModel to {export(settings, destination)}")


if __name__ == "__main__":
    cli.launch(main)
