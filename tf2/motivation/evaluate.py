"""Score a TF1 or TF2 checkpoint on the whole test list, with true labels and chained.

Usage: python -m tf2.motivation.evaluate [--data_dir=FOLDER] [--checkpoint=CHECKPOINT] [flags]
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from lockstep_common import cli
from lockstep_common.checkpoints.locate import find_checkpoint
from lockstep_common.motivation import evaluation
from lockstep_common.motivation.examples import open_split
from lockstep_common.motivation.program import PROGRAM
from lockstep_common.motivation.settings import HEADS, INPUTS, Settings
from lockstep_common.runs.settings import OutputOptions, SkipOptions
from lockstep_common.tensors import Array, Feed
from tf2.startup import load_tensorflow

if TYPE_CHECKING:
    from tf2.motivation.predictor import Predictor


def load_predictor(settings: Settings) -> tuple[Settings, "Predictor"]:
    """Returns the settings with the checkpoint's sizes, and its model."""
    prefix = find_checkpoint(PROGRAM.checkpoint_to_use(settings))
    load_tensorflow()
    from tf2.checkpoints.reading import open_checkpoint
    from tf2.motivation.predictor import Predictor

    checkpoint = open_checkpoint(prefix)
    settings = PROGRAM.settings_for(settings, checkpoint)
    return settings, Predictor(settings, checkpoint)


def evaluate(settings: Settings, skip_bad: bool = False) -> evaluation.Evaluation:
    settings, predictor = load_predictor(settings)
    _, examples = open_split(settings, "test", skip_bad=skip_bad)
    with_labels = _scorer(predictor.with_labels, *INPUTS.values(), "sc_labels", "ac_labels")
    return evaluation.score(examples, with_labels, _scorer(predictor.chained, *INPUTS.values()))


def _scorer(classify: Callable[..., Mapping[str, Any]], *names: str) -> evaluation.Scorer:
    def scores(batch: Feed) -> dict[str, Array]:
        found = classify(**{name: batch[name] for name in names})
        return {head: found[f"{head}_scores"].numpy() for head in HEADS}

    return scores


def main(arguments: list[str]) -> None:
    skipping, output, settings = cli.read(arguments, __doc__, SkipOptions, OutputOptions, Settings)
    evaluation.show(evaluate(settings, skipping.skip_bad), output.json)


if __name__ == "__main__":
    cli.launch(main)
