"""Top-k accuracy as `in_top_k` counts it, and the scores of a whole test list."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from lockstep_common import console
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.motivation.examples import Examples
from lockstep_common.motivation.settings import HEADS, TOP_K, Settings
from lockstep_common.tensors import Array, Feed

Scorer = Callable[[Feed], Mapping[str, Array]]
"""Maps a batch to each head's scores, `[batch, classes]`."""


@dataclasses.dataclass(frozen=True)
class Hits:
    count: int
    ties: int
    """How many of them would be misses if equal scores were ordered against the true class."""


@dataclasses.dataclass(frozen=True)
class Accuracy:
    top1: float
    top5: float
    top1_ties: int
    top5_ties: int


@dataclasses.dataclass(frozen=True)
class Evaluation:
    examples: int
    true_labels: dict[str, Accuracy]
    """By head, conditioned on the true scene and action. This is the original's figure."""
    chained: dict[str, Accuracy]
    """By head, conditioned on the model's own scores."""


def top_k_hits(scores: Array, labels: Array, k: int) -> Hits:
    own = np.take_along_axis(scores, labels[:, np.newaxis], axis=1)
    is_hit = (np.sum(scores > own, axis=1) < k) & np.isfinite(scores).all(axis=1)
    is_tied = np.sum(scores >= own, axis=1) > k
    return Hits(int(is_hit.sum()), int((is_hit & is_tied).sum()))


def score(examples: Examples, with_labels: Scorer, chained: Scorer) -> Evaluation:
    return Evaluation(
        len(examples), _accuracies(examples, with_labels), _accuracies(examples, chained)
    )


def show(evaluation: Evaluation, as_json: bool) -> None:
    if as_json:
        console.say_json(dataclasses.asdict(evaluation))
        return
    conditions = {"true labels": evaluation.true_labels, "chained": evaluation.chained}
    rows = [
        (HEADS[head], condition, f"{a.top1:.5f}", f"{a.top5:.5f}", a.top1_ties, a.top5_ties)
        for condition, heads in conditions.items()
        for head, a in heads.items()
    ]
    console.say(
        console.table(rows, ("head", "conditions", "top-1", "top-5", "top-1 ties", "top-5 ties"))
    )
    console.say(f"\n{evaluation.examples} examples. Ties are hits that rest on equal scores.")


def scores_by_softmax(checkpoint: StoredCheckpoint, settings: Settings) -> bool:
    """Returns whether scores are a softmax and not a sigmoid.

    After --fix=logits a sigmoid says nothing about a class, since only differences count.
    """
    recorded = checkpoint.record.settings.get("fix", []) if checkpoint.record else []
    if "logits" in recorded:
        console.notice(f"{checkpoint.prefix} was trained with --fix=logits: scores are a softmax.")
    return "logits" in recorded or settings.fixes("logits")


def _accuracies(examples: Examples, scorer: Scorer) -> dict[str, Accuracy]:
    found: dict[tuple[str, int], list[Hits]] = {(h, k): [] for h in HEADS for k in (1, TOP_K)}
    for batch in console.progress(examples.in_order(), unit="batch"):
        scores = scorer(batch)
        for (head, k), hits in found.items():
            hits.append(top_k_hits(np.asarray(scores[head]), batch[f"{head}_labels"], k))
    share = {key: sum(h.count for h in hits) / len(examples) for key, hits in found.items()}
    ties = {key: sum(h.ties for h in hits) for key, hits in found.items()}
    return {h: Accuracy(share[h, 1], share[h, TOP_K], ties[h, 1], ties[h, TOP_K]) for h in HEADS}
