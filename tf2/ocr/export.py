"""Write a SavedModel that turns encoded images into text and needs only TensorFlow.

Usage: python -m tf2.ocr.export --checkpoint=CHECKPOINT --output=FOLDER [flags]
"""

from collections.abc import Sequence
from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.ocr.settings import ReadingOptions, Settings
from lockstep_common.settings import ExportOptions
from tf2.startup import load_tensorflow


def export(
    settings: Settings, destination: ExportOptions, options: ReadingOptions | None = None
) -> Path:
    destination.require("output")
    load_tensorflow()
    from tf2.checkpoints.saved_model import export_module
    from tf2.ocr.reader import Reader

    reader = Reader(settings, options or ReadingOptions())
    return export_module(reader, {"serving_default": reader.__call__}, destination)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, ExportOptions, ReadingOptions, Settings)
    line.expect()
    folder = export(
        line.options(Settings), line.options(ExportOptions), line.options(ReadingOptions)
    )
    console.say(f"Wrote the SavedModel to {folder}")


if __name__ == "__main__":
    cli.launch(main)
