"""Score a TF1 or TF2 checkpoint on the whole test list, with true labels and chained.

Usage: python -m tf2.motivation.evaluate [--data_dir=FOLDER] [--checkpoint=CHECKPOINT] [flags]
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lockstep_common import cli
from lockstep_common.bad_items import SkipOptions
from lockstep_common.motivation import evaluation
from lockstep_common.motivation.examples import open_split
from lockstep_common.motivation.settings import HEADS, INPUTS, Settings
from lockstep_common.settings import OutputOptions
from lockstep_common.tensors import Array, Feed
from tf2.motivation.loading import load_predictor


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


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, SkipOptions, OutputOptions, Settings)
    line.expect()
    result = evaluate(line.options(Settings), line.options(SkipOptions).skip_bad)
    evaluation.show(result, line.options(OutputOptions).json)


if __name__ == "__main__":
    cli.launch(main)
