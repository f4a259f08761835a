"""Train one stage of person re-identification in TF2. Checkpoints may be TF1 or TF2.

Usage: python -m tf2.reid.train --model_name=MODEL --dataset_dir=SETS [flags]
"""

from collections.abc import Sequence

from lockstep_common import cli
from lockstep_common.reid.settings import Settings
from lockstep_common.run import TrainingResult
from tf2.training.entry import train_program


def train(settings: Settings) -> TrainingResult:
    return train_program("reid", settings)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, Settings)
    line.expect()
    train(line.options(Settings))


if __name__ == "__main__":
    cli.launch(main)
