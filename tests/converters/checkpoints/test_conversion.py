import json
import shutil

import numpy as np
import pytest

from converters.checkpoints import streaming
from lockstep_common.checkpoints.record import Position
from tests.support.checkpoints import assert_same_bits, load_tensors, save_tensors
from tests.support.commands import run_command
from tf2.checkpoints.reading import open_checkpoint

SLOT = "block2/conv2_1/kernel/Adam_1"


def convert(*arguments):
    return run_command("lockstep", "convert", *arguments)


@pytest.fixture(scope="module")
def tensors(ocr_run):
    return load_tensors(ocr_run)


@pytest.fixture
def source(tmp_path, tensors):
    """As the original wrote them: no record and no state file."""
    return save_tensors(tmp_path / "source" / "checkpoint-15epochs.ckpt", tensors)


def test_round_trip_keeps_odd_bits_and_spent_powers(tmp_path, tensors):
    odd = np.resize(np.array([0x7FC01234, 0x80000000, 1, 0x7F800000], np.uint32), 63)
    spent = {"beta1_power": np.zeros((), np.float32), "beta2_power": np.zeros((), np.float32)}
    tensors = tensors | spent | {"block5/conv5_3/bias": odd.view(np.float32)}
    convert(save_tensors(tmp_path / "a" / "m.ckpt", tensors), tmp_path / "b").check()
    convert(tmp_path / "b", tmp_path / "c.ckpt", "--to=tf1").check()
    assert "_CHECKPOINTABLE_OBJECT_GRAPH" in load_tensors(tmp_path / "b")
    assert_same_bits(tensors, load_tensors(tmp_path / "c.ckpt"))


def test_says_what_it_guessed_and_assumed(source, tmp_path):
    outcome = convert(source, tmp_path / "out").check()
    assert "step 4" in outcome.err and "epoch 15" in outcome.err and "untouched" in outcome.err
    assert "--recurrent_conv=true" in outcome.out
    assert open_checkpoint(tmp_path / "out").record.position == Position(4, 15)


def test_flags_are_recorded_and_then_binding(source, tmp_path, ocr_words):
    done = convert(source, tmp_path / "out", "--norecurrent_conv", "--step=99", "--json").json()
    assert "recurrent_conv" not in done["assumed"]
    record = open_checkpoint(tmp_path / "out").record
    assert (record.settings["recurrent_conv"], record.position.step) == (False, 99)
    flags = [f"--checkpoint={tmp_path / 'out'}", f"--test_dir={ocr_words}", "--recurrent_conv"]
    run_command("tf2.ocr.evaluate", *flags).refused("recurrent_conv=false")


def test_weights_alone_return_alone(tmp_path, tensors):
    weights = {n: value for n, value in tensors.items() if "Adam" not in n and "power" not in n}
    assert "afresh" in convert(save_tensors(tmp_path / "w.ckpt", weights), tmp_path / "b").err
    convert(tmp_path / "b", tmp_path / "c", "--to=tf1").check()
    assert_same_bits(weights, load_tensors(tmp_path / "c"))


@pytest.mark.slow
def test_recalibration_makes_inference_equal_the_batch(source, tmp_path, tensors, ocr_words):
    convert(source, tmp_path / "out", f"--recalibrate={ocr_words}").check()
    done = open_checkpoint(tmp_path / "out")
    changed = {name for name in tensors if not np.array_equal(done[name], tensors[name])}
    assert changed == {name for name in tensors if "moving_" in name}
    flags = [f"--checkpoint={tmp_path / 'out'}", f"--test_dir={ocr_words}", "--json"]
    moving = run_command("tf2.ocr.evaluate", *flags).json()
    batch = run_command("tf2.ocr.evaluate", *flags, "--batch_statistics").json()
    assert not moving["batch_statistics"]
    assert moving["mean_ctc_loss"] == pytest.approx(batch["mean_ctc_loss"], rel=0.01)


