"""Evaluate, predict and export, against the formulas in NumPy."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

from lockstep_common.motivation.settings import Settings
from tests.support import motivation
from tests.support.checkpoints import save_tensors
from tests.support.commands import run_command
from tests.support.motivation import HEADS, numpy_logits, sigmoid
from tf2.motivation.model import MotivationModel

WEIGHTS = motivation.original_weights(spread=0.3)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return motivation.write_sample(tmp_path_factory.mktemp("motivation") / "data")


@pytest.fixture(scope="module")
def checkpoint(data):
    return save_tensors(data.parent / "models" / "model.ckpt-6003", WEIGHTS)


def predict(checkpoint, *flags):
    return run_command("tf2.motivation.predict", f"--checkpoint={checkpoint}", *flags)


def best_five(logits):
    return np.argsort(-logits, axis=1)[:, :5]


@pytest.mark.parametrize("package", ["legacy_tf1", "tf2"])
def test_evaluate_scores_the_whole_list_both_ways(data, checkpoint, package):
    flags = [f"--data_dir={data}", f"--model_dir={checkpoint.parent}", "--json"]
    found = run_command(f"{package}.motivation.evaluate", *flags).json()
    vectors, labels = motivation.read_split(data)
    assert found["examples"] == len(labels["sc"]) == 512
    for way, conditions in {"true_labels": labels, "chained": None}.items():
        for head, logits in numpy_logits(WEIGHTS, vectors, conditions).items():
            is_right = best_five(logits) == labels[head][:, None]
            assert found[way][head]["top1"] == is_right[:, 0].mean()
            assert found[way][head]["top5"] == is_right.any(axis=1).mean()
    assert found["true_labels"]["mc"] != found["chained"]["mc"]


def test_saturated_scores_are_reported_as_ties_and_still_ranked(data, tmp_path):
    bias = np.arange(100, 1200, 100, dtype=np.float32)
    saturated = save_tensors(tmp_path / "model.ckpt", WEIGHTS | {"var_name/sc_bout": bias})
    flags = [f"--data_dir={data}", f"--checkpoint={saturated}"]
    table = run_command("tf2.motivation.evaluate", *flags).check().out
    assert " ".join(table.splitlines()[2].split()) == "scene true labels 1.00000 1.00000 512 512"
    first = predict(saturated, f"--data_dir={data}", "--json").json()[0]
    assert [guess["label"] for guess in first["sc"]] == [10, 9, 8, 7, 6]


def test_predict_needs_no_labels(data, checkpoint, tmp_path):
    bare = shutil.copytree(data, tmp_path / "bare", ignore=shutil.ignore_patterns("cl*"))
    found = predict(checkpoint, f"--data_dir={bare}", "--json").json()
    lines = [line.split("\t") for line in (data / "list" / "test.list").read_text().splitlines()]
    assert [(p["image"], p["row"]) for p in found] == [(line[0], int(line[2])) for line in lines]
    for head, logits in numpy_logits(WEIGHTS, motivation.read_split(data)[0]).items():
        assert [[g["label"] for g in p[head]] for p in found] == best_five(logits).tolist()
        scores = np.take_along_axis(sigmoid(logits), best_five(logits), axis=1)
        np.testing.assert_allclose([[g["score"] for g in p[head]] for p in found], scores, 1e-5)


def test_predict_names_the_classes_of_vectors_without_a_list(data, checkpoint, tmp_path):
    vectors = {head: rows[:2] for head, rows in motivation.read_split(data)[0].items()}
    np.savez(tmp_path / "new.npz", **{head[0]: rows for head, rows in vectors.items()})
    flags = [f"--data_dir={data}", f"--vectors={tmp_path / 'new.npz'}"]
    lines = predict(checkpoint, *flags).check().out.splitlines()[2:]
    for line, best in zip(lines, numpy_logits(WEIGHTS, vectors)["mc"].argmax(1), strict=True):
        assert f"  motivation {best} (" in line
        assert line.count("(") == 15


def test_predict_refuses_vectors_that_do_not_fit(checkpoint, tmp_path):
    path = tmp_path / "narrow.npz"
    np.savez(path, **dict.fromkeys("asm", np.ones((2, 7))))
    predict(checkpoint, f"--vectors={path}").refused(path, "input_size=7")
    predict(checkpoint, f"--vectors={path}", "--test_list=a.list").refused("--test_list")


@pytest.mark.slow
def test_the_saved_model_gives_predicts_result(data, checkpoint, tmp_path):
    flags = [f"--checkpoint={checkpoint}", f"--output={tmp_path / 'saved'}"]
    run_command("tf2.motivation.export", *flags).check()
    signatures = tf.saved_model.load(tmp_path / "saved").signatures
    vectors, labels = motivation.read_split(data)
    inputs = dict(zip(("scenes", "actions", "motivations"), vectors.values(), strict=True))
    served = signatures["serving_default"](**inputs)
    predicted = predict(checkpoint, f"--data_dir={data}", "--json").json()
    for head in HEADS:
        classes = [[guess["label"] for guess in p[head]] for p in predicted]
        assert served[f"{head}_top_classes"].numpy().tolist() == classes
    told = signatures["with_labels"](**inputs, sc_labels=labels["sc"], ac_labels=labels["ac"])
    expected = sigmoid(numpy_logits(WEIGHTS, vectors, labels)["mc"])
    np.testing.assert_allclose(told["mc_scores"], expected, rtol=1e-5)
    run_command("tf2.motivation.export", *flags).refused("--force")


def test_the_model_draws_its_own_dropout_without_masks():
    model = MotivationModel(Settings(input_size=8, fc1_size=64, fc2_size=32))
    batch = dict.fromkeys(("scenes", "actions", "motivations"), tf.ones([2, 8]))
    assert model(batch)["mc"].shape == (2, 256)
    np.testing.assert_array_equal(model(batch)["sc"], model(batch)["sc"])
    assert not np.array_equal(model(batch, training=True)["sc"], model(batch)["sc"])
