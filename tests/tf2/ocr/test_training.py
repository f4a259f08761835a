from unittest import mock

import numpy as np
import pytest

from tests.support.commands import run_command
from tests.support.ocr import train, word, write_words
from tf2.checkpoints.reading import open_checkpoint
from tf2.ocr.trainer import Trainer


@pytest.mark.slow
def test_fix_batch_norm_updates(ocr_words, tmp_path):
    kept = train("tf2", ocr_words, tmp_path / "kept", "--step_limit=1").check()
    fixed = train(
        "tf2", ocr_words, tmp_path / "fixed", "--step_limit=1", "--fix=batch_norm_updates"
    )
    assert "kept: batch_norm_updates, infeasible_labels; fixed: none" in kept.err
    assert "kept: infeasible_labels; fixed: batch_norm_updates" in fixed.check().err
    assert open_checkpoint(tmp_path / "kept").has_untouched_statistics()
    assert not open_checkpoint(tmp_path / "fixed").has_untouched_statistics()
    assert open_checkpoint(tmp_path / "fixed").record.settings["fix"] == ["batch_norm_updates"]


@pytest.mark.parametrize(
    ("path", "fix"), [("legacy_tf1", ""), ("tf2", ""), ("tf2", "infeasible_labels")]
)
@pytest.mark.slow
def test_infeasible_words_are_counted_and_training_goes_on(tmp_path, path, fix):
    words = write_words(tmp_path / "words", 3, extra=[word(width=12, label=[1, 1, 2])])
    flags = ["--n_epochs=1", "--log_interval=1", f"--fix={fix}"]
    outcome = train(path, words, tmp_path / "run", *flags).check()
    assert ("loss inf" in outcome.out) == (not fix)
    assert "doubled letters in this epoch: 1." in outcome.err
    assert all(np.isfinite(value).all() for value in open_checkpoint(tmp_path / "run").values())


def test_neither_a_new_width_nor_a_short_batch_retraces(tmp_path):
    widths = [20, 24, 28, 32, 36]
    words = write_words(tmp_path / "words", extra=[word(width=width) for width in widths])
    with mock.patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as traced:
        train("tf2", words, tmp_path / "run", "--batch_size=2", "--n_epochs=1").check()
    assert open_checkpoint(tmp_path / "run").record.position.step == 3
    assert traced.call_count == 1


@pytest.mark.slow
def test_mirrored_run_continues_a_tf1_checkpoint(ocr_words, ocr_run, tmp_path):
    flags = [f"--checkpoint={ocr_run}", "--strategy=mirrored", "--replicas=2", "--step_limit=5"]
    train("tf2", ocr_words, tmp_path, *flags, "--fix=all").check()
    before, after = open_checkpoint(ocr_run), open_checkpoint(tmp_path)
    assert after["beta1_power"] == before["beta1_power"] * np.float32(0.9)
    assert not after.has_untouched_statistics()
    run_command("lockstep", "convert", tmp_path, tmp_path / "back", "--to=tf1").check()


@pytest.mark.parametrize(
    ("path", "bad", "message"),
    [
        ("tf2", word(label=[62]), "label holds 62"),
        ("tf2", word(label=[]), "label is empty"),
        ("tf2", word(width=40, stored=24), "width 40"),
        ("tf2", word() | {"image": b"short"}, "5 bytes"),
        ("tf2", {"picture": b""}, "lacks the feature image"),
        ("legacy_tf1", word(label=[62]), "label holds 62"),
    ],
)
def test_bad_record_is_named(tmp_path, path, bad, message):
    words = write_words(tmp_path / "words", 2, extra=[bad])
    train(path, words, tmp_path / "run").refused("words.tfrecord, record 3", message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("path", ["legacy_tf1", "tf2"])
def test_missing_data_and_checkpoint(ocr_words, tmp_path, path):
    run_command(f"{path}.ocr.train").refused("--train_dir is required")
    train(path, tmp_path, tmp_path / "run").refused("no records")
    train(path, ocr_words, tmp_path / "run", "--checkpoint=absent").refused("absent")
    assert not (tmp_path / "run").exists()
