"""TF1 against TF2 for `ocr`: training, the hand-over, and faults that must be caught and placed."""

import re

import numpy as np
import pytest

from lockstep_common.checkpoints.locate import list_checkpoints
from tests.support.checkpoints import assert_same_bits, load_tensors
from tests.support.commands import run_command
from tests.support.ocr import train
from tf2.ocr import data
from tf2.ocr.trainer import Trainer
from tf2.training.stepper import TrainerStepper

SCHEDULE = ["--n_epochs=2", "--checkpoint_interval=1", "--log_interval=1"]


def losses(outcome):
    found = re.findall(r"^Iteration (\d+), loss (\S+)$", outcome.check().out, re.MULTILINE)
    return {int(step): float(loss) for step, loss in found}


@pytest.fixture(scope="module")
def whole(tmp_path_factory, ocr_words):
    """Six steps in TF1."""
    folder = tmp_path_factory.mktemp("whole")
    return folder, train("legacy_tf1", ocr_words, folder, *SCHEDULE, "--num_devices=2")


def test_both_paths_print_and_save_as_the_original(whole, ocr_words, tmp_path):
    expected = ["Iteration 1", "Iteration 2", "Iteration 3", "Finish epoch 0", "Checkpoint 1 saved"]
    expected += ["Iteration 4", "Iteration 5", "Iteration 6", "Finish epoch 1"]
    names = ["checkpoint-1epochs.ckpt", "checkpoint-final.ckpt"]
    tf2 = train("tf2", ocr_words, tmp_path, *SCHEDULE, "--num_devices=2")
    for folder, outcome in (whole, (tmp_path, tf2)):
        lines = [line.split(",")[0] for line in outcome.check().out.splitlines()]
        assert lines == [*expected, "Final checkpoint saved"]
        assert "first device's batch alone" in outcome.err
        assert [prefix.name for prefix in list_checkpoints(folder)] == names


def test_three_steps_in_each_path_equal_six_in_tf1(whole, ocr_words, tmp_path):
    folder, outcome = whole
    halfway = folder / "checkpoint-1epochs.ckpt"
    run_command("lockstep", "convert", halfway, tmp_path / "converted").check()
    flags = [*SCHEDULE, f"--checkpoint={tmp_path / 'converted'}"]
    continued = losses(train("tf2", ocr_words, tmp_path / "tf2", *flags))
    assert continued == pytest.approx({step: losses(outcome)[step] for step in (4, 5, 6)}, rel=1e-4)
    run_command("lockstep", "diff", folder, tmp_path / "tf2", f"--start={halfway}").check()


@pytest.mark.slow
def test_legacy_resumes_within_an_epoch(whole, ocr_words, ocr_run, tmp_path):
    resumed = train("legacy_tf1", ocr_words, tmp_path, *SCHEDULE, f"--checkpoint={ocr_run}")
    assert list(losses(resumed)) == [5, 6]
    assert_same_bits(load_tensors(whole[0]), load_tensors(tmp_path))


@pytest.fixture
def compare(ocr_words, ocr_run):
    def run(*flags):
        files = [f"--train_dir={ocr_words}", f"--checkpoint={ocr_run}", "--report="]
        return run_command("lockstep", "compare", "ocr", *files, "--batch_size=4", "--json", *flags)

    return run


@pytest.mark.slow
def test_compare_covers_everything_and_passes(compare):
    result = compare("--steps=4").json()
    kinds = {finding["kind"] for finding in result["findings"]}
    assert kinds == {"input", "layer", "output", "gradient", "update", "optimizer state"}
    assert len([f for f in result["findings"] if f["phase"] == "step 3"]) == 3 + 21 + 5 + 28 + 92
    assert [drift["step"] for drift in result["drift"]] == [0, 1, 2, 3]


@pytest.mark.slow
def test_compare_needs_neither_data_nor_checkpoint(tmp_path):
    flags = ["--norecurrent_conv", "--batch_size=2", "--steps=1", f"--report={tmp_path / 'r.html'}"]
    assert "EQUAL" in run_command("lockstep", "compare", "ocr", *flags).check().out
    assert "sample data" in (tmp_path / "r.html").read_text()


def after_building(patch, change):
    build = Trainer.__init__

    def build_and_change(trainer, settings):
        build(trainer, settings)
        change(trainer)

    patch.setattr(Trainer, "__init__", build_and_change)


def when_loading(patch, name, change):
    write = TrainerStepper.write
    patch.setattr(
        TrainerStepper, "write", lambda s, n, v: write(s, n, change(v) if n == name else v)
    )


def drop_slot(patch):
    name_map = Trainer.name_map
    dropped = "block4/conv4_1/kernel/Adam_1"
    patch.setattr(
        Trainer, "name_map", lambda s: {n: v for n, v in name_map(s).items() if n != dropped}
    )


FAULTS = {
    "batch norm's epsilon": (
        lambda p: after_building(p, lambda t: setattr(t.model.blocks[2].norm, "epsilon", 1e-5)),
        ("layer", "block3/batch_normalization", "inference"),
    ),
    "Adam's epsilon": (
        lambda p: after_building(p, lambda t: setattr(t.optimizer, "epsilon", 1e-7)),
        ("update", None, "step 0"),
    ),
    "transposed kernel": (
        lambda p: when_loading(p, "block2/conv2_2/kernel", lambda v: v.transpose(1, 0, 2, 3)),
        ("layer", "block2/conv2_2", "inference"),
    ),
    "NaN": (
        lambda p: when_loading(p, "block5/conv5_2/bias", lambda v: np.append(v[1:], np.nan)),
        ("layer", "block5/conv5_2", "inference"),
    ),
    "dropped slot": (drop_slot, ("update", "block4/conv4_1", "step 0")),
    "pixels over 256": (
        lambda p: p.setattr(data, "scale", lambda x: data.tf.cast(x, "float32") / 256 - 0.5),
        ("input", None, "step 0"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught_and_placed(compare, monkeypatch, fault):
    plant, (kind, layer, phase) = FAULTS[fault]
    plant(monkeypatch)
    result = compare("--steps=1").json(status=1)
    first = result["first_difference"]
    assert (first["kind"], first["phase"]) == (kind, phase)
    assert layer in (None, first["layer"])
    if fault == "dropped slot":
        missing = [f["name"] for f in result["findings"] if f["detail"] == "missing from TF2"]
        assert missing == ["block4/conv4_1/kernel/Adam_1"]


@pytest.mark.slow
def test_compare_shows_what_a_fix_changes(compare):
    result = compare("--steps=1", "--fix=batch_norm_updates").json(status=1)
    differing = [finding["name"] for finding in result["findings"] if not finding["passes"]]
    assert len(differing) == 6
    assert all("moving_" in name for name in differing)
