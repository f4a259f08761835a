"""Opening the checkpoint that a command's settings name, with TensorFlow imported late."""

from typing import TYPE_CHECKING

from lockstep_common.checkpoints.locate import find_checkpoint
from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.settings import Settings
from tf2.startup import load_tensorflow

if TYPE_CHECKING:
    from tf2.motivation.predictor import Predictor


def load_predictor(settings: Settings) -> tuple[Settings, "Predictor"]:
    """The settings with the checkpoint's sizes, and its model."""
    prefix = find_checkpoint(PROGRAM.checkpoint_to_use(settings))
    load_tensorflow()
    from tf2.checkpoints.reading import open_checkpoint
    from tf2.motivation.predictor import Predictor

    checkpoint = open_checkpoint(prefix)
    settings = PROGRAM.settings_for(settings, checkpoint)
    return settings, Predictor(settings, checkpoint)
