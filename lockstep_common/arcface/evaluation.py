"""Evaluates on pairs of faces, given a path's way of embedding them."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from lockstep_common import console
from lockstep_common.arcface.pairs import read_pairs
from lockstep_common.arcface.settings import EvaluationOptions, Settings
from lockstep_common.arcface.verification import (
    FALSE_ACCEPT_TARGET,
    Verification,
    squared_distances,
    verify,
)
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import SOFTWARE, check_output_file, guarded, holding
from lockstep_common.tensors import Array

Embed = Callable[[Sequence[bytes]], Array]
"""From encoded faces to the unit-length sums of their own and their mirrors' embeddings."""

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@dataclasses.dataclass(frozen=True)
class Evaluation(Verification):
    dataset: str
    batch_statistics: bool
    roc: Path | None


@guarded()
def evaluate_with(
    load: Callable[[Settings, bool], Embed], settings: Settings, options: EvaluationOptions
) -> Evaluation:
    """Verifies the pairs with the embedding function that `load` returns.

    `load` takes the settings and whether to use batch statistics. All input is checked first.
    """
    options.require("datasets")
    settings = _with_restore_dir(settings, options.ckpt_restore_dir)
    name = options.dataset_name or Path(options.datasets).stem
    roc = _plot_path(options.roc, name)
    pairs = read_pairs(options)
    if roc:
        check_output_file(roc, options.force, _is_own_plot)
    embed = load(settings, options.batch_statistics)

    distances, unpaired = [], list[Array]()
    total = math.ceil(len(pairs.faces) / settings.batch_size)
    for faces in console.progress(pairs.batches(settings.batch_size), unit="batch", total=total):
        unpaired.extend(embed(faces))
        if paired := len(unpaired) // 2 * 2:
            distances.append(squared_distances(np.stack(unpaired[:paired])))
            del unpaired[:paired]
    found = np.concatenate(distances)
    if not np.isfinite(found).all():
        raise InputError(
            f"{settings.checkpoint or settings.ckpt_save_dir} gives embeddings that are not "
            "finite. Look at it with `lockstep inspect`, and use an earlier checkpoint."
        )
    if roc:
        from lockstep_common.arcface.roc import write_roc  # Its libraries take a second to load.

        write_roc(roc, name, found, pairs.same)
    figures = dataclasses.asdict(verify(found, pairs.same))
    return Evaluation(**figures, dataset=name, batch_statistics=options.batch_statistics, roc=roc)


def show(evaluation: Evaluation, as_json: bool) -> None:
    if as_json:
        console.say_json(dataclasses.asdict(evaluation))
        return
    rows = [
        ("data set", f"{evaluation.dataset}, {evaluation.pairs} pairs"),
        ("accuracy", f"{evaluation.accuracy:.4f} ± {evaluation.accuracy_deviation:.4f}"),
        ("threshold", f"{evaluation.threshold:.3f}"),
        ("true-accept rate", f"{evaluation.true_accept_rate:.4f}"),
        ("by InsightFace's protocol", f"{evaluation.insightface_true_accept_rate:.4f}"),
        ("at false-accept rate", f"{evaluation.false_accept_rate:.4f} (aim {FALSE_ACCEPT_TARGET})"),
        ("batch norm", "batch statistics" if evaluation.batch_statistics else "moving statistics"),
    ]
    if evaluation.roc:
        rows.append(("ROC plot", str(evaluation.roc)))
    console.say(console.table(rows))


def _with_restore_dir(settings: Settings, ckpt_restore_dir: str) -> Settings:
    if not ckpt_restore_dir:
        return settings
    if settings.checkpoint not in ("", ckpt_restore_dir):
        raise InputError("--ckpt_restore_dir is another name for --checkpoint. Give one of them.")
    return settings.updated(checkpoint=ckpt_restore_dir)


def _plot_path(chosen: str | None, dataset_name: str) -> Path | None:
    if chosen is None:
        return Path(f"{Path(dataset_name).name}_roc.png")
    if chosen and Path(chosen).suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(f"--roc={chosen} must end in one of {', '.join(_PLOT_SUFFIXES)}.")
    return Path(chosen) if chosen else None


def _is_own_plot(path: Path) -> bool:
    """Knows a plot by its mark, or one from before the mark by its maker and its size."""
    marks = (b"IHDR" + 2 * (540).to_bytes(4, "big"), b"Matplotlib")
    return holding(SOFTWARE.encode())(path) or all(holding(mark)(path) for mark in marks)
