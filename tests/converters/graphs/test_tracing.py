"""Running a saved graph, with the faults that strangers' graphs have."""

import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import meta_graph_pb2

from legacy_tf1.compat import tf as v1
from tests.support.own_models import assert_close, lockstep, noise, tf1_python


def trace(prefix, *flags):
    return lockstep("trace", f"--graph={prefix}", *flags)


def check_output(saved, folder, *flags, prefix=None):
    flags += (f"--feed={saved.feed}", f"--fetch={saved.fetch}", f"--output={folder}/trace.npz")
    done = trace(prefix or saved.prefix, *flags).check()
    assert_close(np.load(folder / "trace.npz")[saved.fetch], saved.output)
    return done


@pytest.fixture
def copy(zoo, tmp_path):
    return shutil.copytree(zoo("unnamed").prefix.parent, tmp_path / "copy")


def dropped_attribute(meta, nodes):
    """TensorFlow 0.x wrote `debug_name`, which no op has any longer."""
    nodes["Tanh"].attr["debug_name"].s = b"old"


def stale_shapes(meta, nodes):
    nodes["Tanh"].attr["_output_shapes"].list.shape[0].dim[1].size = 99


def absent_devices(meta, nodes):
    for node in nodes.values():
        node.device = "/job:ps/task:3/device:GPU:7"


def unknown_op_elsewhere(meta, nodes):
    meta.graph_def.node.add(name="reader", op="HomeMadeReader")
    meta.collection_def["train_op"].node_list.value.append("gone")


def empty_shape_for_unknown(meta, nodes):
    meta.graph_def.versions.producer = 21
    nodes["x0"].attr["shape"].shape.Clear()
    del nodes["x0"].attr["_output_shapes"]


def damage(folder, change):
    path = folder / "model.ckpt.meta"
    meta = meta_graph_pb2.MetaGraphDef.FromString(path.read_bytes())
    change(meta, {node.name: node for node in meta.graph_def.node})
    path.write_bytes(meta.SerializeToString())


@pytest.mark.parametrize(
    "change",
    [
        dropped_attribute,
        stale_shapes,
        absent_devices,
        unknown_op_elsewhere,
        empty_shape_for_unknown,
    ],
)
def test_repairs(zoo, copy, change, tmp_path):
    damage(copy, change)
    check_output(zoo("unnamed"), tmp_path, prefix=copy)


def test_an_iterator_a_dropout_rate_and_a_renaming_saver(tmp_path):
    with v1.Graph().as_default(), v1.Session() as session:
        data = tf.data.Dataset.from_tensors((noise(2, 3), [0, 1]))
        x, labels = v1.data.make_initializable_iterator(data).get_next()
        kernel, keep = v1.Variable(noise(3, 2), name="w"), v1.placeholder(tf.float32, name="keep")
        logits = tf.matmul(v1.nn.dropout(x, keep), kernel, name="logits")
        tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        session.run(kernel.initializer)
        v1.train.Saver({"stored/otherwise": kernel}).save(session, str(tmp_path / "m.ckpt"))
    listed = trace(tmp_path, "--json").json()
    assert [end["tensor"] for end in listed["inputs"]] == ["IteratorGetNext:0", "keep:0"]
    assert [end["tensor"] for end in listed["outputs"]] == ["logits:0"]
    np.save(tmp_path / "x.npy", noise(2, 3, seed=4))
    trace(
        tmp_path, f"--feed=IteratorGetNext={tmp_path}/x.npy", f"--output={tmp_path}/t.npz"
    ).check()
    assert_close(np.load(tmp_path / "t.npz")["logits:0"], noise(2, 3, seed=4) @ noise(3, 2))


def test_the_likely_output_lies_after_the_last_loop(zoo):
    saved = zoo("both_ways")
    outputs = [end["tensor"] for end in trace(saved.prefix, "--json").json()["outputs"]]
    assert saved.fetch in outputs
    assert not any(tensor.startswith("bidirectional") for tensor in outputs)


