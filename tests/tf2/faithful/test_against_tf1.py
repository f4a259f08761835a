"""Against what real TensorFlow 1.15.5 recorded with `tests/tf1_inputs/faithful_pieces.py`."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.own_models import assert_close
from tests.support.real_tf1 import run_in_tf1
from tests.support.zoo import both_keras
from tf2 import faithful
from tf2.faithful.variables import tf_variable

TF1 = dict(np.load(Path(__file__).with_name("recorded_tf1.npz")))
CASES = json.loads(str(TF1["cases"]))


def recorded(case):
    return {k.removeprefix(f"{case}/"): v for k, v in TF1.items() if k.startswith(f"{case}/")}


@both_keras
@pytest.mark.parametrize(("index", "case"), list(enumerate(CASES["optimizers"])), ids=str)
def test_optimizers_averages_and_l2(index, case, k):
    layer = k.layers.Layer()
    weights = {}
    for name, regularizer in (("table", None), ("bias", faithful.L2(0.3))):
        weights[name] = layer.add_weight(name=name, shape=TF1[name].shape, regularizer=regularizer)
        weights[name].assign(TF1[name])
    variables = [*weights.values()]
    optimizer = getattr(faithful, case[0])(learning_rate=0.1, **case[1])
    averages = faithful.ExponentialMovingAverage(0.3, optimizer.iterations)
    averages.build(variables)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)], autograph=False)
    def step(rows):
        with tf.GradientTape() as tape:
            table, bias = map(tf_variable, variables)
            loss = tf.reduce_sum(tf.square(tf.gather(table, rows) + bias)) + sum(layer.losses)
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        averages.apply(variables)

    for rows in CASES["rows"]:
        step(rows)
    state = weights | optimizer.name_map(weights) | averages.name_map(weights)
    state["global_step"] = optimizer.iterations
    expected = recorded(f"optimizer{index}")
    assert state.keys() == expected.keys()
    for name, value in expected.items():
        assert_close(state[name].numpy(), value, 1e-5)


@both_keras
@pytest.mark.parametrize(("index", "case"), list(enumerate(CASES["norms"])), ids=str)
def test_batch_norm(index, case, k):
    library, shape, settings = case
    as_slim = {"fused": True, "scale": False} if library == "slim" else {}
    layer = faithful.BatchNorm(0.5, **as_slim | settings)
    model, expected = k.Sequential([k.Input(shape[1:]), layer]), recorded(f"norm{index}")
    assert_close(model(expected.pop("x"), training=True), expected.pop("y"))
    assert len(model.weights) == len(expected)
    for name, value in expected.items():
        assert_close(getattr(layer, name.removeprefix("bn/")).numpy(), value)


@pytest.mark.parametrize("merge", [True, False])
def test_greedy_ctc(merge):
    reading, _ = faithful.ctc_greedy_search(TF1["logits"], tf.constant([9]), merge)
    assert reading[0].numpy().tolist() == TF1[f"greedy_{merge}"].tolist()


@pytest.mark.slow
def test_the_recording_is_what_tf1_computes(tmp_path):
    run_in_tf1("faithful_pieces.py", tmp_path / "again.npz")
    again = dict(np.load(tmp_path / "again.npz"))
    assert json.loads(str(again.pop("cases"))) == CASES
    for name, value in again.items():
        assert_close(value, TF1[name])
