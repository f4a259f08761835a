"""Read the word in each image file, of any size and mode.

Usage: python -m tf2.ocr.predict --checkpoint=CHECKPOINT [--json] IMAGE...
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lockstep_common import cli, console
from lockstep_common.errors import InputError
from lockstep_common.formats.images import read_rgb, readable_images
from lockstep_common.ocr.settings import ReadingOptions, Settings
from lockstep_common.runs.settings import OutputOptions, SkipOptions
from tf2.startup import load_tensorflow


@dataclasses.dataclass(frozen=True)
class Prediction:
    path: str
    text: str
    confidence: float
    """The model's probability of the text (beam) or of its likeliest path (greedy)."""


def predict(
    settings: Settings,
    paths: Sequence[str | Path],
    options: ReadingOptions | None = None,
    skip_bad: bool = False,
) -> list[Prediction]:
    """Reads the word in each image by itself, so that its text does not depend on the others."""
    if not paths:
        raise InputError("No image was given. Name one or more image files after the flags.")
    paths = readable_images(paths, skip_bad)
    load_tensorflow()
    from tf2.ocr.reader import Reader

    reader = Reader(settings, options or ReadingOptions())
    predictions = []
    for path in console.progress(paths, unit="image"):
        found = reader.read_pixels(np.asarray(read_rgb(Path(path))))
        text = found["text"].numpy().decode()
        predictions.append(Prediction(str(path), text, float(found["confidence"])))
    return predictions


def main(arguments: list[str]) -> None:
    line = cli.parse(arguments, __doc__, ReadingOptions, SkipOptions, OutputOptions, Settings)
    skip_bad = line.options(SkipOptions).skip_bad
    predictions = predict(
        line.options(Settings), line.words, line.options(ReadingOptions), skip_bad
    )
    if line.options(OutputOptions).json:
        console.say_json([dataclasses.asdict(prediction) for prediction in predictions])
    else:
        rows = [(p.path, p.text, f"{p.confidence:.3f}") for p in predictions]
        console.say(console.table(rows, ("path", "text", "confidence")))


if __name__ == "__main__":
    cli.launch(main)
