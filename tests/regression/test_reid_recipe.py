"""The published recipe on a shallow backbone, with its stages in different paths."""

import json
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from lockstep_common.reid.image_sets import ImageSet
from lockstep_common.reid.settings import BASELINE, DISTRIBUTION_NET
from tests.support.commands import run_command
from tests.support.reid import FEATURES, LAST, LOGITS, ROOT, SIG, shallow_backbone, write_sets
from tf2.checkpoints.reading import open_checkpoint
from tf2.reid.resnet import ResNet50

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_grappler")]

FIRST = "resnet_v1_50_targetmarket_standard"
SECOND = f"{DISTRIBUTION_NET}_con_scelw0.1_sample1_targetmarket_standard_entropy"


@pytest.fixture(scope="module")
def shallow():
    with shallow_backbone():
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory, shallow):
    """The original's working folder: ./Market, and an ImageNet checkpoint in the V1 format."""
    folder = tmp_path_factory.mktemp("recipe")
    write_sets(folder / "Market")
    tensors = {name: variable.numpy() for name, variable in ResNet50().name_map().items()}
    tensors[f"{LOGITS}/weights"] = np.ones((1, 1, FEATURES, 1000), np.float32)
    tensors["resnet_v1_50/mean_rgb"] = np.ones(3, np.float32)
    tensors["global_step"] = np.int64(9000)
    (folder / "pretrained_model").mkdir()
    tf.raw_ops.Save(
        filename=str(folder / "pretrained_model" / "resnet_v1_50.ckpt"),
        tensor_names=list(tensors),
        data=[tf.constant(value) for value in tensors.values()],
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder
    shutil.rmtree(folder)


def train(path, *flags):
    short = ["--batch_size=8", "--max_number_of_steps=1", "--standard"]
    return run_command(f"{path}.reid.train", *short, *flags).check().out


@pytest.fixture(scope="module")
def first_stage(home):
    return train("legacy_tf1")


@pytest.fixture(scope="module")
def second_stage(first_stage):
    flags = [f"--model_name={DISTRIBUTION_NET}", f"--checkpoint_path2=result/{FIRST}"]
    return train("tf2", *flags, "--entropy_loss")


@pytest.fixture(scope="module")
def rankings(second_stage):
    flags = [f"--checkpoint=result/{SECOND}", "--queries_per_picture=2", "--json"]
    return run_command("tf2.reid.predict", *flags).json()


def assert_began_with_imagenet(folder):
    before, after = open_checkpoint("pretrained_model"), open_checkpoint(folder)
    assert (after.prefix.name, after["global_step"]) == ("model.ckpt-1", 2)
    # Adam moves a weight by about the rate, 3.5e-4, in a step.
    assert 0 < np.abs(after[f"{LAST}/weights"] - before[f"{LAST}/weights"]).max() < 1e-3


def assert_fine_tuned(first, second):
    before, after = open_checkpoint(first), open_checkpoint(second)
    np.testing.assert_array_equal(after[f"{ROOT}/weights"], before[f"{ROOT}/weights"])
    assert f"{ROOT}/weights/Adam" not in after
    for name in (f"{LAST}/weights", f"{LOGITS}/weights"):
        assert 0 < np.abs(after[name] - before[name]).max() < 2e-4
    frozen_statistic = f"{ROOT}/BatchNorm/moving_variance"
    assert np.all(after[frozen_statistic] != before[frozen_statistic])
    assert after[f"{SIG}/biases"].any()
    assert after["global_step"] == 2


def test_tf1_warm_starts_from_a_v1_checkpoint(first_stage):
    assert "Fine-tuning from pretrained_model/resnet_v1_50.ckpt" in first_stage
    assert_began_with_imagenet(f"result/{FIRST}")


def test_tf2_trains_distribution_net_on_tf1s_first_stage(home, second_stage):
    assert_fine_tuned(f"result/{FIRST}", f"result/{SECOND}")
    log = (home / f"result/logs/market_{DISTRIBUTION_NET}_train.log").read_text(encoding="utf-8")
    assert second_stage.endswith(log)
    assert f"Fine-tuning from result/{FIRST}/model.ckpt-1" in log
    loss, parts = re.search(r"step 0, loss = (\S+) \((.*)\), \S+ examples/sec", log).groups()
    parts = {name: float(value) for name, value in map(str.split, parts.split(", "))}
    assert set(parts) == {"clf_loss", "entropy_loss", "regularization_loss", "sample_clf_loss_0"}
    assert sum(parts.values()) == pytest.approx(float(loss), abs=1e-3)


def test_tf1_trains_the_baseline_on_tf2s_first_stage(home):
    train("tf2", "--train_dir=other")
    assert_began_with_imagenet(f"other/{FIRST}")
    flags = [f"--model_name={BASELINE}", f"--checkpoint_path2=other/{FIRST}"]
    train("legacy_tf1", "--train_dir=other", *flags)
    assert_fine_tuned(f"other/{FIRST}", f"other/{BASELINE}_con_targetmarket_standard")
    shutil.rmtree("other")


def test_both_paths_evaluate_the_distribution_runs_alike(home, second_stage):
    (found,) = run_command("legacy_tf1.reid.evaluate", "--json").json()
    assert found["checkpoint"] == f"result/{SECOND}/model.ckpt-1"
    assert (found["standard"].pop("queries"), found["original"].pop("queries")) == (3, 2)
    (home / "result" / SECOND / "rank.txt").unlink()

    table = run_command("tf2.reid.evaluate").check().out
    assert re.search(rf"original +2 +{found['original']['map']:.2%}", table)
    written = json.loads((home / "result" / SECOND / "rank.txt").read_text())
    assert list(written) == ["map", "rank1", "rank5", "rank10", "rank20"]
    assert found["standard"].pop("map_market") <= found["standard"]["map"]
    assert written == {name: str(value) for name, value in found["standard"].items()}


def test_evaluate_without_a_distribution_run_says_what_to_pass(tmp_path):
    run_command("tf2.reid.evaluate", f"--train_dir={tmp_path}").refused("`distri`", "checkpoint")


def test_predict_ranks_and_draws(home, rankings):
    assert [r["picture"] for r in rankings] == ["ranking-0001.png"] * 2 + ["ranking-0002.png"]
    for identity, ranking in enumerate(rankings, start=1):
        found = ranking["neighbours"]
        assert len(found) == 10
        assert [n["distance"] for n in found] == sorted(n["distance"] for n in found)
        assert [n["is_match"] for n in found] == [n["identity"] == identity for n in found]
        assert not {ranking["query"], "-1_c2_19.jpg"} & {n["name"] for n in found}
        assert ranking["uncertainty"] > 0
    two, one = (Image.open(home / "ranking" / f"ranking-000{n}.png").height for n in (1, 2))
    assert two > one + 128
    run_command("tf2.reid.predict", f"--checkpoint=result/{SECOND}").refused("--force")


def test_the_saved_model_and_an_image_file_give_predicts_result(home, rankings):
    checkpoint = f"--checkpoint=result/{SECOND}"
    run_command("tf2.reid.export", checkpoint, "--output=saved").check()
    model = tf.saved_model.load("saved")
    gallery = ImageSet(home / "Market" / "bounding_box_test.h5")
    known = model.signatures["serving_default"](pixels=tf.constant(next(gallery.in_order(99))))
    pixels = next(ImageSet(home / "Market" / "query.h5").in_order(1))[0]
    Image.fromarray(pixels.astype(np.uint8)).save("query.png")
    asked = model.signatures["from_encoded"](images=tf.io.read_file("query.png")[None])

    assert float(asked["uncertainty"][0]) == pytest.approx(rankings[0]["uncertainty"], rel=1e-4)
    distances = np.sum((known["feature"] - asked["feature"]) ** 2, axis=1)
    for found in rankings[0]["neighbours"]:
        expected = distances[gallery.names.index(found["name"])]
        assert found["distance"] == pytest.approx(expected, abs=1e-5)

    (alone,) = run_command(
        "tf2.reid.predict", checkpoint, "--output=x", "--json", "query.png"
    ).json()
    closest = alone["neighbours"][0]
    assert (closest["name"], closest["is_match"]) == (rankings[0]["query"], None)


def test_compare_passes_from_a_checkpoint_that_tf1_trained(first_stage):
    flags = [f"--checkpoint=result/{FIRST}", "--dataset_dir=Market", "--batch_size=16", "--steps=1"]
    assert "EQUAL" in run_command("lockstep", "compare", "reid", *flags).check().out
