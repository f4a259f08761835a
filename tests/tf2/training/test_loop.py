"""The loop's promises, on a toy program."""

import shutil
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorflow.python import pywrap_tfe

from lockstep_common.checkpoints.locate import list_checkpoints
from lockstep_common.checkpoints.record import Position
from lockstep_common.errors import InputError
from tests.support.checkpoints import assert_same_bits, load_tensors, save_tensors
from tests.support.toy import ToyTrainer, train
from tf2.checkpoints.reading import open_checkpoint


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole"))


def test_learns_and_leaves_the_frozen_weight(whole):
    assert whole.position == Position(step=12, epoch=4)
    final = open_checkpoint(whole.checkpoint)
    assert final["net/slope"] > 1.2
    assert final["net/frozen"] == 0.5
    assert final["beta1_power"] == pytest.approx(0.9**13)


@pytest.mark.parametrize("limit", [4, 6], ids=["within an epoch", "at an epoch's end"])
def test_resumed_run_is_the_same_bit_for_bit(tmp_path, whole, limit):
    first, second = train(tmp_path, step_limit=limit), train(tmp_path)
    assert first.position.step == limit
    assert first.losses | second.losses == whole.losses
    assert_same_bits(open_checkpoint(whole.checkpoint), open_checkpoint(second.checkpoint))


def test_seed_changes_the_run(tmp_path, whole):
    assert train(tmp_path, seed=1, step_limit=1).losses[1] != whole.losses[1]


def test_two_replicas_equal_one_also_on_uneven_batches(tmp_path, whole):
    mirrored = train(tmp_path, strategy="mirrored", replicas=2)
    np.testing.assert_allclose(
        list(mirrored.losses.values()), list(whole.losses.values()), rtol=1e-4
    )
    expected, found = open_checkpoint(whole.checkpoint), open_checkpoint(mirrored.checkpoint)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, err_msg=name)


def test_short_batches_do_not_retrace(tmp_path):
    before = ToyTrainer.traces
    train(tmp_path, step_limit=3)
    assert ToyTrainer.traces == before + 1


def test_a_new_epoch_keeps_the_compiled_step(tmp_path):
    with mock.patch.object(pywrap_tfe, "TFE_ContextClearCaches") as dropping:
        train(tmp_path / "within the first epoch", step_limit=1)
        at_the_start = dropping.call_count
        train(tmp_path / "four epochs")
    assert dropping.call_count == 2 * at_the_start > 0


def test_tensorboard_reads_the_summaries(whole):
    events = EventAccumulator(str(whole.checkpoint.parent), {"tensors": 0}).Reload().Tensors("loss")
    assert {e.step: float(tf.make_ndarray(e.tensor_proto)) for e in events} == whole.losses


def test_only_the_newest_checkpoints_stay(whole):
    names = [prefix.name for prefix in list_checkpoints(whole.checkpoint.parent)]
    assert names == ["toy.ckpt-9", "toy.ckpt-12"]
    assert tf.train.latest_checkpoint(whole.checkpoint.parent) == str(whole.checkpoint)


def test_originals_in_the_folder_are_never_lost(tmp_path):
    weights = {f"net/{name}": np.float32(1) for name in ("slope", "offset", "frozen")}
    for name in ("toy.ckpt-1", "toy.ckpt-3"):
        save_tensors(tmp_path / name, weights)
    train(tmp_path)
    assert_same_bits(load_tensors(tmp_path / "toy.ckpt-1"), weights)
    assert_same_bits(load_tensors(tmp_path / "replaced-1" / "toy.ckpt-3"), weights)


def test_same_command_resumes_instead_of_restarting_from_its_checkpoint(tmp_path):
    start = train(tmp_path / "first", step_limit=1).checkpoint
    train(tmp_path / "second", checkpoint=start, step_limit=2)
    assert list(train(tmp_path / "second", checkpoint=start, step_limit=3).losses) == [3]


def test_refusals(tmp_path, whole):
    folder = shutil.copytree(whole.checkpoint.parent, tmp_path / "copy")
    with pytest.raises(InputError, match="power=2, but this run has power=4"):
        train(folder, power=4)
    with pytest.raises(InputError, match="did not start from"):
        train(folder, checkpoint=whole.checkpoint)
    with pytest.raises(InputError, match="3 replicas"):
        train(tmp_path / "new", strategy="mirrored", replicas=3)
    with pytest.raises(InputError, match="Cannot write"):
        train(folder / "checkpoint" / "below-a-file")
    assert not (tmp_path / "new").exists()


def test_finished_run_says_so(whole, capsys):
    assert train(whole.checkpoint.parent).losses == {}
    assert "Nothing to train" in capsys.readouterr().err
