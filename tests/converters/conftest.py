import functools

import pytest

from tests.support.own_models import save_graph


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """Saves a network of the zoo when it is first asked for."""
    from tests.support.zoo import ZOO

    @functools.cache
    def saved(name):
        network, inputs, _ = ZOO[name]
        steps = 3 if name == "recurrent" else 0
        return save_graph(tmp_path_factory.mktemp(name), network, *inputs, steps=steps)

    return saved
