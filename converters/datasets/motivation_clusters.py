"""Turning sentence vectors into classes with k-means."""

import collections
import hashlib
from collections.abc import Sequence

import numpy as np

from lockstep_common.tensors import Array


def cluster(vectors: Array, classes: int, seed: int) -> Array:
    """Each row's class. With fewer distinct vectors than classes, each is a class of its own."""
    from sklearn.cluster import KMeans  # Slow to import, and --help does not need it.

    # Phrases repeat often, and weighting the distinct ones gives k-means the same problem.
    digests = [hashlib.sha256(row.tobytes()).hexdigest() for row in vectors]
    _, firsts, of_row, counts = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    if len(firsts) <= classes:
        return of_row.astype(np.int64)
    k_means = KMeans(classes, n_init=1, random_state=seed, copy_x=False)
    return k_means.fit_predict(vectors[firsts], sample_weight=counts)[of_row].astype(np.int64)


def name_classes(labels: Array, phrases: Sequence[str], classes: int) -> list[str]:
    """The commonest phrase of each class, and an empty name for a class without rows."""
    members: list[collections.Counter[str]] = [collections.Counter() for _ in range(classes)]
    for label, phrase in zip(labels, phrases, strict=True):
        members[label][phrase] += 1
    return [counter.most_common(1)[0][0] if counter else "" for counter in members]
