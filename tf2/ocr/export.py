"""Write a SavedModel that turns encoded images into text and needs only TensorFlow.

Usage: python -m tf2.ocr.export --checkpoint=CHECKPOINT --output=FOLDER [flags]
"""

from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.formats.guard import guarded
from lockstep_common.ocr.settings import ReadingOptions, Settings
from lockstep_common.runs.settings import ExportOptions
from tf2.startup import load_tensorflow


@guarded()
def export(
    settings: Settings, destination: ExportOptions, options: ReadingOptions | None = None
) -> Path:
    destination.require("output")
    load_tensorflow()
    from tf2.checkpoints.writing import export_module
    from tf2.ocr.reader import Reader

    reader = Reader(settings, options or ReadingOptions())
    return export_module(reader, {"serving_default": reader.__call__}, destination)


def main(arguments: list[str]) -> None:
    destination, options, settings = cli.read(
        arguments, __doc__, ExportOptions, ReadingOptions, Settings
    )
    console.say(f"Wrote the SavedModel to {export(settings, destination, options)}")


if __name__ == "__main__":
    cli.launch(main)
