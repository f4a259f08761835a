"""Write a SavedModel that turns encoded faces into embeddings and needs only TensorFlow.

Usage: python -m tf2.arcface.export --checkpoint=CHECKPOINT --output=FOLDER
"""

from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.arcface.settings import Settings
from lockstep_common.formats.guard import guarded
from lockstep_common.runs.settings import ExportOptions
from tf2.startup import load_tensorflow


@guarded()
def export(settings: Settings, destination: ExportOptions) -> Path:
    destination.require("output")
    load_tensorflow()
    from tf2.arcface.embedder import Embedder
    from tf2.checkpoints.writing import export_module

    embedder = Embedder(settings)
    return export_module(embedder, {"serving_default": embedder.__call__}, destination)


def main(arguments: list[str]) -> None:
    destination, settings = cli.read(arguments, __doc__, ExportOptions, Settings)
    console.say(f"Wrote the SavedModel to {export(settings, destination)}")


if __name__ == "__main__":
    cli.launch(main)
