"""Signals, crashes, full disks, NaN and a second run, on a toy program."""

import os
import resource
import shutil
import signal

import numpy as np
import pytest

from lockstep_common.checkpoints.locate import list_checkpoints
from lockstep_common.errors import InputError
from tests.support.checkpoints import assert_same_bits, save_tensors
from tests.support.toy import Toy, ToyTrainer, train
from tf2.checkpoints.reading import open_checkpoint

pytestmark = pytest.mark.usefixtures("without_grappler")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return open_checkpoint(train(tmp_path_factory.mktemp("whole")).checkpoint)


@pytest.fixture
def before_step(monkeypatch):
    """Has `action(loop)` run once, ahead of the step with this number."""

    def arrange(step, action):
        pending = [action]

        def hook(self, loop, batch):
            if loop.position.step + 1 == step and pending:
                pending.pop()(loop)

        monkeypatch.setattr(ToyTrainer, "before_step", hook)

    return arrange


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)]
)
def test_a_signal_saves_the_step_under_way(tmp_path, whole, before_step, number, ending):
    handler = signal.getsignal(number)
    before_step(5, lambda loop: signal.raise_signal(number))
    with pytest.raises(ending):
        train(tmp_path)
    assert signal.getsignal(number) is handler
    assert open_checkpoint(tmp_path).record.position.step == 5
    assert_same_bits(open_checkpoint(train(tmp_path).checkpoint), whole)


def test_a_second_ctrl_c_does_not_wait(tmp_path, before_step):
    before_step(5, lambda loop: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    assert open_checkpoint(tmp_path).record.position.step == 3


@pytest.mark.parametrize("one_name", [False, True])
@pytest.mark.slow
def test_a_crash_after_any_file_operation_leaves_a_checkpoint(
    tmp_path, whole, monkeypatch, one_name
):
    run, left_behind = tmp_path / "run", []
    monkeypatch.setattr(Toy, "checkpoints_kept", 1)
    if one_name:
        monkeypatch.setattr(ToyTrainer, "after_epoch", lambda self, loop: loop.run.save("toy.ckpt"))
    train(run, step_limit=3)

    def then_copy(operation):
        def copying(*arguments, **options):
            operation(*arguments, **options)
            left_behind.append(shutil.copytree(run, tmp_path / str(len(left_behind))))

        return copying

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, then_copy(getattr(os, name)))
        train(run, step_limit=6)
    steps = [open_checkpoint(folder).record.position.step for folder in left_behind]
    assert steps == sorted(steps)
    assert set(steps) == {3, 6}
    for folder in left_behind[1::3]:
        assert_same_bits(open_checkpoint(train(folder).checkpoint), whole)
        assert len(list_checkpoints(folder)) == 1
        assert not list(folder.glob(".*"))


def test_a_run_killed_before_its_final_checkpoint_still_writes_it(tmp_path, whole, monkeypatch):
    train(tmp_path)
    monkeypatch.setattr(Toy, "final_checkpoint", "final")
    monkeypatch.setattr(ToyTrainer, "after_training", lambda self, loop: loop.run.save("final"))
    train(tmp_path)
    assert_same_bits(open_checkpoint(tmp_path / "final"), whole)


@pytest.mark.parametrize("summaries", [False, True])
@pytest.mark.usefixtures("capsys")  # It captures to memory, which the limit does not reach.
def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, whole, monkeypatch, summaries):
    train(tmp_path, step_limit=3)
    if not summaries:
        monkeypatch.setattr(ToyTrainer, "after_step", lambda *arguments: None)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write .* disk"):
            train(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [prefix.name for prefix in list_checkpoints(tmp_path)] == ["toy.ckpt-3"]
    assert_same_bits(open_checkpoint(train(tmp_path).checkpoint), whole)


@pytest.mark.parametrize("step", [5, 6], ids=["between checkpoints", "just before one"])
def test_a_non_finite_update_stops_with_its_step_and_tensor(tmp_path, before_step, step):
    def spoil(loop):  # The loss of this step is still finite.
        loop.trainer.name_map()["net/offset/Momentum"].assign(np.inf)

    before_step(step, spoil)
    with pytest.raises(InputError, match=f"After step {step}, net/offset holds NaN.*ckpt-3 is"):
        train(tmp_path)
    assert [prefix.name for prefix in list_checkpoints(tmp_path)] == ["toy.ckpt-3"]


def test_a_large_tensor_is_checked_before_a_save(tmp_path, before_step, monkeypatch):
    monkeypatch.setattr("tf2.training.loop._SMALL", 0)
    before_step(6, lambda loop: loop.trainer.name_map()["net/slope/Adam_1"].assign(np.inf))
    with pytest.raises(InputError, match="After step 6, net/slope"):
        train(tmp_path)
    assert open_checkpoint(tmp_path).record.position.step == 3


def test_a_non_finite_start_is_refused(tmp_path):
    weights = {"net/slope": 1, "net/offset": 1, "net/frozen": np.nan}
    start = save_tensors(tmp_path / "bad.ckpt", {n: np.float32(v) for n, v in weights.items()})
    with pytest.raises(InputError, match=r"bad.ckpt holds NaN or infinity in net/frozen"):
        train(tmp_path / "run", checkpoint=start)
    assert not (tmp_path / "run").exists()


def test_a_second_run_in_the_folder_is_refused(tmp_path, whole, before_step):
    refusals = []

    def intrude(loop):
        with pytest.raises(InputError) as refusal:
            train(tmp_path)
        refusals.append(str(refusal.value))

    before_step(5, intrude)
    assert_same_bits(open_checkpoint(train(tmp_path).checkpoint), whole)
    assert refusals == [
        f"Another run is training in {tmp_path}. Stop it, or choose another --folder."
    ]


def test_a_resumed_run_names_the_flags_that_changed(tmp_path, capsys):
    train(tmp_path, step_limit=1)
    train(tmp_path, step_limit=2)
    assert "Changed" not in capsys.readouterr().err
    train(tmp_path, step_limit=3, seed=7)
    assert "Changed since that checkpoint: --seed from 0 to 7." in capsys.readouterr().err