@pytest.mark.parametrize(
    ("flag", "phrase"),
    [
        ("--feed={}/none.npz", "none.npz"),
        ("--feed={}/text.npz", "text.npz"),
        ("--feed=x0={}/none.npy", "none.npy"),
        ("--feed=x0={}/text.npz:x", "text.npz"),
        ("--feed=x0={}/copy/feed.npz:y", "has no y"),
        ("--feed=x0={}/pickled.npy", "pickled.npy"),
        ("--feed={}/wide.npy", "--feed=TENSOR="),
        ("--feed=x0={}/wide.npy", "shapes"),
        ("--feed=x0=3", "float32[?, 4]"),
        ("--feed=x0=null", "null"),
        ("--feed=x0={{}}", "{}"),
        ("--feed=x00=3", "Did you mean x0?"),
        ("--feed=", "needs x0:0"),
        ("--fetch=Tanj", "Did you mean Tanh?"),
        ("--fetch=Tanh:4", "no tensor"),
        ("--fetch=x0", "both fed and fetched"),
        ("--output={}/copy/feed.npz", "an input of this command"),
        ("--tf1_python={}/nothing", "not a program"),
        ("--ema", "no averaged shadows"),
    ],
)
def test_bad_flags(copy, flag, phrase, tmp_path):
    (tmp_path / "text.npz").write_text("1, 2")
    np.save(tmp_path / "wide.npy", noise(2, 9))
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    flags = (f"--feed={copy}/feed.npz", "--fetch=Tanh", f"--output={tmp_path}/out/trace.npz")
    trace(copy, *flags, flag.format(tmp_path)).refused(phrase)
    assert not (tmp_path / "out").exists()


def test_a_variable_and_a_pattern_can_be_fetched(zoo, tmp_path):
    saved, output = zoo("unnamed"), tmp_path / "trace.npz"
    flags = (f"--feed={saved.feed}", "--fetch=Variable,Tanh*", f"--output={output}")
    trace(saved.prefix, *flags).check()
    assert list(np.load(output))[2:] == ["Variable", "Tanh", "Tanh_1", "Tanh_2"]
    assert_close(np.load(output)["Variable"], tf.train.load_variable(saved.prefix, "Variable"), 0)


def no_input_node(meta, nodes):
    meta.graph_def.node.remove(nodes["matmul"])


def unknown_op(meta, nodes):
    nodes["Tanh"].op = "HomeMadeTanh"


@pytest.mark.parametrize(
    ("spoil", "phrase"),
    [
        (lambda meta: meta.unlink(), "has no graph"),
        (lambda meta: meta.write_bytes(b""), "cut off"),
        (lambda meta: meta.write_bytes(meta.read_bytes()[:900]), "cut off"),
        (lambda meta: meta.write_text("version https://git-lfs"), "holds no graph"),
        (lambda meta: damage(meta.parent, no_input_node), "lacks the node matmul"),
        (lambda meta: damage(meta.parent, unknown_op), "needs the op HomeMadeTanh"),
        (lambda meta: meta.with_suffix(".data-00000-of-00001").write_bytes(b""), "damaged"),
    ],
)
def test_broken_files(copy, spoil, phrase, tmp_path):
    spoil(copy / "model.ckpt.meta")
    outcome = trace(copy, f"--feed={copy}/feed.npz", "--fetch=Tanh", f"--output={tmp_path}/t.npz")
    outcome.refused("model.ckpt", phrase)
    assert not (tmp_path / "t.npz").exists()


def test_the_graph_of_another_checkpoint(zoo, copy):
    shutil.copy(f"{zoo('signal').prefix}.meta", copy)
    trace(copy, f"--feed={zoo('signal').feed}", "--fetch=dense/BiasAdd").refused("lacks the var")


def test_an_interpreter_without_tensorflow(zoo, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    python.chmod(0o755)
    saved = zoo("unnamed")
    trace(saved.prefix, f"--feed={saved.feed}", f"--tf1_python={python}").refused("No module named")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["image", "recurrent"])
def test_a_real_tf1_runs_a_graph_that_was_saved_today(zoo, name, tmp_path):
    done = check_output(zoo(name), tmp_path, f"--tf1_python={tf1_python()}")
    assert "Ran on TensorFlow 1." in done.out
