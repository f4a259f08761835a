"""A model trained on TensorFlow 1.15.5, against what that version read with it."""

import json

import numpy as np
import pytest
from PIL import Image

from lockstep_common.formats.records import read_records
from tests.support.checkpoints import assert_same_bits, load_tensors
from tests.support.commands import run_command
from tests.support.ocr import train

pytestmark = [pytest.mark.slow, pytest.mark.full_size]


@pytest.fixture(scope="module")
def original(shared):
    return shared("ocr_checkpoint")


@pytest.fixture(scope="module")
def expected(original):
    return json.loads((original / "expected.json").read_text())


@pytest.fixture(scope="module")
def converted(original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    run_command("lockstep", "convert", original, folder).check()
    return folder


def evaluate(path, checkpoint, original, *flags):
    files = [f"--checkpoint={checkpoint}", f"--test_dir={original / 'test'}"]
    return run_command(f"{path}.ocr.evaluate", *files, "--json", *flags).json()


def test_returns_bit_for_bit(original, converted, tmp_path):
    run_command("lockstep", "convert", converted, tmp_path, "--to=tf1").check()
    assert_same_bits(load_tensors(original), load_tensors(tmp_path))


@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
@pytest.mark.parametrize("merge", [False, True])
def test_reads_every_word_as_1_15_did(original, converted, expected, path, merge):
    checkpoint = converted if path == "tf2" else original
    found = evaluate(path, checkpoint, original, f"--merge_repeated={merge}")
    assert found["truth"] == expected["truth"]
    assert found["readings"] == expected["read_batch_statistics" + "_merge_repeated" * merge]
    loss = expected["mean_ctc_loss_batch_statistics"]
    assert found["mean_ctc_loss"] == pytest.approx(loss, rel=1e-4)


def test_training_continues_at_the_trained_loss(original, converted, tmp_path):
    flags = [f"--checkpoint={converted}", "--step_limit=801", "--log_interval=1", "--batch_size=16"]
    line = train("tf2", original / "train", tmp_path, *flags).check().out
    assert line.startswith("Iteration 801, loss ")
    assert float(line.split()[-1]) < 2


def test_recalibration_fixes_inference(original, converted, expected, tmp_path):
    assert evaluate("tf2", converted, original, "--nobatch_statistics")["correct"] == 0
    out = tmp_path / "out"
    run_command("lockstep", "convert", original, out, f"--recalibrate={original / 'train'}").check()
    found = evaluate("tf2", out, original)
    assert not found["batch_statistics"]
    assert found["correct"] >= 228

    record = next(read_records(original / "test" / "words.tfrecord"))
    pixels = np.frombuffer(record["image"][0], np.uint8).reshape(32, -1, 3)[:, : record["width"][0]]
    Image.fromarray(pixels).resize((3 * pixels.shape[1], 96)).save(tmp_path / "word.jpg")
    outcome = run_command("tf2.ocr.predict", f"--checkpoint={out}", "--json", tmp_path / "word.jpg")
    assert outcome.json()[0]["text"] == expected["truth"][0]
