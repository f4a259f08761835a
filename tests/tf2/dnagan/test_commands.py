import shutil

import numpy as np
import pytest
from PIL import Image

from lockstep_common.dnagan.settings import Settings
from tests.support.checkpoints import assert_same_bits
from tests.support.commands import run_command
from tests.support.dnagan import SIZE, flags, labels_of, pixels_of, write_data
from tf2.checkpoints.reading import open_checkpoint
from tf2.dnagan.editor import Editor


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Data, some faces as files, and a run of three iterations."""
    folder = tmp_path_factory.mktemp("dnagan")
    write_data(folder / "data")
    for number in range(5):
        Image.fromarray(pixels_of(number)).save(folder / f"{number}.png")
    train(folder, "whole").check()
    yield folder
    shutil.rmtree(folder)


def train(folder, name, **values):
    schedule = {"max_iter": 3, "burst_interval": 2, "decay_rate": 0.5, "decay_step": 2}
    places = {"data_dir": folder / "data", "exp_dir": folder / name}
    return run_command("tf2.dnagan.train", *flags(**schedule | places | values))


def predict(folder, *arguments):
    model, face = f"--model_dir={folder / 'whole/model'}", f"--input={folder / '0.png'}"
    return run_command("tf2.dnagan.predict", model, face, *arguments)


@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
@pytest.mark.slow
def test_evaluate_skips_bad_records(folder, tmp_path, path):
    def spoil(number, face):
        return face | {"image/height": 3} if number == 6 else face

    given = [f"--test_dir={write_data(tmp_path, 8, spoil)}", f"--model_dir={folder}/whole/model"]
    outcome = run_command(f"{path}.dnagan.evaluate", *given, "--skip_bad", "--json")
    score = outcome.json()["attributes"]["Bangs"]
    assert (score["positives"], score["negatives"]) == (2, 5)
    assert "b.tfrecords, record 3" in outcome.err


@pytest.mark.slow
def test_resumed_run_ends_on_the_same_bits(folder):
    train(folder, "resumed", step_limit=2).check()
    outcome = train(folder, "resumed").check()
    assert [line[:12] for line in outcome.out.splitlines()] == ["iter: 000002"]
    ends = [open_checkpoint(folder / name / "model/model.ckpt") for name in ("whole", "resumed")]
    assert_same_bits(*ends)
    shutil.rmtree(folder / "resumed")


@pytest.mark.slow
def test_two_replicas_with_equal_shares_train_like_one(tmp_path):
    # Batch norm is per replica, so the runs agree only if both halves of each batch are alike.
    def alike(number, record):
        return record | {"image/encoded": pixels_of(number % 2).tobytes()}

    write_data(tmp_path / "data", change=alike)
    values = {"attributes": "Smiling", "max_iter": 1, "g_lr": 0.01, "d_lr": 0.001}
    values |= {"height": 32, "width": 32}  # On a last map of one pixel, all would be constant.
    train(tmp_path, "one", **values).check()
    train(tmp_path, "two", **values, strategy="mirrored", replicas=2).check()
    one, two = (open_checkpoint(tmp_path / name / "model") for name in ("one", "two"))
    for name in ("encoder/conv1/W", "decoder/deconv3/W", "D/conv1/W", "D/conv2/W"):
        last_move = f"{name}/RMSProp_1"
        gap = np.linalg.norm(one[last_move] - two[last_move])
        assert gap < 5e-2 * np.linalg.norm(one[last_move]), name
    for name in ("encoder/conv2", "decoder/deconv2", "D/conv2"):
        mean = f"{name}/batch_normalization/moving_mean"
        assert np.linalg.norm(one[mean] - two[mean]) < 1e-3 * np.linalg.norm(one[mean]), name
    assert np.abs(two["D/conv2/W"]).max() == np.float32(0.01)
    shutil.rmtree(tmp_path)


def test_evaluate_gives_each_attributes_cycle_losses_in_inference_mode(folder):
    places = [f"--exp_dir={folder / 'whole'}", f"--test_dir={folder / 'data'}", "--batch_size=4"]
    found = run_command("tf2.dnagan.evaluate", *places, "--json").json()["attributes"]
    editor = Editor(Settings(exp_dir=folder / "whole"))
    images = editor.resize(np.stack([pixels_of(number) for number in range(15)])).numpy()
    crossed, _ = editor.generator.cross([images] * 4, training=False)
    for name, made in zip(["Bangs", "Smiling"], crossed, strict=True):
        has = np.array([labels_of(number)[name] > 0 for number in range(15)])
        cycle_a = np.abs(made["Ax2"] - images)[has].mean() / 255
        cycle_b = np.abs(made["Be2"] - images)[~has].mean() / 255
        expected = [has.sum(), (~has).sum(), cycle_a, cycle_b, (cycle_a + cycle_b) / 2]
        assert list(found[name].values()) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("mode", "targets", "more", "rows", "columns"),
    [
        ("interpolation", 1, ["--swap_list=Smiling", "--num=3"], 1, 4),
        ("interpolation2", 2, ["--swap_list=0,1", "--size=2,3"], 2, 5),
        ("matrix", 4, ["--swap_list=0"], 3, 5),
    ],
)
def test_mode_writes_its_picture(folder, monkeypatch, mode, targets, more, rows, columns):
    monkeypatch.chdir(folder)
    names = ",".join(f"{number + 1}.png" for number in range(targets))
    found = predict(folder, f"--mode={mode}", f"--targets={names}", *more, "--json").json()
    assert found == {"picture": f"{mode}.jpg"}
    with Image.open(found["picture"]) as picture:
        assert picture.size == (columns * SIZE, rows * SIZE)


def test_predict_refuses_bad_input_and_writes_nothing(folder, tmp_path):
    output, target = f"--output={tmp_path / 'out.png'}", f"--target={folder / '1.png'}"
    predict(folder, "--swap_list=Smile", target, output).refused("Did you mean Smiling?")
    predict(folder, "--swap_list=0", "--target=nobody.png", output).refused("nobody.png")
    assert not list(tmp_path.iterdir())
