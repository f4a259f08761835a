import numpy as np
import pytest
from sklearn.metrics import accuracy_score
from sklearn.model_selection import KFold

from lockstep_common.arcface.verification import squared_distances, verify

GRID = [step * 0.01 for step in range(400)]


@pytest.mark.parametrize("pairs", [37, 3003])
def test_agrees_with_an_independent_calculation(pairs):
    random = np.random.default_rng(pairs)
    same = random.random(pairs) < 0.5
    distances = random.normal(np.where(same, 1.1, 1.8), 0.3).clip(0, 4)

    accuracies, thresholds, accepted = [], [], []
    for train, test in KFold(10).split(distances):
        genuine = np.sort(distances[train][same[train]])
        impostors = np.sort(distances[train][~same[train]])
        best = max(GRID, key=lambda t: genuine.searchsorted(t) - impostors.searchsorted(t))
        thresholds.append(best)
        accuracies.append(accuracy_score(same[test], distances[test] < best))
        first_impostor_too_many = impostors[len(impostors) // 1000]
        accepted.extend(distances[test] < max(t for t in GRID if t <= first_impostor_too_many))

    found = verify(distances, same)
    assert found.accuracy == pytest.approx(np.mean(accuracies))
    assert found.accuracy_deviation == pytest.approx(np.std(accuracies))
    assert found.threshold == pytest.approx(np.mean(thresholds))
    assert found.true_accept_rate == pytest.approx(np.array(accepted)[same].mean())
    assert found.false_accept_rate == pytest.approx(np.array(accepted)[~same].mean())
    assert 0 < found.true_accept_rate < found.accuracy < 1


def test_a_fold_has_no_say_in_its_own_threshold():
    same = np.tile([True, False], 10)
    distances = np.where(same, 0.5, 3.0)
    distances[0] = 2.0  # A threshold of 2.5 would get every pair right.
    found = verify(distances, same)
    assert (found.accuracy, found.accuracy_deviation) == pytest.approx((0.95, 0.15))


def test_distances_are_squared_and_between_neighbours():
    embeddings = np.array([[1, 0], [-1, 0], [0, 1], [1, 0]])
    assert squared_distances(embeddings).tolist() == [4, 2]


def test_insightfaces_protocol_stands_beside_the_strict_one():
    """The figures are those of InsightFace's `calculate_val` and of the first release."""
    random, same = np.random.RandomState(0), np.tile(np.repeat([True, False], 300), 10)
    for mean in (0.8, 1.3):
        distances = np.where(same, random.normal(mean, 0.25, 6000), random.normal(1.95, 0.13, 6000))
    found = verify(distances, same)
    assert found.insightface_true_accept_rate == pytest.approx(0.7857, abs=5e-5)
    assert found.true_accept_rate == pytest.approx(0.7753, abs=5e-5)
