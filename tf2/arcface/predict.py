"""Score two faces against each other, or write the embeddings of any number.

Usage: python -m tf2.arcface.predict --checkpoint=CHECKPOINT [--threshold=T] FIRST SECOND
       python -m tf2.arcface.predict --checkpoint=CHECKPOINT --output=FILE.npz IMAGE...
"""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lockstep_common import cli, console
from lockstep_common.arcface.records import encoded_face
from lockstep_common.arcface.settings import PredictionOptions, Settings
from lockstep_common.arcface.verification import squared_distances
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_output_file, guarded, note_inputs
from lockstep_common.formats.images import readable_images
from lockstep_common.formats.outputs import staged_file
from lockstep_common.runs.settings import OutputOptions
from lockstep_common.tensors import Array
from tf2.startup import load_tensorflow

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Prediction:
    paths: list[str]
    embeddings: Array
    """`[images, 512]`, each of unit length."""
    scores: dict[str, Any]
    """For two images, `squared_distance`, `cosine` and, given a threshold, `same_person`."""


@guarded()
def predict(
    settings: Settings, paths: Sequence[str | Path], options: PredictionOptions | None = None
) -> Prediction:
    options = options or PredictionOptions()
    if not paths:
        raise InputError("No image was given. Name one or more image files after the flags.")
    if options.output:
        note_inputs(*paths)
        check_output_file(Path(options.output), options.force)
    read = functools.partial(encoded_face, resize=options.resize)
    paths = readable_images(paths, options.skip_bad, read)
    load_tensorflow()
    from tf2.arcface.embedder import Embedder

    embedder, size = Embedder(settings), settings.batch_size
    firsts = console.progress(range(0, len(paths), size), unit="batch")
    batches = ([read(Path(path)) for path in paths[first : first + size]] for first in firsts)
    embeddings = np.concatenate([embedder.embed(faces) for faces in batches])
    names = [str(path) for path in paths]
    if options.output:
        with staged_file(Path(options.output)) as staged, open(staged, "wb") as file:
            np.savez(file, format_version=FORMAT_VERSION, paths=names, embeddings=embeddings)
    return Prediction(names, embeddings, _scores(embeddings, options.threshold))


def _scores(embeddings: Array, threshold: float | None) -> dict[str, Any]:
    if len(embeddings) != 2:
        return {}
    distance = float(squared_distances(embeddings)[0])
    scores = {"squared_distance": distance, "cosine": 1 - distance / 2}
    return scores if threshold is None else scores | {"same_person": distance < threshold}


def main(arguments: list[str]) -> None:
    line = cli.parse(arguments, __doc__, PredictionOptions, OutputOptions, Settings)
    options, as_json = line.options(PredictionOptions), line.options(OutputOptions).json
    if len(line.words) != 2 and not (options.output or as_json):
        raise InputError("Name two images to score, or pass --output or --json for embeddings.")
    if not (options.output or as_json):
        options = options.updated(skip_bad=False)  # A score needs both.
    found = predict(line.options(Settings), line.words, options)
    if as_json:
        console.say_json(
            {"paths": found.paths, **found.scores, "embeddings": found.embeddings.tolist()}
        )
        return
    rows = [
        (name.replace("_", " "), value if isinstance(value, bool) else f"{value:.4f}")
        for name, value in found.scores.items()
    ]
    if options.output:
        rows.append(("embeddings", f"{len(found.paths)} in {options.output}"))
    console.say(console.table(rows))


if __name__ == "__main__":
    cli.launch(main)
