"""Write the five likeliest scenes, actions and motivations for each line of a list.

Usage: python -m tf2.motivation.predict [--checkpoint=CHECKPOINT] [--data_dir=FOLDER]
           [--test_list=LIST | --vectors=FILE.npz] [--json]

No label is read: each head is conditioned on the scores of those before it.
"""

import dataclasses
from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.errors import InputError
from lockstep_common.motivation.arrays import read_class_names, with_class_counts
from lockstep_common.motivation.examples import Examples, every_row, open_split
from lockstep_common.motivation.settings import HEADS, PredictOptions, Settings
from lockstep_common.runs.settings import OutputOptions
from tf2.motivation.evaluate import load_predictor


@dataclasses.dataclass(frozen=True)
class Guess:
    label: int
    score: float
    name: str
    """The class's commonest phrase, if `--data_dir` is a folder that `prepare` wrote."""


@dataclasses.dataclass(frozen=True)
class Prediction:
    """Each head's guesses, the likeliest first."""

    image: str
    row: int
    sc: list[Guess]
    ac: list[Guess]
    mc: list[Guess]


def predict(settings: Settings, options: PredictOptions | None = None) -> list[Prediction]:
    options = options or PredictOptions()
    if options.vectors and settings.is_given("test_list"):
        raise InputError("--vectors predicts every row of its file. Drop it or --test_list.")
    settings, predictor = load_predictor(settings)
    examples = _examples(settings, options)
    names = read_class_names(Path(settings.data_dir))
    guesses: dict[str, list[list[Guess]]] = {head: [] for head in HEADS}
    for batch in console.progress(examples.in_order(), unit="batch"):
        found = {name: t.numpy().tolist() for name, t in predictor.chained(**batch).items()}
        for head in HEADS:
            best = zip(found[f"{head}_top_classes"], found[f"{head}_top_scores"], strict=True)
            guesses[head] += [_guesses(*row, names.get(head)) for row in best]
    columns = (examples.images, examples.rows.tolist(), *guesses.values())
    return [Prediction(*row) for row in zip(*columns, strict=True)]


def _examples(settings: Settings, options: PredictOptions) -> Examples:
    if not options.vectors:
        return open_split(settings, "test", labelled=False, skip_bad=options.skip_bad)[1]
    examples = every_row(Path(options.vectors), options.skip_bad)
    # Both refuse what does not fit the checkpoint: the vectors' width, and the class names.
    with_class_counts(settings.adopt({"input_size": examples.width}, options.vectors))
    return examples


def _guesses(labels: list[int], scores: list[float], names: list[str] | None) -> list[Guess]:
    return [
        Guess(label, score, names[label] if names else "")
        for label, score in zip(labels, scores, strict=True)
    ]


def _cell(guesses: list[Guess]) -> str:
    return "; ".join(f"{guess.name or guess.label} ({guess.score:.2f})" for guess in guesses)


def main(arguments: list[str]) -> None:
    options, output, settings = cli.read(
        arguments, __doc__, PredictOptions, OutputOptions, Settings
    )
    predictions = predict(settings, options)
    if output.json:
        console.say_json([dataclasses.asdict(prediction) for prediction in predictions])
    else:
        rows = [(p.image, p.row, *map(_cell, (p.sc, p.ac, p.mc))) for p in predictions]
        console.say(console.table(rows, ("image", "row", *HEADS.values())))


if __name__ == "__main__":
    cli.launch(main)
