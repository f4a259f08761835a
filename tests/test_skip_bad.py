"""With `--skip_bad`, evaluate and predict give what the sound items alone give."""

import numpy as np
import pytest
from PIL import ImageOps

from tests.support import motivation
from tests.support.commands import run_command
from tests.support.images import UPRIGHT, encoded, every_form
from tests.support.ocr import word, write_words


@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
def test_bad_word_records(ocr_run, tmp_path, path):
    words = [word(0, label=[0]), word(label=[99]), word(1, label=[1]), word(2, label=[2])]
    file = write_words(tmp_path, extra=[word(), *words, word()]) / "words.tfrecord"
    content = bytearray(file.read_bytes()[:-9])
    content[100] ^= 1
    file.write_bytes(content)
    flags = [f"--test_dir={tmp_path}", f"--checkpoint={ocr_run}", "--skip_bad", "--json"]
    outcome = run_command(f"{path}.ocr.evaluate", *flags)
    assert outcome.json()["truth"] == ["A", "B", "C"]
    for phrase in ("1: the checksum", "3: its label", "6 and all after it", "left out: 3"):
        assert phrase in outcome.err


def test_a_bad_image_among_every_form(ocr_run, tmp_path):
    forms = every_form()
    for name, content in (forms | {"cut.png": forms["deep.png"][:99]}).items():
        (tmp_path / name).write_bytes(content)
    flags = [f"--checkpoint={ocr_run}", "--skip_bad", "--json", "--decoder=greedy"]
    outcome = run_command("tf2.ocr.predict", *flags, *(tmp_path / n for n in ["cut.png", *forms]))
    assert [found["path"] for found in outcome.json()] == [str(tmp_path / n) for n in forms]
    # A barely trained model reads the same in any picture, but not with the same confidence.
    (tmp_path / "other.png").write_bytes(encoded(ImageOps.invert(UPRIGHT)))
    (control,) = run_command("tf2.ocr.predict", *flags, tmp_path / "other.png").json()
    logs = np.log([found["confidence"] for found in (*outcome.json(), control)])
    assert np.ptp(logs[:-1]) < abs(logs[-1] - logs[0]) / 5
    assert "left out: 1" in outcome.err


@pytest.mark.parametrize(
    "command",
    ["legacy_tf1.motivation.evaluate", "tf2.motivation.evaluate", "tf2.motivation.predict"],
)
def test_bad_lines_of_a_list(tmp_path, command):
    data = motivation.write_sample(tmp_path / "data")
    flags = [f"--data_dir={data}", f"--checkpoint={motivation.write_original(tmp_path / 'model')}"]
    expected = run_command(command, *flags, "--json").json()
    listed = data / "list/test.list"
    listed.write_text(f"a.jpg\tto eat\n{listed.read_text()}b.jpg\tto rest\t9999\t0\n")
    run_command(command, *flags).refused("test.list, line 1", "--skip_bad")
    outcome = run_command(command, *flags, "--json", "--skip_bad")
    assert outcome.json() == expected
    assert "left out: 2" in outcome.err
