"""Report mAP and ranks 1, 5, 10 and 20 in a Session, and write rank.txt beside the checkpoint.

Usage: python -m legacy_tf1.reid.evaluate --dataset_dir=SETS [--checkpoint=CHECKPOINT] [flags]

Without --checkpoint or --model_name, it scores every run in --train_dir with `distri` in its name.
"""

from pathlib import Path

from legacy_tf1 import checkpoints
from legacy_tf1.compat import building, tf
from legacy_tf1.reid.model import pooled_features
from legacy_tf1.reid.utils import get_img_func
from lockstep_common import cli
from lockstep_common.reid import evaluation, naming
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.settings import Settings
from lockstep_common.runs.settings import OutputOptions


def evaluate(settings: Settings) -> list[evaluation.Evaluation]:
    return [_evaluate(path, settings) for path in evaluation.checkpoints_to_evaluate(settings)]


def _evaluate(path: str | Path, chosen: Settings) -> evaluation.Evaluation:
    checkpoint = checkpoints.open_checkpoint(path)
    settings = PROGRAM.settings_for(chosen, checkpoint)
    with building(tf.Graph()), tf.Session() as session:
        pixels = tf.placeholder(tf.float32, [None, None, None, 3])
        features = pooled_features(get_img_func(False, settings)(pixels))
        variables = checkpoints.by_name(tf.global_variables())
        if chosen.moving_average_decay:
            variables = {naming.shadow_name(name): v for name, v in variables.items()}
        checkpoints.restore(session, checkpoint, variables)
        return evaluation.evaluate_features(
            checkpoint.prefix, settings, lambda batch: session.run(features, {pixels: batch})
        )


def main(arguments: list[str]) -> None:
    output, settings = cli.read(arguments, __doc__, OutputOptions, Settings)
    evaluation.show(evaluate(settings), output.json)


if __name__ == "__main__":
    cli.launch(main)
