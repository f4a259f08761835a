"""Graphs that were exported for serving, or rewritten by a tool, keep all that they hold."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from converters.implementations import open_checkpoint
from tests.support.commands import run_command
from tests.support.migrations import methods, new_code, port_names
from tests.support.random_graphs import saving, v1

CODES = np.arange(120, dtype=np.uint8).reshape(10, 12)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def freeze(graph):
    Path("frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())


def port(source, *flags):
    return run_command("lockstep", "port", source, "out", "--steps=1", *flags).check()


def test_weights_behind_dequantize_are_converted_and_ported():
    with tf.Graph().as_default() as graph:
        codes = tf.constant(CODES, tf.quint8, name="kernel_quantized_const")
        kernel = tf.raw_ops.Dequantize(input=codes, min_range=-1, max_range=1.55, name="kernel")
        tf.matmul(v1.placeholder(tf.float32, [None, 10], "x"), kernel, name="y")
    freeze(graph)
    run_command("lockstep", "convert", "frozen.pb", "new").check()
    np.testing.assert_allclose(open_checkpoint("new")["kernel"], CODES / 100 - 1, atol=1e-6)
    port("frozen.pb")
    with new_code() as train:
        (rows,) = train.load().predict(np.eye(10)).values()
    np.testing.assert_allclose(rows, CODES / 100 - 1, atol=1e-6)


def test_a_vocabulary_goes_with_the_port():
    Path("words.txt").write_text('red\n"green"\nblue\n')
    with tf.Graph().as_default(), v1.Session() as session:
        words = v1.placeholder(tf.string, [None], "words")
        lines = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
        ids = v1.lookup.StaticVocabularyTable(lines, num_oov_buckets=1).lookup(words)
        scores = tf.gather(v1.Variable([10.0, 11.0, 12.0, 13.0], name="table"), ids)
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        v1.saved_model.simple_save(
            session, "export", {"words": words}, {"scores": scores}, v1.tables_initializer()
        )
    Path("words.txt").unlink()
    np.savez("words.npz", words=[b"red", b"mauve"])
    port("export", "--feed=words.npz")
    Path("export/assets/words.txt").unlink()
    with new_code() as train:
        scores = train.load().predict(["blue", '"green"', "other"])["scores"]
    assert scores.numpy().tolist() == [12, 11, 13]


def test_an_output_that_reads_no_weight_is_not_left_out():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 10], "x")
        tf.identity(x @ tf.constant(CODES / 100, tf.float32, name="kernel"), "scores")
        tf.identity(tf.cast(tf.shape(x)[0], tf.float32), "num_detections")
    freeze(graph)
    port("frozen.pb")
    assert set(port_names()["predict"]["outputs"].values()) == {"scores", "num_detections"}


def test_a_train_op_is_found_although_a_rewrite_left_loose_ends(tmp_path):
    with saving(tmp_path):
        x, step = v1.placeholder(tf.float32, [None, 4], "x"), v1.train.create_global_step()
        hidden = x @ v1.get_variable("kernel", [4, 3], use_resource=False)
        coarse = tf.quantization.fake_quant_with_min_max_args(hidden)
        logits = tf.identity(tf.cond(step >= 2, lambda: coarse, lambda: hidden), "logits")
        loss = tf.reduce_mean(tf.square(logits))
        with tf.control_dependencies([v1.train.MomentumOptimizer(0.1, 0.9).minimize(loss, step)]):
            v1.add_to_collection("train_op", tf.identity(loss, "train_op"))
    port(tmp_path)
    assert methods() == {"train_step"}
    assert "logits" in port_names()["predict"]["outputs"].values()
