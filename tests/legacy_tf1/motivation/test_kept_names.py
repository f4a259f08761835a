"""The original's functions, called as its own scripts called them."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from legacy_tf1.motivation import input_data, model, train_step1
from legacy_tf1.motivation.graph import Graph
from lockstep_common.errors import InputError
from lockstep_common.motivation import arrays
from lockstep_common.motivation.settings import Settings
from tests.support import motivation
from tests.support.motivation import CLASSES, HEADS


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(motivation.write_sample(tmp_path / "data"))
    return tmp_path / "data"


def dictionaries(head):
    w = {
        n.removeprefix("var_name/"): tf.constant(v)
        for n, v in motivation.original_weights().items()
    }
    weights = {"w1": w[f"{head}_w1"], "w2": w[f"{head}_w2"], "out": w[f"{head}_wout"]}
    weights |= {"W_Ua": w["Ua"], "W_Um": w["Um"]}
    weights |= {f"W_{name}": w[f"{name}_learn"] for name in ("alpha", "beta", "gama")}
    return weights, {"b1": w[f"{head}_b1"], "b2": w[f"{head}_b2"], "out": w[f"{head}_bout"]}


def test_constants_and_placeholders(session):
    sizes = (model.INPUT_SIZE, model.SCNUM_CLASSES, model.ACNUM_CLASSES, model.MCNUM_CLASSES)
    assert sizes == (4800, 100, 100, 256)
    found = [(p.op.name, p.shape.as_list()) for p in train_step1.placeholder_inputs(16)]
    subjects = ("action", "scene", "motivation")
    assert found == [
        *((f"{subject}s", [16, 4800]) for subject in subjects),
        *((f"{subject}_labels", [16]) for subject in subjects),
        ("keep", []),
    ]


@pytest.mark.parametrize("conditions", ["classes", "one-hot rows", "scores"])
def test_models_follow_the_formulas(session, data, conditions):
    x, labels = motivation.read_split(data)
    size = len(x["sc"])

    def condition(head, scores):
        one_hot = np.eye(CLASSES[head])[labels[head]]
        return {"classes": labels[head], "one-hot rows": one_hot, "scores": scores}[conditions]

    sc = model.sc_model(x["sc"], 1.0, size, *dictionaries("sc"))
    ac = model.ac_model(x["ac"], condition("sc", sc), 1.0, size, *dictionaries("ac"))
    earlier = condition("sc", sc), condition("ac", ac)
    mc = model.mc_model(x["mc"], *earlier, 1.0, size, *dictionaries("mc"))
    truth = None if conditions == "scores" else labels
    expected = motivation.numpy_logits(motivation.original_weights(), x, truth)
    for head, found in zip(HEADS, session.run([sc, ac, mc]), strict=True):
        np.testing.assert_allclose(found, motivation.sigmoid(expected[head]), rtol=1e-4)


def test_keep_below_one_drops_units(session):
    scores = model.sc_model(tf.ones([2, motivation.WIDTH]), 0.5, 2, *dictionaries("sc"))
    assert not np.allclose(*session.run(scores))


def test_average_gradients(session):
    towers = [[(tf.constant(g), "w"), (tf.constant([2 * g]), "b")] for g in (1.0, 4.0)]
    gradients, variables = zip(*train_step1.average_gradients(towers), strict=True)
    assert session.run(gradients) == (2.5, [5.0])
    assert variables == ("w", "b")


def test_loss_and_accuracies(session):
    scores, labels = np.float32([[1, 0, 0], [1, 1, 0], [0, 0.5, 1]]), np.int64([0, 1, 1])
    loss = train_step1.tower_loss("scope", scores, labels, 3)
    expected = -np.log(motivation.softmax(scores)[range(3), labels]).mean()
    assert session.run(loss) == pytest.approx(expected)
    assert session.run(train_step1.tower_acc(scores, labels)) == pytest.approx(1 / 3)
    assert session.run(train_step1.topk_acc(scores, labels, 1)) == pytest.approx(2 / 3)
    assert session.run(train_step1.topk_acc(scores, labels, 2)) == 1


def test_input_data_walks_the_list(data):
    vectors, labels = motivation.read_split(data)
    *found, next_start, paths = input_data("list/test.list", 300, 0, False)
    expected = [part[head][:300] for part in (vectors, labels) for head in ("ac", "sc", "mc")]
    for array, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(array, wanted)
    assert next_start == 300
    assert (data / "list" / "test.list").read_text().startswith(f"{paths[0]}\t")
    *_, next_start, paths = input_data("list/test.list", 300, next_start, False)
    assert (next_start, len(paths)) == (-1, 212)
    with pytest.raises(InputError, match="512 examples"):
        input_data("list/test.list", 300, 512, False)


def test_input_data_samples_afresh_and_reads_the_files_once(data, monkeypatch):
    first = input_data("list/train.list", 500, -1, True)[-1]
    monkeypatch.delattr(arrays, "NpzFile")
    assert len(set(first)) == 500
    assert input_data("list/train.list", 500, -1, True)[-1] != first


def test_each_tower_runs_on_its_own_device():
    graph = Graph(Settings(gpu_num=2, input_size=4, fc1_size=4, fc2_size=4))
    present = [device.name for device in graph.session.list_devices()]
    graph.close()
    placed = [loss.device for loss in graph.ops.tower_losses["mc"]]
    assert len(set(placed)) == 2
    assert all(any(name.endswith(device) for name in present) for device in placed)


def test_run_training_uses_the_originals_folders(data):
    result = train_step1.run_training(Settings(max_steps=2, fc1_size=8, fc2_size=8))
    assert result.checkpoint.resolve() == data / "models" / "step1_models" / "model.ckpt-6"
    logs = data / "visual_logs" / "step1_visual_logs"
    assert sorted(path.parent.name for path in logs.glob("*/events.*")) == ["test", "train"]
