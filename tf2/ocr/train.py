"""Train the word recogniser in TF2, from the start or from a TF1 or TF2 checkpoint.

Usage: python -m tf2.ocr.train --train_dir=RECORDS [--checkpoint=START] [flags]
"""

from lockstep_common import cli
from lockstep_common.ocr.settings import Settings
from lockstep_common.runs.run import TrainingResult
from tf2.training.entry import train_program


def train(settings: Settings) -> TrainingResult:
    """Trains the word recogniser. Replaces the original's `run_training`."""
    return train_program("ocr", settings)


def main(arguments: list[str]) -> None:
    train(*cli.read(arguments, __doc__, Settings))


if __name__ == "__main__":
    cli.launch(main)
