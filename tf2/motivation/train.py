"""Train the three classifiers in TF2, from the start or from a TF1 or TF2 checkpoint.

Usage: python -m tf2.motivation.train [--data_dir=FOLDER] [--checkpoint=START] [flags]
"""

from collections.abc import Sequence

from lockstep_common import cli
from lockstep_common.motivation.settings import Settings
from lockstep_common.run import TrainingResult
from tf2.training.entry import train_program


def train(settings: Settings) -> TrainingResult:
    return train_program("motivation", settings)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    line.expect()
    train(line.options(Settings))


if __name__ == "__main__":
    cli.launch(main)
