"""Train DNA-GAN in TF2, from the start or from a TF1 or TF2 checkpoint.

Usage: python -m tf2.dnagan.train --attributes=Bangs,Smiling --data_dir=FOLDER [flags]
"""

from collections.abc import Sequence

from lockstep_common import cli
from lockstep_common.dnagan.settings import Settings
from lockstep_common.run import TrainingResult
from tf2.training.entry import train_program


def train(settings: Settings) -> TrainingResult:
    settings.select_gpus()
    return train_program("dnagan", settings)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    line.expect()
    train(line.options(Settings))


if __name__ == "__main__":
    cli.launch(main)
