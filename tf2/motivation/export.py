"""Write a SavedModel that turns sentence vectors into classes and needs only TensorFlow.

Usage: python -m tf2.motivation.export --checkpoint=CHECKPOINT --output=FOLDER [flags]
"""

from collections.abc import Sequence
from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.motivation.settings import Settings
from lockstep_common.settings import ExportOptions
from tf2.motivation.loading import load_predictor


def export(settings: Settings, destination: ExportOptions) -> Path:
    destination.require("output")
    _, predictor = load_predictor(settings)
    from tf2.checkpoints.saved_model import export_module

    return export_module(predictor, predictor.signatures(), destination)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, ExportOptions, Settings)
    line.expect()
    folder = export(line.options(Settings), line.options(ExportOptions))
    console.say(f"Wrote the SavedModel to {folder}")


if __name__ == "__main__":
    cli.launch(main)
