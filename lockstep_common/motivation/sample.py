"""Sample vectors: a direction for each class under noise, with labels that hang together."""

from collections.abc import Mapping

import numpy as np

from lockstep_common.runs.seeds import generator
from lockstep_common.tensors import Array

ROWS = 2048
_TYPICAL_SHARE = 0.3  # Of the labels, how many follow from the label before.
_MISLEADING_SHARE = 0.05  # Of the vectors, how many point to a class drawn at random.
_NOISE = 0.7  # Its length, beside a direction of length 1.
_SCALE = 8.0


def sample_rows(
    classes: Mapping[str, int], width: int, seed: int
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Draws each head's vectors and labels, with all classes about equally often."""
    random = generator(seed, "motivation sample")
    vectors, labels = {}, {}
    cause = None
    for head, count in classes.items():
        chosen = random.permutation(ROWS) % count
        if cause is not None:
            typical = (random.permutation(cause.max() + 1) % count)[cause]
            chosen = np.where(random.random(ROWS) < _TYPICAL_SHARE, typical, chosen)
        is_misleading = random.random(ROWS) < _MISLEADING_SHARE
        shown = np.where(is_misleading, random.integers(count, size=ROWS), chosen)
        directions = _unit_vectors(random, count, width)
        vectors[head] = _SCALE * (directions[shown] + _NOISE * _unit_vectors(random, ROWS, width))
        labels[head] = cause = chosen
    return vectors, labels


def _unit_vectors(random: np.random.Generator, count: int, width: int) -> Array:
    draws = random.standard_normal((count, width), np.float32)
    return draws / np.linalg.norm(draws, axis=1, keepdims=True)
