"""Write a SavedModel that turns sentence vectors into classes and needs only TensorFlow.

Usage: python -m tf2.motivation.export --checkpoint=CHECKPOINT --output=FOLDER [flags]
"""

from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.formats.guard import guarded
from lockstep_common.motivation.settings import Settings
from lockstep_common.runs.settings import ExportOptions
from tf2.motivation.evaluate import load_predictor


@guarded()
def export(settings: Settings, destination: ExportOptions) -> Path:
    destination.require("output")
    _, predictor = load_predictor(settings)
    from tf2.checkpoints.writing import export_module

    return export_module(predictor, predictor.signatures(), destination)


def main(arguments: list[str]) -> None:
    destination, settings = cli.read(arguments, __doc__, ExportOptions, Settings)
    console.say(f"Wrote the SavedModel to {export(settings, destination)}")


if __name__ == "__main__":
    cli.launch(main)
