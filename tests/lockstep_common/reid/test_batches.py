from itertools import islice

import numpy as np

from lockstep_common.reid.batches import draw_augmentation, stored_batches, training_rows
from lockstep_common.reid.settings import DISTRIBUTION_NET, Settings
from tests.support.reid import write_sets


def test_an_epoch_is_a_permutation_whose_last_batch_wraps_round():
    first, second = np.reshape(list(islice(training_rows(10, 4, 0, 0), 6)), (2, 12))
    for epoch in (first, second):
        assert sorted(epoch[:10]) == list(range(10))
        assert list(epoch[10:]) == list(epoch[:2])
    assert list(first) != list(second)


def test_a_step_is_the_same_wherever_the_run_started(tmp_path):
    flags = {"model_name": DISTRIBUTION_NET, "sample_number": 2, "rand_erase": True}
    settings = Settings(dataset_dir=write_sets(tmp_path), batch_size=8, **flags)
    straight = list(islice(stored_batches(settings, 0), 7))
    np.testing.assert_equal(list(islice(stored_batches(settings, 4), 3)), straight[4:])

    step = straight[0]
    assert abs(step["dropout"].mean() - 0.5) < 0.02
    assert abs(step["sample/1"].std() - 1) < 0.02
    assert not np.array_equal(step["sample/0"], step["sample/1"])
    assert not np.array_equal(step["dropout"], straight[1]["dropout"])


def test_half_the_images_get_a_box_of_noise_within_the_limits():
    mirror, erasure = draw_augmentation((400, 128, 64, 3), True, np.random.default_rng(0))
    boxes = [box for box in erasure[..., 0] >= 0 if box.any()]
    assert 160 < mirror.sum() < 240
    assert 160 < len(boxes) < 240
    for box in boxes:
        rows, columns = box.any(axis=1).sum(), box.any(axis=0).sum()
        assert rows * columns == box.sum()
        # Sides are whole pixels, which moves the limits a little.
        assert 0.018 < box.mean() < 0.41
        assert 0.27 < rows / columns < 3.6
