"""Train the three classifiers in TF2, from the start or from a TF1 or TF2 checkpoint.

Usage: python -m tf2.motivation.train [--data_dir=FOLDER] [--checkpoint=START] [flags]
"""

from lockstep_common import cli
from lockstep_common.motivation.settings import Settings
from lockstep_common.runs.run import TrainingResult
from tf2.training.entry import train_program


def train(settings: Settings) -> TrainingResult:
    """Trains the three classifiers. Replaces the original's `run_training`."""
    return train_program("motivation", settings)


def main(arguments: list[str]) -> None:
    train(*cli.read(arguments, __doc__, Settings))


if __name__ == "__main__":
    cli.launch(main)
