import numpy as np
import pytest

from lockstep_common.checkpoints.locate import find_checkpoint
from lockstep_common.checkpoints.names import name_of_key, object_key
from lockstep_common.checkpoints.record import steps_from_powers
from lockstep_common.errors import InputError
from tests.support.checkpoints import save_tensors


@pytest.fixture
def folder(tmp_path):
    for name in ("model.ckpt-9", "model.ckpt-10"):
        save_tensors(tmp_path / name, {"w": 1.0})
    return tmp_path


@pytest.mark.parametrize("suffix", ["", ".index", ".data-00000-of-00001", ".meta"])
def test_prefix_or_any_file(folder, suffix):
    assert find_checkpoint(folder / f"model.ckpt-9{suffix}") == folder / "model.ckpt-9"


@pytest.mark.parametrize(
    ("named", "found"),
    [
        (None, "model.ckpt-10"),
        ("model.ckpt-9", "model.ckpt-9"),
        ("/old/place/model.ckpt-9", "model.ckpt-9"),
        (r"C:\\Users\\x\\model.ckpt-9", "model.ckpt-9"),
        ("model.ckpt-11", "model.ckpt-10"),
    ],
)
def test_folder_whatever_its_state_file_says(folder, named, found):
    if named:
        (folder / "checkpoint").write_text(f'model_checkpoint_path: "{named}"\n')
    assert find_checkpoint(folder) == folder / found


def test_a_name_without_a_number_is_the_final_one(folder):
    assert (
        find_checkpoint(save_tensors(folder / "model.ckpt", {"w": 1.0}).parent).name == "model.ckpt"
    )


def test_a_wrong_name_lists_the_right_ones(folder):
    with pytest.raises(InputError, match=r"model\.ckpt-9, model\.ckpt-10"):
        find_checkpoint(folder / "model.ckpt-1")


@pytest.mark.parametrize("name", ["a/b", "a.S/b..c", "beta1_power"])
def test_object_keys_invert(name):
    assert name_of_key(object_key(name)) == name


@pytest.mark.parametrize("steps", [0, 800, 60_000])
def test_steps_from_adams_power(steps):
    power = np.multiply.accumulate(np.full(steps + 1, 0.999, np.float32))[-1]
    assert steps_from_powers({"beta2_power": np.asarray(power)}) == steps
    assert steps_from_powers({"beta2_power": np.zeros(())}) is None
