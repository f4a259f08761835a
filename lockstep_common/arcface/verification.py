"""Ten-fold verification figures from the distances within pairs of faces."""

import dataclasses
import math

import numpy as np

from lockstep_common.tensors import Array

FOLDS = 10
FALSE_ACCEPT_TARGET = 1e-3
_THRESHOLDS = np.arange(0, 4, 0.01)


@dataclasses.dataclass(frozen=True)
class Verification:
    pairs: int
    accuracy: float
    accuracy_deviation: float
    """The standard deviation over the folds."""
    threshold: float
    """The mean of the folds' most accurate thresholds."""
    true_accept_rate: float
    """At each fold's largest threshold that keeps the other folds within the target."""
    false_accept_rate: float
    """What those thresholds gave on the folds that they were not chosen on."""
    insightface_true_accept_rate: float = dataclasses.field(default=math.nan, kw_only=True)
    """As InsightFace publishes it: the folds' mean, at thresholds that are interpolated."""


def squared_distances(embeddings: Array) -> Array:
    """Returns each pair's distance from `[2 * pairs, size]` embeddings, in which pairs are
    adjacent.
    """
    return np.square(embeddings[0::2] - embeddings[1::2]).sum(axis=1)


def verify(distances: Array, same: Array) -> Verification:
    """Judges each unshuffled fold with thresholds that were chosen on the other nine."""
    accepted = distances < _THRESHOLDS[:, np.newaxis]
    correct = accepted == same
    accuracies, thresholds = [], []
    strictly_accepted = np.zeros_like(same)
    for fold in np.array_split(np.arange(len(same)), FOLDS):
        others = np.ones_like(same)
        others[fold] = False
        best = correct[:, others].sum(axis=1).argmax()
        accuracies.append(correct[best, fold].mean())
        thresholds.append(_THRESHOLDS[best])
        impostors = accepted[:, others & ~same]
        is_strict = impostors.sum(axis=1) <= FALSE_ACCEPT_TARGET * impostors.shape[1]
        strictly_accepted[fold] = accepted[np.flatnonzero(is_strict)[-1], fold]
    return Verification(
        pairs=len(same),
        accuracy=float(np.mean(accuracies)),
        accuracy_deviation=float(np.std(accuracies)),
        threshold=float(np.mean(thresholds)),
        true_accept_rate=float(strictly_accepted[same].mean()),
        false_accept_rate=float(strictly_accepted[~same].mean()),
        insightface_true_accept_rate=_insightface_rate(distances, same),
    )


def _insightface_rate(distances: Array, same: Array) -> float:
    thresholds, rates = np.arange(0, 4, 0.001), []
    for fold in np.array_split(np.arange(len(same)), FOLDS):
        impostors = np.sort(np.delete(distances, fold)[~np.delete(same, fold)])
        false_accepts = np.searchsorted(impostors, thresholds) / max(1, len(impostors))
        is_reached = false_accepts[-1] >= FALSE_ACCEPT_TARGET
        threshold = np.interp(FALSE_ACCEPT_TARGET, false_accepts, thresholds) if is_reached else 0
        if same[fold].any():
            rates.append(np.mean(distances[fold][same[fold]] < threshold))
    return float(np.mean(rates))
