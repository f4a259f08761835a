"""Train the face embedding in TF2, from the start or from a TF1 or TF2 checkpoint.

Usage: python -m tf2.arcface.train --tfrecords=RECORDS --ckpt_save_dir=FOLDER [flags]
"""

from collections.abc import Sequence

from lockstep_common import cli
from lockstep_common.arcface.settings import Settings
from lockstep_common.run import TrainingResult
from tf2.training.entry import train_program


def train(settings: Settings) -> TrainingResult:
    return train_program("arcface", settings)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    line.expect()
    train(line.options(Settings))


if __name__ == "__main__":
    cli.launch(main)
