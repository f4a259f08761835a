import numpy as np
import pytest

from tests.support.commands import run_command

FEED = {
    "step0/images": np.zeros((2, 32, 16, 3)),
    "step0/width": np.array([16, 12]),
    "step0/labels": np.array([[1, 2], [3, -1]]),
}


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        ({}, "step0/"),
        (FEED | {"step2/width": [1]}, "without a gap"),
        ({k: v for k, v in FEED.items() if "width" not in k}, "has no width"),
        (FEED | {"step0/images": np.zeros((2, 31, 16, 3))}, "float32[?, 32, ?, 3]"),
        (FEED | {"step0/width": np.array([16])}, "one batch size"),
        (FEED | {"step0/width": np.array([16, 99])}, "width must be"),
        (FEED | {"step0/labels": np.array([[62], [1]])}, "classes from 0 to 61"),
    ],
)
def test_bad_feed(tmp_path, ocr_run, feed, cause):
    np.savez(tmp_path / "feed.npz", **feed)
    files = [f"--feed={tmp_path / 'feed.npz'}", f"--output={tmp_path / 'trace.npz'}"]
    outcome = run_command("lockstep", "trace", "ocr", f"--checkpoint={ocr_run}", *files)
    outcome.refused("feed.npz", cause)
    assert [path.name for path in tmp_path.iterdir()] == ["feed.npz"]
