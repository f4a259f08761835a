"""Every correct port is EQUAL, and no port whose outputs really differ is."""

import keras
import pytest
import tf_keras

from tests.support import mutants
from tests.support.own_models import lockstep, model_flag

GRAPHS, QUICK_GRAPHS, CHANGES = 30, 1, 8
SEEDS = [pytest.param(n, marks=[pytest.mark.slow] * (n >= QUICK_GRAPHS)) for n in range(GRAPHS)]


@pytest.mark.parametrize("seed", SEEDS)
def test_one_change_is_found(seed, tmp_path, record_property):
    network, k = mutants.random_network(seed), (keras, tf_keras)[seed // 2 % 2]
    weights, expected, fetches = mutants.save(network, tmp_path)
    flags = [f"--graph={tmp_path}", f"--feed={tmp_path}/feed.npz", "--report="]
    flags += [f"--fetch={','.join(fetches)}"] * network.is_fetched

    def compare(network):
        return lockstep("compare", model_flag(mutants.port, network, k), *flags)

    assert not mutants.really_differs(network, k, weights, expected)
    assert "EQUAL" in compare(network).check().out
    differing = 0
    for change, changed in mutants.mutants(network, seed, CHANGES):
        if mutants.really_differs(changed, k, weights, expected):
            differing += 1
            outcome = compare(changed)
            assert outcome.status == 1, (change, network, changed, outcome)
    record_property("differing", differing)
    assert differing >= CHANGES // 2
