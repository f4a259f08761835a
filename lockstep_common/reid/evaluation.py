"""Scores checkpoints on the query and gallery sets, given a path's feature extractor."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from lockstep_common import console
from lockstep_common.checkpoints.locate import latest_checkpoint
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import holding
from lockstep_common.formats.outputs import staged_file
from lockstep_common.reid import naming, retrieval
from lockstep_common.reid.image_sets import GALLERY, QUERY, ImageSet
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.retrieval import RANKS, Scores, Sightings
from lockstep_common.reid.settings import FEATURES, Settings
from lockstep_common.tensors import Array

_RANK_FILES = {"standard": "rank.txt", "original": "rank_original_protocol.txt"}


@dataclasses.dataclass(frozen=True)
class Evaluation:
    checkpoint: Path
    scores: dict[str, Scores]
    """By protocol: `standard`, and `original` unless it leaves no query a match."""


def checkpoints_to_evaluate(settings: Settings) -> list[str | Path]:
    """Returns the checkpoint that the flags name, or else that of every distribution model."""
    root = Path(settings.train_dir)
    names_a_run = settings.checkpoint or settings.sub_dir or settings.is_given("model_name")
    if names_a_run or latest_checkpoint(root):
        return [PROGRAM.checkpoint_to_use(settings)]
    runs = [folder for folder in sorted(root.glob("*")) if latest_checkpoint(folder)]
    found: list[str | Path] = [folder for folder in runs if "distri" in folder.name]
    if not found:
        example = f", such as --checkpoint={runs[0]}" if runs else ""
        raise InputError(
            f"{root} holds no run with `distri` in its name. Check --train_dir, or name a "
            f"checkpoint{example}."
        )
    return found


def evaluate_features(
    checkpoint: Path, settings: Settings, features_of: Callable[[Array], Array]
) -> Evaluation:
    """Scores the unit-length features of batches of pixels, and writes the rank files."""
    sets = [ImageSet(naming.set_path(settings, name)) for name in (QUERY, GALLERY)]
    query, gallery = (_sightings(images, settings.batch_size, features_of) for images in sets)
    check_finite(checkpoint, query.features, gallery.features)
    evaluation = Evaluation(checkpoint, retrieval.score(query, gallery))
    try:
        for protocol, scores in evaluation.scores.items():
            path = checkpoint.parent / _RANK_FILES[protocol]
            if path.is_file() and not holding(b'"rank1"')(path):
                raise InputError(f"{path} holds something else. Rename it.")
            with staged_file(path) as staged:
                texts = {name: str(value) for name, value in _figures(scores).items()}
                staged.write_text(json.dumps(texts) + "\n")
    except InputError as error:  # The figures took long, and are still worth printing.
        console.warn(f"rank.txt was not written. {error}")
    return evaluation


def check_finite(checkpoint: Path, *features: Array) -> None:
    if not all(np.isfinite(block).all() for block in features):
        raise InputError(
            f"{checkpoint} gives features with NaN or infinity, so its training diverged. "
            "Look at it with `lockstep inspect`, and use an earlier one."
        )


def show(evaluations: Sequence[Evaluation], as_json: bool) -> None:
    if as_json:
        console.say_json(
            [
                {"checkpoint": e.checkpoint}
                | {name: _figures(s) | _further_figures(s) for name, s in e.scores.items()}
                for e in evaluations
            ]
        )
        return
    headers = ("protocol", "queries", "mAP", *(f"rank {rank}" for rank in RANKS), "Market's mAP")
    for evaluation in evaluations:
        rows = [
            (
                protocol,
                scores.queries,
                *(f"{value:.2%}" for value in _figures(scores).values()),
                f"{scores.market_mean_average_precision:.2%}",
            )
            for protocol, scores in evaluation.scores.items()
        ]
        console.say(f"{evaluation.checkpoint}\n{console.table(rows, headers)}\n")
    console.say("The original's protocol drops the distractors, which flatters the result.")
    console.say("Market's mAP takes trapezoids, as that data set's own script does.")


def _sightings(
    images: ImageSet, batch_size: int, features_of: Callable[[Array], Array]
) -> Sightings:
    features = np.empty((len(images), FEATURES), np.float32)
    starts = console.progress(range(0, len(images), batch_size), unit="batch")
    for start, pixels in zip(starts, images.in_order(batch_size), strict=True):
        features[start : start + batch_size] = features_of(pixels)
    return Sightings(features, images.identities, images.cameras)


def _figures(scores: Scores) -> dict[str, float]:
    ranks = {f"rank{rank}": share for rank, share in scores.cmc.items()}
    return {"map": scores.mean_average_precision, **ranks}


def _further_figures(scores: Scores) -> dict[str, float]:
    return {"queries": scores.queries, "map_market": scores.market_mean_average_precision}