def test_never_overwrites_without_force_and_never_the_source(source, tmp_path, tensors):
    other = save_tensors(tmp_path / "out" / "other.ckpt", {"w": 1.0})
    convert(source, other.parent).refused("other.ckpt", "--force")
    convert(source, other).refused("--force")
    convert(source, source.parent, "--force").refused("the source itself")
    convert(source, other.parent, "--force").check()
    assert open_checkpoint(other.parent).kind == "tf2"
    assert list(open_checkpoint(other)) == ["w"]
    assert_same_bits(tensors, load_tensors(source))


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def beside(prefix, suffix):
    return prefix.with_name(prefix.name + suffix)


DATA = ".data-00000-of-00001"
DAMAGE = {
    "no checkpoint at": lambda p, t: shutil.rmtree(p.parent),
    "truncated": lambda p, t: cut(beside(p, DATA), 30_000),
    "damaged or cut off": lambda p, t: cut(beside(p, ".index"), 1000),
    ".data file": lambda p, t: beside(p, DATA).unlink(),
    ".index is missing": lambda p, t: beside(p, ".index").unlink(),
    "not a checkpoint of ocr": lambda p, t: save_tensors(p, {"dense/kernel": 1.0}),
    f"lacks {SLOT}": lambda p, t: save_tensors(p, {n: v for n, v in t.items() if n != SLOT}),
    "no place for extra": lambda p, t: save_tensors(p, t | {"extra": 1.0}),
    "instead of float32[3, 3, 8, 12]": lambda p, t: save_tensors(p, t | {SLOT: t[SLOT].T}),
    "--alphabet": lambda p, t: save_tensors(
        p, t | {"block5/conv5_3/kernel": np.zeros((1, 7, 512, 9))}
    ),
    "lockstep.json is damaged": lambda p, t: beside(p, ".lockstep.json").write_text("{"),
    "Upgrade": lambda p, t: beside(p, ".lockstep.json").write_text('{"format_version": 99}'),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_bad_checkpoint_is_named_and_nothing_is_written(source, tmp_path, tensors, cause):
    DAMAGE[cause](source, tensors)
    convert(source, tmp_path / "new" / "out", "--program=ocr").refused(source.name, cause)
    assert not (tmp_path / "new").exists()


def test_failed_write_leaves_nothing(source, tmp_path, monkeypatch):
    def full_disk(prefix, *_, **__):
        beside(prefix, DATA).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(streaming, "write_streamed", full_disk)
    convert(source, tmp_path / "out").refused("No space left")
    assert not (tmp_path / "out").exists()


def test_format_1_stays_readable(tmp_path):
    """Spelled out here, so that a change of keys or fields cannot pass unnoticed."""
    tensors = {"tf1/a..b.Sc/.ATTRIBUTES/VARIABLE_VALUE": 2.0, "_CHECKPOINTABLE_OBJECT_GRAPH": b""}
    prefix = save_tensors(tmp_path / "m.ckpt", tensors)
    record = {"format_version": 1, "program": "ocr", "kind": "tf2", "written_by": "train"}
    record |= {"position": {"step": 7, "epoch": 2, "batch": 1}, "settings": {}, "source": ""}
    beside(prefix, ".lockstep.json").write_text(json.dumps(record))
    stored = open_checkpoint(prefix)
    assert (stored.kind, dict(stored), stored.record.position) == (
        "tf2",
        {"a.b/c": 2},
        Position(7, 2, 1),
    )


def test_inspect_tells_program_step_and_faults(source, tensors):
    found = run_command("lockstep", "inspect", source, "--json").json()
    assert (found["program"], found["kind"], found["step"]) == ("ocr", "tf1", 4)
    assert found["optimizers"] == ["Adam"]
    assert len(found["tensors"]) == 92
    faulty = {n: v for n, v in tensors.items() if n != SLOT}
    save_tensors(source, faulty | {"block1/conv1_1/bias": np.full(32, np.nan, np.float32)})
    shown = run_command("lockstep", "inspect", source).check().out
    for phrase in (
        "infinity in block1/conv1_1/bias",
        "untouched",
        "missing for block2/conv2_1/kernel",
    ):
        assert phrase in shown
    cut(beside(source, DATA), 100)
    run_command("lockstep", "inspect", source).refused("truncated")
