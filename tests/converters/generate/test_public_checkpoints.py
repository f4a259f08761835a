"""Strangers' checkpoints port, and the code reproduces what TensorFlow 1.15 computed."""

import json

import numpy as np
import pytest

from converters.api import GenerateOptions, port
from converters.generate.trainer_side import imported
from tests.support.old_scripts import assert_near

pytestmark = pytest.mark.slow
WITH_FIGURES = """ffn-conv3d lenet-adam pensieve-rmsprop phasenet-bn serving-v1-sharded srcnn-v1
    tflearn-windows-path thai-gru-savedmodel"""
SMALL_WITH_A_TRAIN_OP = """lenet-adam mtcnn-stale-state pensieve-rmsprop srcnn-v1
    tflearn-windows-path tfx-taxi-estimator thai-gru-savedmodel"""


@pytest.mark.parametrize("name", WITH_FIGURES.split())
def test_predict_gives_the_recorded_outputs(name, shared, tmp_path):
    source = shared(f"public_checkpoints/{name}")
    expected, arrays = (
        json.loads((source / "expected.json").read_text()),
        np.load(source / "io.npz"),
    )
    feed = tuple(f"{tensor}={source}/io.npz:{key}" for tensor, key in expected["feeds"].items())
    options = GenerateOptions(train_op=("none",), feed=feed, fetch=tuple(expected["fetches"]))
    assert port(source, tmp_path / "port", options).comparison.equal
    names = json.loads((tmp_path / "port" / "port.json").read_text())["predict"]
    given = {
        word: arrays[expected["feeds"][t]]
        for t, word in names["inputs"].items()
        if t in expected["feeds"]
    }
    with imported(tmp_path / "port") as train:
        trainer = train.load()
        found = trainer.predict(**given)
    for tensor, key in expected["fetches"].items():
        assert_near(found[names["outputs"][tensor]], arrays[key], 1e-4)


@pytest.mark.parametrize("name", SMALL_WITH_A_TRAIN_OP.split())
def test_three_steps_are_equal(name, shared, tmp_path):
    found = port(shared(f"public_checkpoints/{name}"), tmp_path / "port").comparison
    assert found.equal, found.verdict()
    assert {"gradients", "updates"} <= set(found.judged)
