"""Mean average precision and the cumulative matching curve of a gallery search."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from lockstep_common.errors import InputError
from lockstep_common.tensors import Array

RANKS = (1, 5, 10, 20)
JUNK = -1
# The standard protocol drops junk and keeps the distractors (identity 0). The original's dropped
# everything before identity 2, which flatters the result.
LOWEST_GALLERY_IDENTITY = {"standard": 0, "original": 2}
_QUERIES_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class Sightings:
    """Images as the search sees them: features [N, D], identities [N] and cameras [N]."""

    features: Array
    identities: Array
    cameras: Array


@dataclasses.dataclass(frozen=True)
class Scores:
    """Fractions from 0 to 1, over the `queries` that have a match in the gallery."""

    mean_average_precision: float
    cmc: dict[int, float]
    queries: int
    market_mean_average_precision: float = math.nan
    """As Market-1501's own script computes it, by trapezoids. Published figures use this one."""


def score(query: Sightings, gallery: Sightings) -> dict[str, Scores]:
    """Scores by protocol, leaving out a protocol under which no query has a match."""
    places: dict[str, list[int]] = {protocol: [] for protocol in LOWEST_GALLERY_IDENTITY}
    precisions: dict[str, list[float]] = {protocol: [] for protocol in LOWEST_GALLERY_IDENTITY}
    trapezoids: dict[str, list[float]] = {protocol: [] for protocol in LOWEST_GALLERY_IDENTITY}
    for distances, is_candidate, is_match in _searches(query, gallery):
        for protocol, lowest in LOWEST_GALLERY_IDENTITY.items():
            kept = is_candidate & (gallery.identities >= lowest)
            matches = np.sort(distances[kept & is_match])
            if matches.size == 0:
                continue
            # A match ranks behind whatever it ties with, so the gallery's order never counts.
            misses = np.searchsorted(np.sort(distances[kept & ~is_match]), matches, side="right")
            hits = np.searchsorted(matches, matches, side="right")
            precisions[protocol].append(float(np.mean(hits / (hits + misses))))
            places[protocol].append(misses[0] + 1)
            trapezoids[protocol].append(_area_by_trapezoids(misses))
    if not places["standard"]:
        raise InputError(
            "No query has a gallery image of the same identity from another camera, so there is "
            "nothing to score. Check `pid` and `cid` in the sets query and bounding_box_test."
        )
    return {
        protocol: Scores(
            mean_average_precision=float(np.mean(precisions[protocol])),
            cmc={rank: float(np.mean(np.less_equal(firsts, rank))) for rank in RANKS},
            queries=len(firsts),
            market_mean_average_precision=float(np.mean(trapezoids[protocol])),
        )
        for protocol, firsts in places.items()
        if firsts
    }


def nearest(query: Sightings, gallery: Sightings, count: int) -> Iterator[tuple[Array, Array]]:
    """Yields each query's closest gallery rows and their distances, under the standard protocol."""
    for distances, is_candidate, _ in _searches(query, gallery):
        rows = np.flatnonzero(is_candidate & (gallery.identities != JUNK))
        rows = rows[np.argsort(distances[rows], kind="stable")[:count]]
        yield rows, distances[rows]


def _area_by_trapezoids(misses: Array) -> float:
    """Averages the precisions just before and at each match, given the misses ahead of each."""
    earlier = np.arange(len(misses))
    ahead = earlier + misses
    before = np.where(ahead > 0, earlier / np.maximum(ahead, 1), 1)
    return float(np.mean((before + (earlier + 1) / (ahead + 1)) / 2))


def _searches(query: Sightings, gallery: Sightings) -> Iterator[tuple[Array, Array, Array]]:
    """Yields each query's squared distances, which images compete, and which match."""
    gallery_norms = np.einsum("nd,nd->n", gallery.features, gallery.features)
    for start in range(0, len(query.features), _QUERIES_AT_ONCE):
        block = query.features[start : start + _QUERIES_AT_ONCE]
        norms = np.einsum("nd,nd->n", block, block)[:, None]
        distances = np.maximum(norms + gallery_norms - 2 * (block @ gallery.features.T), 0)
        for row, to_gallery in enumerate(distances, start):
            is_match = gallery.identities == query.identities[row]
            yield to_gallery, ~(is_match & (gallery.cameras == query.cameras[row])), is_match
