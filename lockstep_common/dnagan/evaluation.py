"""The reconstruction error of each attribute."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence

import numpy as np

from lockstep_common import console
from lockstep_common.tensors import Array


@dataclasses.dataclass(frozen=True)
class AttributeScore:
    """Mean absolute differences between faces and their reconstructions, over 255."""

    positives: int
    negatives: int
    cycle_A: float
    """Of the faces with the attribute, decoded from their whole code."""
    cycle_B: float
    """Of the faces without it, decoded with its piece zeroed."""
    reconstruction_error: float
    """The mean of the two."""


@dataclasses.dataclass(frozen=True)
class Evaluation:
    attributes: dict[str, AttributeScore]
    reconstruction_error: float
    """The mean over the attributes."""


def score(attributes: Sequence[str], batches: Iterable[tuple[Array, Array]]) -> Evaluation:
    """Averages the errors by attribute.

    Each batch holds labels and errors, `[faces, attributes]`.
    """
    labels, errors = (np.concatenate(part) for part in zip(*batches, strict=True))
    scores = {}
    for name, has, error in zip(attributes, labels.T > 0, errors.T.astype(float), strict=True):
        cycle_a, cycle_b = float(error[has].mean()), float(error[~has].mean())
        counts = int(has.sum()), int((~has).sum())
        scores[name] = AttributeScore(*counts, cycle_a, cycle_b, (cycle_a + cycle_b) / 2)
    return Evaluation(scores, statistics.fmean(s.reconstruction_error for s in scores.values()))


def show(evaluation: Evaluation, as_json: bool) -> None:
    if as_json:
        console.say_json(dataclasses.asdict(evaluation))
        return
    rows: list[Sequence[object]] = [
        (name, s.positives, s.negatives, *(f"{e:.4f}" for e in dataclasses.astuple(s)[2:]))
        for name, s in evaluation.attributes.items()
    ]
    rows.append(("mean", "", "", "", "", f"{evaluation.reconstruction_error:.4f}"))
    headers = ("attribute", "with", "without", "cycle_A", "cycle_B", "reconstruction error")
    console.say(console.table(rows, headers))
