"""Verify pairs of faces with a TF1 or TF2 checkpoint, in ten folds.

Usage: python -m tf2.arcface.evaluate --datasets=PAIRS --checkpoint=CHECKPOINT [flags]
"""

from lockstep_common import cli
from lockstep_common.arcface.evaluation import Embed, Evaluation, evaluate_with, show
from lockstep_common.arcface.settings import EvaluationOptions, Settings
from lockstep_common.runs.settings import OutputOptions
from tf2.startup import load_tensorflow


def evaluate(settings: Settings, options: EvaluationOptions) -> Evaluation:
    return evaluate_with(_load, settings, options)


def _load(settings: Settings, batch_statistics: bool) -> Embed:
    load_tensorflow()
    from tf2.arcface.embedder import Embedder

    return Embedder(settings, batch_statistics).embed


def main(arguments: list[str]) -> None:
    options, output, settings = cli.read(
        arguments, __doc__, EvaluationOptions, OutputOptions, Settings
    )
    show(evaluate(settings, options), output.json)


if __name__ == "__main__":
    cli.launch(main)
