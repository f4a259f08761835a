import time

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from lockstep_common.errors import InputError
from lockstep_common.reid.retrieval import RANKS, Sightings, nearest, score


def sightings(random, count, identities, centres):
    people = random.integers(*identities, count)
    features = centres[people] + random.normal(size=(count, centres.shape[1]))
    return Sightings(features, people, random.integers(1, 4, count))


def on_a_line(*images):
    places, identities, cameras = np.array(images).T
    return Sightings(places[:, None].astype(float), identities, cameras)


@pytest.mark.parametrize(("protocol", "dropped"), [("standard", [-1]), ("original", [-1, 0, 1])])
def test_scores_agree_with_scikit_learn_and_a_plain_ranking(protocol, dropped):
    random = np.random.default_rng(0)
    centres = random.normal(size=(40, 8))
    query = sightings(random, 300, (1, 33), centres)
    gallery = sightings(random, 200, (-1, 30), centres)

    precisions, firsts = [], []
    all_distances = cdist(query.features, gallery.features, "sqeuclidean")
    for distances, person, camera in zip(
        all_distances, query.identities, query.cameras, strict=True
    ):
        kept = [
            (distance, other == person)
            for distance, other, seen_by in zip(
                distances, gallery.identities, gallery.cameras, strict=True
            )
            if other not in dropped and (other, seen_by) != (person, camera)
        ]
        ordered, matches = zip(*sorted(kept), strict=True)
        if any(matches):
            precisions.append(average_precision_score(matches, np.negative(ordered)))
            firsts.append(matches.index(True))

    found = score(query, gallery)[protocol]
    assert found.queries == len(firsts) < 300
    assert found.mean_average_precision == pytest.approx(np.mean(precisions), abs=1e-12)
    assert found.cmc == {rank: np.mean([first < rank for first in firsts]) for rank in RANKS}


def test_a_distractor_counts_only_in_the_standard_protocol():
    query = on_a_line((0, 5, 1))
    gallery = on_a_line((0, 5, 1), (1, -1, 2), (2, 0, 2), (3, 5, 2))
    found = score(query, gallery)
    assert (found["standard"].mean_average_precision, found["standard"].cmc[1]) == (0.5, 0)
    assert (found["original"].mean_average_precision, found["original"].cmc[1]) == (1, 1)
    np.testing.assert_equal(next(nearest(query, gallery, 10)), ([2, 3], [4, 9]))


def test_equal_features_score_chance_whatever_the_order():
    found = score(on_a_line((0, 5, 1)), on_a_line((0, 5, 2), (0, 6, 2), (0, 7, 2), (0, 8, 2)))
    assert (found["standard"].mean_average_precision, found["standard"].cmc[1]) == (0.25, 0)


def test_no_match_at_all_is_an_error():
    with pytest.raises(InputError, match="another camera"):
        score(on_a_line((0, 5, 1)), on_a_line((0, 5, 1), (1, 6, 2)))


@pytest.mark.slow
def test_market_1501s_size_takes_seconds():
    random = np.random.default_rng(0)
    query, gallery = (
        Sightings(
            random.random((count, 2048), np.float32),
            random.integers(0, 751, count),
            random.integers(1, 7, count),
        )
        for count in (3368, 15913)
    )
    started = time.thread_time()
    assert score(query, gallery)["standard"].queries == 3368
    assert time.thread_time() - started < 20


def test_markets_own_script_takes_trapezoids():
    query = Sightings(np.zeros((1, 1)), np.array([2]), np.array([0]))
    gallery = Sightings(np.arange(1.0, 5)[:, None], np.array([2, 3, 3, 2]), np.ones(4))
    found = score(query, gallery)["standard"]
    assert found.mean_average_precision == pytest.approx((1 + 2 / 4) / 2)
    assert found.market_mean_average_precision == pytest.approx((1 + (1 / 3 + 2 / 4) / 2) / 2)
