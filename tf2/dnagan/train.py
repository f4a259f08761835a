"""Train DNA-GAN in TF2, from the start or from a TF1 or TF2 checkpoint.

Usage: python -m tf2.dnagan.train --attributes=Bangs,Smiling --data_dir=FOLDER [flags]
"""

from lockstep_common import cli
from lockstep_common.dnagan.settings import Settings
from lockstep_common.runs.run import TrainingResult
from tf2.training.entry import train_program


def train(settings: Settings) -> TrainingResult:
    """Trains DNA-GAN. Replaces `legacy_tf1.dnagan.train.run_training`."""
    settings.select_gpus()
    return train_program("dnagan", settings)


def main(arguments: list[str]) -> None:
    train(*cli.read(arguments, __doc__, Settings))


if __name__ == "__main__":
    cli.launch(main)
