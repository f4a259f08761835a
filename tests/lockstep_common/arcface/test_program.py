import numpy as np
import pytest

from lockstep_common.arcface import records, reporting
from lockstep_common.arcface.program import HEAD, PROGRAM
from lockstep_common.arcface.settings import Settings
from lockstep_common.errors import InputError
from tests.support.arcface import face_records
from tests.support.checkpoints import save_tensors
from tf2.checkpoints.reading import open_checkpoint

NETWORK = {"conv1_1/3x3_s1/kernel": np.zeros(1), "fbn/gamma": np.zeros(1)}
WHOLE = NETWORK | {HEAD: np.zeros((512, 5)), "global_step": np.int32(600)}


@pytest.fixture
def data(tmp_path):
    return face_records(tmp_path / "train.tfrecords", 4, classes=4)


def start(data, tensors, **flags):
    checkpoint = save_tensors(data.parent / "old" / "Face_vox_iter_700.ckpt", tensors)
    paths = {"tfrecords": data, "ckpt_save_dir": data.parent / "run", "checkpoint": checkpoint}
    return PROGRAM.start(Settings.from_values(paths | flags), open_checkpoint)


def test_a_whole_checkpoint_continues_at_half_its_global_step(data):
    found = start(data, WHOLE)
    assert (found.warm, found.position.step, found.settings.num_classes) == (None, 300, 5)


def test_without_a_global_step_the_file_name_gives_it(data):
    found = start(data, NETWORK | {HEAD: WHOLE[HEAD]})
    assert PROGRAM.counters_at(found.position, found.settings) == {"global_step": 1400}


@pytest.mark.parametrize(
    ("tensors", "flags"),
    [(NETWORK, {}), (WHOLE, {"num_classes": 9}), (WHOLE, {"warm_start": True})],
)
def test_warm_starts_take_the_network_alone(data, tensors, flags):
    found = start(data, tensors, **flags)
    names = [*WHOLE, "fbn/moving_mean", "fbn/gamma/Momentum"]
    assert list(filter(found.warm, names)) == [*NETWORK, "fbn/moving_mean"]
    assert found.position.step == 0


def test_a_run_does_not_resume_with_another_class_count(data):
    with pytest.raises(InputError, match="has num_classes=5"):
        start(data, WHOLE, ckpt_save_dir=data.parent / "old", num_classes=9)


def test_prepared_records_bring_their_class_count(data):
    def classes(**flags):
        settings = Settings.from_values({"tfrecords": data.parent, **flags})
        return PROGRAM.settings_with_data(settings).num_classes

    assert classes() == 85742
    records.describe(data, 4)
    assert (classes(), classes(num_classes=85742)) == (4, 85742)
    with pytest.raises(InputError, match=r"train\.tfrecords, record 4: its label 3"):
        classes(num_classes=3)


def test_boundaries_scale_with_the_batch_and_vanish_above_512(capsys):
    assert Settings(batch_size=100).rate_boundaries == [200_000, 300_000, 400_000]
    assert Settings(batch_size=513).rate_boundaries == [0, 0, 0]
    reporting.before_training(Settings(batch_size=513))
    assert "every boundary of the schedule 0" in capsys.readouterr().err


def test_the_schedule_needs_four_rates():
    with pytest.raises(InputError, match="four rates, not 1"):
        Settings(lr="0.1")
