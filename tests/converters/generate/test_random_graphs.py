"""Random training graphs port, in either Keras, and are equal."""

import pytest

from converters.api import GenerateOptions, port
from tests.support.random_graphs import save_random_graph

QUICK, WITH_REPORT = 2, 10
SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= QUICK)) for seed in range(200)]


@pytest.mark.parametrize("seed", SEEDS)
def test_it_is_equal(seed, tmp_path, monkeypatch):
    if seed >= WITH_REPORT:  # Drawing the plots takes a fifth of a port, and the first seeds do it.
        monkeypatch.setattr("converters.generate.pipeline._report", lambda *_: None)
    options = GenerateOptions(train_op=("train",), fetch=("outputs",), keras=2 + seed % 2, steps=2)
    done = port(save_random_graph(seed, tmp_path), tmp_path / "port", options)
    assert done.comparison.equal, done.comparison.verdict()
    assert {"forward pass", "updates"} <= set(done.comparison.judged)
    assert done.style in ("layers and tapes", "layers, tapes and stated shapes"), (
        done.folder / "README.md"
    ).read_text()
