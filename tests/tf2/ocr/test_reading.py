import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from lockstep_common.ocr.sample import sample_words
from lockstep_common.ocr.settings import ALPHABET, Settings
from tests.support.checkpoints import save_tensors
from tests.support.commands import run_command
from tf2.checkpoints.reading import open_checkpoint
from tf2.ocr.model import Recognizer
from tf2.ocr.trainer import Trainer

SERVE = """
import json, sys
import tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
found = serve(images=tf.constant([open(path, "rb").read() for path in sys.argv[2:]]))
assert not {"tf2", "lockstep_common", "tf_keras"} & set(sys.modules)
texts = [text.decode() for text in found["text"].numpy()]
print(json.dumps([texts, found["confidence"].numpy().tolist()]))
"""


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Untrained, but with a loud last layer, so that each image reads as some text of its own."""
    weights = {name: v.numpy() for name, v in Trainer(Settings()).model.name_map().items()}
    weights["block5/conv5_3/kernel"] *= 50
    return save_tensors(tmp_path_factory.mktemp("loud") / "model.ckpt", weights)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    a, b, c, d = (image for image, _ in sample_words(4, ALPHABET, 0, "test"))
    c.putalpha(128)
    files = {"big é.png": a.resize((150, 70)), "grey.jpg": b.convert("L"), "alpha.png": c}
    files |= {"palette.gif": d.convert("P"), "dot.bmp": Image.new("RGB", (1, 90))}
    for name, image in files.items():
        image.save(folder / name)
    return [str(folder / name) for name in files]


@pytest.mark.parametrize(
    "flags", [[], ["--decoder=greedy", "--merge_repeated", "--nobatch_statistics"]]
)
def test_both_paths_evaluate_alike(checkpoint, ocr_words, flags):
    common = [f"--checkpoint={checkpoint}", f"--test_dir={ocr_words}", "--batch_size=4", "--json"]
    tf1, tf2 = (run_command(f"{p}.ocr.evaluate", *common, *flags) for p in ("legacy_tf1", "tf2"))
    assert "never updated" in tf1.err and "never updated" in tf2.err
    first, second = tf1.json(), tf2.json()
    assert first.pop("mean_ctc_loss") == pytest.approx(second.pop("mean_ctc_loss"), rel=1e-4)
    assert first == second
    assert first["batch_statistics"] == (not flags)
    assert first["truth"][:3] == ["A", "Bf", "Cg9"]
    assert any(first["readings"])


@pytest.mark.slow
def test_saved_model_reads_as_predict_does_without_this_project(checkpoint, images, tmp_path):
    found = run_command("tf2.ocr.predict", f"--checkpoint={checkpoint}", "--json", *images).json()
    assert [list(entry) for entry in found] == [["path", "text", "confidence"]] * len(images)
    assert [entry["path"] for entry in found] == images
    assert len({entry["text"] for entry in found}) >= 4
    assert all(0 < entry["confidence"] <= 1 for entry in found)

    export = ["tf2.ocr.export", f"--checkpoint={checkpoint}", f"--output={tmp_path / 'saved'}"]
    run_command(*export).check()
    command = [sys.executable, "-I", "-c", SERVE, tmp_path / "saved", *images]
    texts, confidences = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert texts == [entry["text"] for entry in found]
    np.testing.assert_allclose(confidences, [entry["confidence"] for entry in found], rtol=0.05)
    run_command(*export).refused("--force")


def test_predict_names_a_bad_image(checkpoint, tmp_path):
    (tmp_path / "x.png").write_text("no picture")
    run_command("tf2.ocr.predict", f"--checkpoint={checkpoint}", tmp_path / "x.png").refused(
        "x.png"
    )
    run_command("tf2.ocr.predict", f"--checkpoint={checkpoint}").refused("No image")


def test_plain_tensorflow_restores_a_converted_checkpoint(ocr_run, tmp_path):
    run_command("lockstep", "convert", ocr_run, tmp_path).check()
    model = Recognizer()
    status = tf.train.Checkpoint(model=model).read(tf.train.latest_checkpoint(tmp_path))
    status.expect_partial().assert_existing_objects_matched()
    original = open_checkpoint(ocr_run)
    for name, variable in model.name_map().items():
        np.testing.assert_array_equal(variable, original[name])
