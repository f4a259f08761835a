"""Turning sentence vectors into classes with k-means."""

import collections
import hashlib
from collections.abc import Sequence

import numpy as np

from lockstep_common.motivation.vectors import StoredVectors, blocks_of
from lockstep_common.tensors import Array

MAX_FITTED_BYTES = 2**28
"""The published 10,191 vectors of 4,800 numbers fit."""


def cluster(vectors: StoredVectors, rows: Array, classes: int, seed: int) -> Array:
    """Each row's class. With fewer distinct vectors than classes, each is a class of its own.

    Past `MAX_FITTED_BYTES` of distinct vectors, the centres are fitted to a seeded sample.
    """
    from sklearn.cluster import KMeans  # Slow to import, and --help does not need it.

    # Phrases repeat often, and weighting the distinct ones gives k-means the same problem.
    each = (vector for block in blocks_of(vectors, rows) for vector in block)
    digests = np.array([hashlib.sha256(vector.tobytes()).digest() for vector in each])
    _, firsts, of_row, counts = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    if len(firsts) <= classes:
        return of_row.astype(np.int64)
    most = max(classes, MAX_FITTED_BYTES // (4 * vectors.shape[1]))
    fitted = np.sort(np.random.default_rng(seed).permutation(len(firsts))[:most])
    k_means = KMeans(classes, n_init=1, random_state=seed, copy_x=False)
    k_means.fit(vectors[rows[firsts[fitted]]], sample_weight=counts[fitted])
    labels = np.concatenate([k_means.predict(block) for block in blocks_of(vectors, rows[firsts])])
    return labels[of_row].astype(np.int64)


def name_classes(labels: Array, phrases: Sequence[str], classes: int) -> list[str]:
    """The commonest phrase of each class, and an empty name for a class without rows."""
    members: list[collections.Counter[str]] = [collections.Counter() for _ in range(classes)]
    for label, phrase in zip(labels, phrases, strict=True):
        members[label][phrase] += 1
    return [counter.most_common(1)[0][0] if counter else "" for counter in members]
