"""Report mAP and ranks 1, 5, 10 and 20 of TF1 or TF2 checkpoints, and write rank.txt beside each.

Usage: python -m tf2.reid.evaluate --dataset_dir=SETS [--checkpoint=CHECKPOINT] [flags]

Without --checkpoint or --model_name, it scores every run in --train_dir with `distri` in its name.
"""

from pathlib import Path

from lockstep_common import cli
from lockstep_common.reid import evaluation
from lockstep_common.reid.settings import Settings
from lockstep_common.runs.settings import OutputOptions
from tf2.startup import load_tensorflow


def evaluate(settings: Settings) -> list[evaluation.Evaluation]:
    return [_evaluate(path, settings) for path in evaluation.checkpoints_to_evaluate(settings)]


def _evaluate(path: str | Path, settings: Settings) -> evaluation.Evaluation:
    load_tensorflow()
    from tf2.reid.describer import Describer

    describe = Describer(path, settings, with_uncertainty=False)
    return evaluation.evaluate_features(
        describe.prefix, describe.settings, lambda pixels: describe(pixels)["feature"].numpy()
    )


def main(arguments: list[str]) -> None:
    output, settings = cli.read(arguments, __doc__, OutputOptions, Settings)
    evaluation.show(evaluate(settings), output.json)


if __name__ == "__main__":
    cli.launch(main)
