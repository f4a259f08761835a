"""Train one stage of person re-identification in TF2. Checkpoints may be TF1 or TF2.

Usage: python -m tf2.reid.train --model_name=MODEL --dataset_dir=SETS [flags]
"""

from lockstep_common import cli
from lockstep_common.reid.settings import Settings
from lockstep_common.runs.run import TrainingResult
from tf2.training.entry import train_program


def train(settings: Settings) -> TrainingResult:
    """Trains one stage. Replaces `legacy_tf1.reid.train.run_training`."""
    return train_program("reid", settings)


def main(arguments: list[str]) -> None:
    train(*cli.read(arguments, __doc__, Settings))


if __name__ == "__main__":
    cli.launch(main)
