"""Scores readings against the truth, and chooses which statistics to read with."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

from rapidfuzz.distance import Levenshtein

from lockstep_common import console
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.ocr.settings import ReadingOptions


@dataclasses.dataclass(frozen=True)
class Evaluation:
    words: int
    correct: int
    mean_ctc_loss: float
    """Over the words with a finite loss."""
    infeasible_words: int
    mean_edit_distance: float
    word_error_rate: float
    character_error_rate: float
    batch_statistics: bool
    truth: list[str]
    readings: list[str]


def spell_out(classes: Iterable[int], alphabet: str) -> str:
    """Returns the text of a row of classes padded with -1."""
    return "".join(alphabet[index] for index in classes if index >= 0)


def score(
    truth: list[str], readings: list[str], losses: Sequence[float], batch_statistics: bool
) -> Evaluation:
    distances = [Levenshtein.distance(a, b) for a, b in zip(truth, readings, strict=True)]
    feasible = [float(loss) for loss in losses if not math.isinf(loss)]
    return Evaluation(
        words=len(truth),
        correct=distances.count(0),
        mean_ctc_loss=sum(feasible) / len(feasible) if feasible else math.inf,
        infeasible_words=len(losses) - len(feasible),
        mean_edit_distance=sum(distances) / len(truth),
        word_error_rate=1 - distances.count(0) / len(truth),
        character_error_rate=sum(distances) / sum(map(len, truth)),
        batch_statistics=batch_statistics,
        truth=truth,
        readings=readings,
    )


def show(evaluation: Evaluation, as_json: bool) -> None:
    if as_json:
        console.say_json(dataclasses.asdict(evaluation))
        return
    rows = [
        ("words read right", f"{evaluation.correct} of {evaluation.words}"),
        ("share of wrong words", f"{evaluation.word_error_rate:.4f}"),
        ("character error rate", f"{evaluation.character_error_rate:.4f}"),
        ("mean edit distance", f"{evaluation.mean_edit_distance:.4f}"),
        ("mean CTC loss", f"{evaluation.mean_ctc_loss:.6f}"),
        ("batch norm", "batch statistics" if evaluation.batch_statistics else "moving statistics"),
    ]
    if evaluation.infeasible_words:
        rows.append(("infinite losses left out", str(evaluation.infeasible_words)))
    console.say(console.table(rows))


def uses_batch_statistics(checkpoint: StoredCheckpoint, options: ReadingOptions) -> bool:
    if options.batch_statistics or not checkpoint.has_untouched_statistics():
        return bool(options.batch_statistics)
    outcome = "using batch statistics" if options.batch_statistics is None else "expect nonsense"
    console.warn(
        f"The moving statistics of {checkpoint.prefix} were never updated; {outcome}. "
        "Set them with `lockstep convert SOURCE DEST --recalibrate=RECORDS`."
    )
    return options.batch_statistics is None
