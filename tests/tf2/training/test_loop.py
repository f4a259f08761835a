"""The loop's promises, on a toy program with noise, two optimizers and a frozen weight."""

import dataclasses
import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lockstep_common.checkpoints.locate import list_checkpoints
from lockstep_common.checkpoints.record import Position
from lockstep_common.errors import InputError
from lockstep_common.options import flag
from lockstep_common.program import Program
from lockstep_common.seeds import generator
from lockstep_common.settings import Settings
from lockstep_common.tensors import Computed, TensorInfo
from tests.support.checkpoints import assert_same_bits, load_tensors, save_tensors
from tf2 import faithful
from tf2.checkpoints.reading import open_checkpoint
from tf2.training.distribution import apply_gradients, batch_mean, gradients_of
from tf2.training.loop import run_training
from tf2.training.trainer import Trainer

BATCH_SIZES = (4, 3, 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToySettings(Settings):
    folder: str = flag("", "Where to write.")
    power: int = flag(2, "Part of the model.", model=True)


class Toy(Program):
    name, settings_class, run_folder_flag, data_flag = "toy", ToySettings, "folder", "none"
    checkpoints_kept = 2

    def recognises(self, layout):
        return "net/slope" in layout

    def guess_position(self, checkpoint, settings):
        return Position(), "unknown"

    def checkpoint_name(self, position, settings):
        return f"toy.ckpt-{position.step}"

    def feed_layout(self, settings):
        return {"x": TensorInfo((None,)), "noise": TensorInfo((None,))}

    def sample(self, folder):
        raise NotImplementedError


class ToyTrainer(Trainer):
    program = Toy()
    traces = 0

    def __init__(self, settings):
        super().__init__(settings)
        self.model = tf.Module()
        self.model.named = {f"net/{n}": tf.Variable(0.5) for n in ("slope", "offset", "frozen")}
        self.groups = {
            faithful.Adam(0.1): {"net/slope": self.model.named["net/slope"]},
            faithful.Momentum(0.01, 0.9): {"net/offset": self.model.named["net/offset"]},
        }

    def name_map(self):
        names = dict(self.model.named)
        for optimizer, weights in self.groups.items():
            names |= optimizer.name_map(weights)
        return names

    def dataset(self, position):
        def batches():
            for index in range(position.batch, len(BATCH_SIZES)):
                random = generator(self.settings.seed, position.epoch, index)
                yield dict(
                    zip(("x", "noise"), random.normal(size=(2, BATCH_SIZES[index])), strict=True)
                )

        return tf.data.Dataset.from_generator(batches, output_signature=self.batch_spec())

    def step(self, batch):
        ToyTrainer.traces += 1
        slope, offset, frozen = self.model.named.values()
        with tf.GradientTape(persistent=True) as tape:
            error = slope * batch["x"] + offset + frozen - 3 * batch["x"] + 0.1 * batch["noise"]
            loss = batch_mean(error**self.settings.power) + 0.01 * slope**2
        for optimizer, weights in self.groups.items():
            apply_gradients(optimizer, gradients_of(loss, tape, weights), weights)
        return Computed({"loss": loss, "error": error}, {}, {})

    infer = forward = None

    def is_finished(self, position):
        return position.epoch >= 4

    def after_step(self, loop, batch, scalars):
        loop.write_scalars(loop.run.folder, scalars)

    def after_epoch(self, loop):
        loop.run.save(f"toy.ckpt-{loop.position.step}")


def train(folder, **flags):
    return run_training(ToyTrainer, ToySettings.from_values({"folder": folder, **flags}))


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
