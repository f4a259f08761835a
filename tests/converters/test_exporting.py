"""`convert --to=saved_model` on what `migrate` and `port` wrote."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.commands import run_command
from tests.support.migrations import LINEAR
from tests.support.projects import run_new

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_folder")]
WORDS = """
import sys
width = int(sys.argv[1]) if sys.argv[1:] else 2
words, kept = tf.placeholder(tf.string, [4]), tf.placeholder(tf.float32)
ids = tf.contrib.lookup.index_table_from_file("vocabulary.txt", 1).lookup(words)
vectors = tf.nn.embedding_lookup(tf.get_variable("table", [4, width]), ids)
score = tf.layers.dense(tf.nn.dropout(vectors, kept), 1)
loss = mse(score)
train = tf.train.AdamOptimizer(0.1).minimize(loss)
s = start()
s.run(tf.tables_initializer())
batch = {words: ["c", "a", "z", "b"], y: [[1], [2], [3], [4]]}
for i in range(5): s.run(train, {**batch, kept: 0.5})
tf.train.Saver().save(s, "./model")
print(*s.run([score, loss], {**batch, kept: 1})[0][:, 0])
"""
ESTIMATOR = """
def model_fn(features, labels, mode):
    out = tf.layers.dense(features["x"], 1)
    loss = None if labels is None else tf.losses.mean_squared_error(labels, out)
    step = tf.train.get_global_step()
    train = None if labels is None else tf.train.AdamOptimizer().minimize(loss, step)
    return tf.estimator.EstimatorSpec(mode, {"out": out}, loss, train)
estimator = tf.estimator.Estimator(model_fn, "log")
estimator.train(lambda: ({"x": tf.ones([2, 3])}, tf.ones([2, 1])), steps=3)
print(sum(estimator.get_variable_value("dense/" + name).sum() for name in ("kernel", "bias")))
"""
KERAS = """
model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_dim=3, name="out")])
model.compile("adam", "mse")
model.fit(random.randn(8, 3), random.randn(8, 1), 4, 2, 0)
model.save("model.h5")
print(sum(weight.sum() for weight in model.get_weights()))
"""


def export(*flags):
    return run_command("lockstep", "convert", "out", "served", "--to=saved_model", *flags)


def serve(**inputs):
    signature = tf.saved_model.load("served").signatures["serving_default"]
    return signature(**{name: tf.constant(value) for name, value in inputs.items()})


def test_it_has_the_trained_weights_a_free_batch_size_and_its_vocabulary(migrated):
    Path("vocabulary.txt").write_text("a\nb\nc\n")
    migrated(WORDS).check()
    scores = np.array(run_new("out", "s.py 3").stdout.split(), float)
    export().refused("table", "--command")
    assert not Path("served").exists()

    assert "evaluate_score" in export("--command=s.py 3").check().out
    shutil.rmtree("out")
    Path("vocabulary.txt").unlink()
    found = serve(words=["a", "b", "c", "a", "other", "b"])["score"]
    np.testing.assert_allclose(found[:, 0], scores[[1, 3, 0, 1, 2, 3]], 1e-5)


@pytest.mark.parametrize(("script", "name"), [(ESTIMATOR, "x"), (KERAS, "out_input")])
def test_a_framework_that_only_trains_is_exported_as_it_would_predict(script, name, migrated):
    migrated(script).check()
    printed = float(run_new("out", "s.py", "out").stdout)
    export().check()
    np.testing.assert_allclose(serve(**{name: np.ones([5, 3], "f")})["out"], printed, 1e-5)


def test_a_program_that_only_trains_is_refused(migrated):
    migrated(LINEAR, "start().run(train, feed())\n").check()
    assert "saved nothing" in export().refused("nothing to serve").err


def test_a_port_is_exported(ported):
    ported(LINEAR, "s = start(); s.run(train, feed()); s.run(out, feed())\n").check()
    export().check()
    stored = tf.train.load_checkpoint("out/capture")
    (found,) = serve(x=np.eye(3, dtype="f")).values()
    np.testing.assert_allclose(found, stored.get_tensor("head/kernel"), 1e-6)


def test_results_are_named_by_their_parts_and_those_that_need_sparse_labels_stay_out(migrated):
    script = """
        labels = tf.sparse_placeholder(tf.float32, [None, 1])
        pair = out, tf.tanh(out)
        error = tf.reduce_sum(out - tf.sparse_tensor_to_dense(labels))
        s = start()
        for i in range(4):
            s.run(train, feed())
            if i == 2:
                a, b = s.run([pair, error], {labels: ([[0, 0]], [1.], [4, 1]), x: np.ones([4, 3])})
        tf.train.Saver().save(s, "./model")
    """
    migrated(LINEAR, script).check()
    assert run_new("out", "s.py", "out").returncode == 0
    export().check()
    found = serve(x=np.ones([7, 3], "f"))
    assert sorted(found) == ["pair_0", "pair_1"]
    np.testing.assert_allclose(found["pair_1"], np.tanh(found["pair_0"]), 1e-5)


def test_a_checkpoint_whose_prefix_is_a_folder_is_found(migrated):
    script = """
        import os
        s = start()
        s.run(train, feed())
        found = s.run(out, feed())
        if not os.path.isdir("weights"): os.mkdir("weights")
        tf.train.Saver().save(s, "weights/")
        tf.train.Saver().restore(s, "weights/")
        print(s.run(tf.trainable_variables())[1][0])
    """
    migrated(LINEAR, script).check()
    bias = float(run_new("out", "s.py", "out").stdout)
    export().check()
    assert serve(x=np.zeros([1, 3], "f"))["out"].numpy().item() == pytest.approx(bias) != 0
