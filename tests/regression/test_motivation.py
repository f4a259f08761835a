"""Whole training runs of `motivation`: across the two paths, across a stop, and across towers."""

import numpy as np
import pytest

from tests.support import motivation
from tests.support.checkpoints import assert_same_bits, load_tensors
from tests.support.commands import run_command
from tests.support.motivation import HEADS, assert_same_moves, state, train

IMPLS = ("tf1", "tf2")
STEPS = "--max_steps=102"


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("motivation")
    motivation.write_sample(folder / "data")
    motivation.write_original(folder / "start.ckpt")
    return folder


def run(work, impl, name, *flags, start="start.ckpt"):
    arguments = [f"--checkpoint={work / start}", STEPS, *flags]
    return train(impl, work / "data", work / name, *arguments).check()


@pytest.fixture(scope="module")
def whole_runs(work):
    return {impl: run(work, impl, impl) for impl in IMPLS}


@pytest.fixture(scope="module")
def tower_runs(work):
    return {impl: run(work, impl, f"{impl}-2", "--gpu_num=2", "--batch_size=8") for impl in IMPLS}


def test_both_paths_end_in_the_same_state(work, whole_runs):
    first, second = (state(work / impl / "model.ckpt-306") for impl in IMPLS)
    assert len(first) == 3 * 23 + 6 + 1
    assert first["global_step"] == 306
    assert first["global_step"].dtype == np.float32
    assert_same_moves(motivation.original_weights(), first, second)


def test_log_lines_are_the_originals(whole_runs):
    lines = motivation.without_times(whole_runs["tf1"].out)
    assert lines == motivation.without_times(whole_runs["tf2"].out)
    assert [line for line in lines if line.startswith("Batchnum")] == [
        f"Batchnum {step}: S sec" for step in range(102)
    ]
    headings = [line for line in lines if line.startswith(("Step", "Validation"))]
    assert headings == [
        *("Step 0/102: S sec", "Validation Data Eval:", "Step 50/102: S sec"),
        *("Step 100/102: S sec", "Validation Data Eval:"),
        *("Step 101/102: S sec", "Validation Data Eval:"),
    ]
    assert lines[2] == "Training Data Eval:"
    shapes = [line.translate(str.maketrans("123456789", "0" * 9)) for line in lines[3:9]]
    assert shapes == [line for h in HEADS for line in (f"{h}_accuracy: 0.00000", f"{h}_loss= 0.00")]
    assert lines[-1] == "done"


