"""A run in `legacy_tf1` against one that changes to `tf2` half way."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from tests.support.commands import run_command
from tests.support.dnagan import ATTRIBUTES, SIZE, flags, write_data
from tf2.checkpoints.reading import open_checkpoint

pytestmark = pytest.mark.slow

# Iteration 2, the first in tf2, has a burst, summaries, a checkpoint and strips.
SCHEDULE = {
    "max_iter": 4,
    "burst_interval": 2,
    "summary_interval": 2,
    "checkpoint_interval": 2,
    "g_lr": 1e-3,
    "d_lr": 0.05,  # The narrow critic's gradients would not move a weight at the default.
    "decay_rate": 0.5,
    "decay_step": 2,
    "batch_size": 6,
}
HAND_OVER = "model_000001.ckpt"
KINDS = ("Ax", "Be", "Ae", "Bx", "Ax2", "Be2")


def train(package, folder, **values):
    arguments = flags(**SCHEDULE, data_dir=folder / "data", exp_dir=folder / package, **values)
    return run_command(f"{package}.dnagan.train", *arguments).check().out


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dnagan")
    write_data(folder / "data")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def first_half(folder):
    log = train("legacy_tf1", folder, step_limit=2)
    source = folder / "legacy_tf1/model" / HAND_OVER
    run_command("lockstep", "convert", source, folder / "converted").check()
    return log


@pytest.fixture(scope="module")
def logs(folder, first_half):
    return {
        "legacy_tf1": first_half + train("legacy_tf1", folder),
        "tf2": first_half + train("tf2", folder, checkpoint=folder / "converted"),
    }


def test_log_lines_continue_on_the_same_curve(logs):
    line = r"^iter: (\d{6}), g_loss: (\S+), d_loss: (\S+)$"
    old, new = (np.array(re.findall(line, log, re.MULTILINE), float) for log in logs.values())
    assert old[:, 0].tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(new, old, rtol=1e-4, atol=2e-6)


def test_weights_and_statistics_move_alike(folder, logs):
    start = open_checkpoint(folder / "converted")
    old, new = (open_checkpoint(folder / package / "model/model.ckpt") for package in logs)
    assert set(old) == set(new)
    for name in old:
        if name.endswith(("/W", "/moving_mean", "/moving_variance")):
            moved, gap = (np.linalg.norm(old[name] - other[name]) for other in (start, new))
            assert gap < 5e-2 * moved, name


def test_checkpoints_and_strips_have_the_originals_names(folder, logs):
    names = {f"iter_000002_{j}_{attribute}.jpg" for j in range(5) for attribute in ATTRIBUTES}
    for package in logs:
        indices = {file.name for file in (folder / package / "model").glob("*.index")}
        assert indices >= {"model_000002.ckpt.index", "model.ckpt.index"}
        assert {f.name for f in (folder / package / "sample_img").glob("iter_000002*")} == names
    for name in names:
        old, new = (np.asarray(Image.open(folder / p / "sample_img" / name), int) for p in logs)
        assert old.shape == (SIZE, 6 * SIZE, 3)
        assert np.abs(old - new).mean() < 1


def test_summaries_agree(folder, logs):
    terms = ["loss_G/cycle_A", "loss_G/cycle_B", "loss_G/Bx", "loss_G/Ae", "loss_D/x", "loss_D/e"]
    tags = [*terms, "loss_G", "loss_D", "loss_G_nodecay", "loss_G_decay", "g_lr", "d_lr"]
    found = []
    for package in logs:
        events = EventAccumulator(str(folder / package / "logs"))
        events.Reload()
        pictured = {tuple(tag.split("/")[:2]) for tag in events.PluginTagToContent("images")}
        assert pictured == {(kind, attribute) for kind in KINDS for attribute in ATTRIBUTES}
        assert set(events.PluginTagToContent("scalars")) == set(tags)
        last = {tag: events.Tensors(tag)[-1] for tag in tags}
        assert {event.step for event in last.values()} == {2}
        found.append({tag: make_ndarray(e.tensor_proto).item() for tag, e in last.items()})
    assert found[1] == pytest.approx(found[0], rel=1e-4, abs=1e-7)
    assert (found[0]["g_lr"], found[0]["d_lr"]) == pytest.approx((5e-4, 0.025))


def test_paths_evaluate_alike(folder, logs):
    places = [f"--exp_dir={folder / 'legacy_tf1'}", f"--data_dir={folder / 'data'}", "--json"]
    old, new = (run_command(f"{package}.dnagan.evaluate", *places).json() for package in logs)
    for attribute in ATTRIBUTES:
        assert new["attributes"][attribute] == pytest.approx(old["attributes"][attribute], rel=1e-5)


def test_compare_passes_from_a_checkpoint_that_legacy_trained(folder, first_half):
    arguments = flags(checkpoint=folder / "legacy_tf1/model", data_dir=folder / "data", steps=2)
    assert "EQUAL" in run_command("lockstep", "compare", "dnagan", *arguments).check().out


def test_recalibration_sets_every_statistic(folder, first_half):
    arguments = [folder / "converted", folder / "calibrated", f"--recalibrate={folder / 'data'}"]
    run_command("lockstep", "convert", *arguments, "--batch_size=2").check()
    before, after = (open_checkpoint(path) for path in arguments[:2])
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {name for name in before if "/moving_" in name}
