"""Checkpoints of `tf.contrib`'s optimizers and of partitioned variables, from TensorFlow 1.15.5."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from converters.api import ModelOptions, load_into
from tests.support.own_models import assert_close, lockstep, model_flag
from tests.support.real_tf1 import run_in_tf1
from tests.support.zoo import stack
from tf2 import faithful

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    run_in_tf1("hard_checkpoints.py", folder := tmp_path_factory.mktemp("tf1"))
    return folder


def port():
    layers = tf_keras.layers
    steps = layers.Embedding(11, 4), layers.GlobalAveragePooling1D(), layers.Dense(3)
    return stack(tf_keras, [5], *steps, dtype="int32")


@pytest.mark.parametrize(
    "name",
    ["AdamW", "MomentumW", "Nadam", "LazyAdam", "Adadelta", "Ftrl", "partitioned", "swapped"],
)
def test_the_printed_optimizer_takes_tf1s_next_step(saved, name, tmp_path):
    done = lockstep("convert", saved / name, tmp_path, model_flag(port), "--json").json()
    assert done["left_behind"] == []
    model, tf1 = port(), np.load(saved / name / "next.npz")
    optimizer = eval(done["optimizer"].removeprefix("tf2."), {"faithful": faithful})
    tf.train.Checkpoint(model=model, optimizer=optimizer).read(done["destination"]).expect_partial()
    assert_close(model(tf1["ids"]), tf1["before"])
    optimizer.minimize(lambda: tf.reduce_sum(model(tf1["later"]) ** 2), model.trainable_variables)
    assert_close(model(tf1["ids"]), tf1["after"])


def test_no_variant_passes_for_the_plain_optimizer(saved, tmp_path):
    outcome = lockstep("convert", saved / "LARS", tmp_path, model_flag(port), "--json")
    assert "no counterpart of LARS" in outcome.err
    assert len(outcome.json()["left_behind"]) == 3
    plain = model_flag(lambda: (port(), faithful.Adam(0.1)))
    for name in ("AdamW", "Nadam", "LazyAdam"):
        lockstep("convert", saved / name, tmp_path / name, plain).refused(f"tf2.faithful.{name}")


def test_swapped_averages(saved):
    load_into(model := port(), saved / "swapped", options=ModelOptions(ema=True))
    stored = tf.train.load_variable(str(saved / "swapped"), "net/embedding")
    assert_close(model.weights[0].numpy(), stored, 0)
    flags = (f"--graph={saved}/swapped", f"--feed=ids={saved}/swapped/next.npz:ids", "--report=")
    lockstep("compare", model_flag(port), *flags).check()


def test_rows_of_unknown_order_need_a_map(saved, tmp_path):
    bare = shutil.copytree(
        saved / "partitioned", tmp_path / "bare", ignore=lambda *_: ["model.ckpt.meta"]
    )
    lockstep("inspect", bare).check()
    lockstep("convert", bare, tmp_path / "copy").check()
    lockstep("convert", bare, tmp_path / "new", model_flag(port)).refused("mod_rows_3")
    model, tf1 = port(), np.load(bare / "next.npz")
    (tmp_path / "map.csv").write_text(f"{model.layers[0].name}/embeddings,net/embedding,mod_rows_3")
    load_into(model, bare, options=ModelOptions(map=str(tmp_path / "map.csv")))
    assert_close(model(tf1["ids"]), tf1["before"])