@pytest.mark.parametrize(
    ("split", "steps"), [("train", (0, 50, 100, 101)), ("test", (0, 100, 101))]
)
@pytest.mark.slow
def test_summaries_have_the_originals_tags(work, tower_runs, split, steps):
    first, second = (motivation.read_scalars(work / f"{i}-2" / "logs" / split) for i in IMPLS)
    tags = ["learning_rate", *(f"{head}_accuracy" for head in HEADS)]
    tags += [
        f"gpud_{tower}_loss_{subject}_{part}"
        for tower in (0, 1)
        for subject in ("scene", "action", "motivation")
        for part in ("cross_entropy", "weight_decay_loss", "total_loss")
    ]
    assert set(first) == {(tag, step) for tag in tags for step in steps}
    assert second == pytest.approx(first, rel=1e-4)
    assert first["learning_rate", 100] == pytest.approx(1e-4 * 0.98 ** (303 // 2), rel=1e-4)
    matrices = [w for w in motivation.original_weights().values() if w.ndim == 2]
    decay = sum(0.005 * np.square(w).sum() / 2 for w in matrices) / 23
    assert first["gpud_0_loss_scene_weight_decay_loss", 0] == pytest.approx(decay, rel=1e-3)
    last_tower = "gpud_1_loss_scene"
    assert first[f"{last_tower}_total_loss", 0] == first[f"{last_tower}_cross_entropy", 0]
    for outcome in tower_runs.values():
        assert f"sc_loss= {first[f'{last_tower}_total_loss', 0]:.2f}" in outcome.out


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.slow
def test_two_towers_equal_one_on_the_joined_batch(work, whole_runs, tower_runs, impl):
    one, two = state(work / impl), state(work / f"{impl}-2")
    assert_same_moves(motivation.original_weights(), one, two)


@pytest.mark.slow
def test_replicas_share_one_towers_batch(work, whole_runs):
    run(work, "tf2", "mirrored", "--strategy=mirrored", "--replicas=2")
    assert_same_moves(motivation.original_weights(), state(work / "tf2"), state(work / "mirrored"))


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.slow
def test_a_stopped_run_resumes_bit_for_bit(work, whole_runs, impl):
    stopped = run(work, impl, f"{impl}-resumed", "--step_limit=7")
    assert "model.ckpt-21" in stopped.err
    assert "done" not in stopped.out
    assert run(work, impl, f"{impl}-resumed").out.startswith("Batchnum 7:")
    assert_same_bits(state(work / impl), state(work / f"{impl}-resumed"))


@pytest.mark.slow
def test_a_run_handed_over_halfway_stays_on_its_curve(work, whole_runs):
    run(work, "tf1", "first-half", "--step_limit=51")
    run_command("lockstep", "convert", work / "first-half", work / "converted").check()
    run(work, "tf2", "second-half", start="converted")
    halfway = state(work / "first-half")
    assert_same_moves(halfway, state(work / "tf1"), state(work / "second-half"))


def test_a_trained_checkpoint_returns_bit_for_bit(work, whole_runs):
    run_command("lockstep", "convert", work / "tf1", work / "there").check()
    run_command("lockstep", "convert", work / "there", work / "back", "--to=tf1").check()
    assert_same_bits(load_tensors(work / "tf1"), load_tensors(work / "back"))


@pytest.mark.parametrize("flags", [(), ("--gpu_num=2",)])
@pytest.mark.slow
def test_compare_passes_from_a_legacy_checkpoint(work, whole_runs, flags):
    arguments = ["motivation", f"--checkpoint={work / 'tf1'}", "--report=", *flags]
    assert "EQUAL" in run_command("lockstep", "compare", *arguments).check().out


@pytest.mark.slow
def test_the_originals_checkpoint_keeps_its_23_tensors_and_its_step(work):
    source = motivation.write_original(work / "original" / "model.ckpt-6003")
    converted = run_command("lockstep", "convert", source, work / "original-tf2").check()
    assert "starts afresh" in converted.err
    assert "step 2001" in converted.err
    run_command(
        "lockstep", "convert", work / "original-tf2", work / "tf1-again", "--to=tf1"
    ).check()
    assert_same_bits(motivation.original_weights(), load_tensors(work / "tf1-again"))

    outcome = run(work, "tf2", "went-on", "--max_steps=2002", start="original-tf2")
    assert outcome.out.startswith("Batchnum 2001:")
    after = state(work / "went-on" / "model.ckpt-6006")
    assert after["global_step"] == 6006
    assert after["beta1_power_2"] == pytest.approx(0.9**2)


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.slow
def test_a_checkpoint_is_written_after_step_2000(work, impl):
    motivation.write_original(work / "late" / "model.ckpt-5997")
    run(work, impl, f"{impl}-late", "--max_steps=2003", start="late")
    written = sorted(path.stem for path in (work / f"{impl}-late").glob("*.index"))
    assert written == ["model.ckpt-6003", "model.ckpt-6009"]


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.slow
def test_fewer_than_fifty_steps_decay_at_every_update(work, impl):
    run(work, impl, f"{impl}-short", "--max_steps=1")
    scalars = motivation.read_scalars(work / f"{impl}-short" / "logs" / "train")
    assert scalars["learning_rate", 0] == pytest.approx(1e-4 * 0.98**3)


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.slow
def test_new_weights_and_biases_are_xavier_uniform(work, impl):
    folder = work / f"{impl}-new"
    train(impl, work / "data", folder, "--max_steps=1", "--learning_rate=0").check()
    values = state(folder)
    for name, like in motivation.original_weights().items():
        limit = np.sqrt(6 / (like.shape[0] + like.shape[-1]))
        assert 0.5 * limit < np.abs(values[name]).max() <= limit, name
    assert not np.array_equal(values["var_name/sc_w1"], values["var_name/ac_w1"])
