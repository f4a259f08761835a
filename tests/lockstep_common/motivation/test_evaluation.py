import numpy as np
import pytest
import tensorflow as tf

from lockstep_common.motivation.evaluation import Hits, top_k_hits
from lockstep_common.motivation.reporting import say_figures


@pytest.mark.parametrize("k", [1, 5])
def test_hits_are_those_of_in_top_k(k):
    random = np.random.default_rng(0)
    scores, labels = random.integers(6, size=(500, 12)).astype(np.float32), np.arange(500) % 12
    scores[:20, 3] = np.nan
    assert top_k_hits(scores, labels, k).count == tf.math.in_top_k(labels, scores, k).numpy().sum()


def test_a_tie_is_a_hit_that_another_order_would_lose():
    scores = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 0]])
    assert top_k_hits(scores, np.zeros(3, int), 2) == Hits(count=2, ties=1)


def test_the_log_divides_by_the_real_batch_and_counts_ties(capsys):
    scores = np.array([np.ones(8), np.arange(8), -np.arange(8)])
    heads = ("sc", "ac", "mc")
    batch = {f"{head}_labels": np.zeros(3, int) for head in heads}
    say_figures(batch, dict.fromkeys(heads, scores), dict.fromkeys(heads, 4.6))
    lines = capsys.readouterr().out.splitlines()
    assert [*lines[:2], lines[6]] == [
        "sc_accuracy: 0.66667",
        "sc_loss= 4.60",
        "sc_ties: 1 of 2 hits",
    ]
