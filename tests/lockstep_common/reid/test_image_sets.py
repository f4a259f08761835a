import tracemalloc

import h5py
import numpy as np
import pytest

from lockstep_common.reid.image_sets import KEYS, ImageSet
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.settings import Settings
from tests.support.commands import run_command
from tests.support.reid import IMAGES, write_sets


@pytest.fixture
def path(tmp_path):
    return write_sets(tmp_path / "sets") / "bounding_box_train.h5"


def replace(path, key, value=None):
    with h5py.File(path, "r+") as file:
        del file[key]
        if value is not None:
            file[key] = value


def train(path, *flags, impl="tf2"):
    folders = [f"--dataset_dir={path.parent}", f"--train_dir={path.parent / 'result'}"]
    outcome = run_command(f"{impl}.reid.train", *folders, "--batch_size=4", *flags)
    assert not (path.parent / "result").exists()
    return outcome


def test_rows_come_in_any_order_and_with_repeats(path):
    (batch,) = ImageSet(path).read([[7, 2, 7]])
    with h5py.File(path) as file:
        np.testing.assert_array_equal(batch, file["image_data"][:][[7, 2, 7]])


def test_a_large_set_is_not_read_whole(tmp_path):
    count = 20_000
    with h5py.File(tmp_path / "large.h5", "w") as file:
        file.create_dataset("image_data", (count, 256, 128, 3), np.uint8, chunks=(1, 256, 128, 3))
        for key in KEYS[1:]:
            file[key] = np.arange(count)[:, None]
    tracemalloc.start()
    batch = next(ImageSet(tmp_path / "large.h5").in_order(4))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch.shape == (4, 256, 128, 3)
    assert peak < count * 256 * 128 * 3 / 100


def test_classes_span_the_labels_less_the_offset(path, capsys):
    replace(path, "label", np.resize([1.0, 8.0], (IMAGES, 1)))
    settings = Settings(dataset_dir=path.parent, batch_size=4, labels_offset=1)
    found = PROGRAM.settings_with_data(settings)
    assert (found.num_classes, found.num_samples, found.image_size) == (7, IMAGES, (32, 16))
    assert "10 labels lie outside 0 to 6" in capsys.readouterr().err


@pytest.mark.parametrize("impl", ["legacy_tf1", "tf2"])
@pytest.mark.parametrize("key", KEYS)
def test_a_missing_key_is_named(path, key, impl):
    replace(path, key)
    train(path, impl=impl).refused(path, f"lacks the key {key};")


@pytest.mark.parametrize(
    ("key", "value", "phrase"),
    [
        ("image_data", np.zeros((IMAGES, 3, 32, 16)), "[images, height, width, 3]"),
        ("image_data", np.zeros((0, 32, 16, 3)), "holds no images"),
        ("label", np.zeros((IMAGES - 1, 1)), "each needs one value"),
        ("pid", np.full((IMAGES, 1), 0.5), "pid must hold whole numbers"),
    ],
)
def test_a_malformed_key_is_named(path, key, value, phrase):
    replace(path, key, value)
    train(path).refused(path, phrase)


def test_a_cut_off_file_is_named(path):
    path.write_bytes(path.read_bytes()[:2000])
    train(path).refused(path, "cut off")


@pytest.mark.parametrize(
    ("flag", "phrase"),
    [
        ("--set=train", "That folder holds bounding_box_test.h5"),
        ("--hd_data", "bounding_box_train_hd.h5"),
        ("--train_image_height=256", "has train_image_height=32"),
        ("--batch_size=21", "decay every 0 steps"),
        ("--labels_offset=5", "leaves none"),
    ],
)
def test_flags_that_do_not_fit_the_set_are_refused(path, flag, phrase):
    train(path, flag).refused(phrase)
