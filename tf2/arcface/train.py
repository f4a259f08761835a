"""Train the face embedding in TF2, from the start or from a TF1 or TF2 checkpoint.

Usage: python -m tf2.arcface.train --tfrecords=RECORDS --ckpt_save_dir=FOLDER [flags]
"""

import argparse

from lockstep_common import cli
from lockstep_common.arcface.settings import Settings
from lockstep_common.cli.script_flags import settings_from
from lockstep_common.runs.run import TrainingResult
from tf2.training.entry import train_program


def train(settings: Settings | argparse.Namespace) -> TrainingResult:
    """Trains the face embedding. Replaces the original's `train`, and takes its `args` too."""
    return train_program("arcface", settings_from(Settings, settings))


def main(arguments: list[str]) -> None:
    train(*cli.read(arguments, __doc__, Settings))


if __name__ == "__main__":
    cli.launch(main)
