"""Write a SavedModel that turns pixels or image files into features and needs only TensorFlow.

Usage: python -m tf2.reid.export --checkpoint=CHECKPOINT --output=FOLDER [flags]
"""

from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.formats.guard import guarded
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.settings import Settings
from lockstep_common.runs.settings import ExportOptions
from tf2.startup import load_tensorflow


@guarded()
def export(settings: Settings, destination: ExportOptions) -> Path:
    destination.require("output")
    load_tensorflow()
    from tf2.checkpoints.writing import export_module
    from tf2.reid.describer import Describer

    describer = Describer(PROGRAM.checkpoint_to_use(settings), settings)
    signatures = {"serving_default": describer.__call__, "from_encoded": describer.from_encoded}
    return export_module(describer, signatures, destination)


def main(arguments: list[str]) -> None:
    destination, settings = cli.read(arguments, __doc__, ExportOptions, Settings)
    console.say(f"Wrote the SavedModel to {export(settings, destination)}")


if __name__ == "__main__":
    cli.launch(main)
