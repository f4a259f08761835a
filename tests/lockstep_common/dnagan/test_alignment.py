import numpy as np
import pytest
from scipy import ndimage

from lockstep_common.dnagan.alignment import TEMPLATE, align, fit_similarity, warp

POSE = np.array([[0.5, -0.2, 50], [0.2, 0.5, 5], [0, 0, 1]])
LANDMARKS = TEMPLATE @ POSE[:2, :2].T + POSE[:2, 2]


def test_fit_is_the_least_squares_similarity():
    source = LANDMARKS + np.random.default_rng(0).normal(0, 3, (5, 2))
    design = [row for x, y in source for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, right, down = np.linalg.lstsq(design, TEMPLATE.ravel(), rcond=None)[0]
    expected = [[a, -b, right], [b, a, down], [0, 0, 1]]
    np.testing.assert_allclose(fit_similarity(source, TEMPLATE), expected, atol=1e-9)


def test_landmarks_end_on_the_template():
    rows, columns = np.mgrid[:218, :178]
    spots = sum(np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 8) for x, y in LANDMARKS)
    aligned = align(np.dstack([np.uint8(255 * spots)] * 3), LANDMARKS)[..., 0]
    regions, count = ndimage.label(aligned > 5)
    centres = np.array(ndimage.center_of_mass(aligned, regions, range(1, count + 1)))[:, ::-1]
    assert aligned.shape == (256, 256)
    np.testing.assert_allclose(sorted(centres.tolist()), sorted(TEMPLATE.tolist()), atol=0.1)


def test_edge_pixels_fill_the_outside():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    shifted = warp(pixels, np.array([[1.0, 0, 2], [0, 1, 1], [0, 0, 1]]), 7, 9)
    np.testing.assert_array_equal(shifted, np.pad(pixels, [(1, 2), (2, 2), (0, 0)], "edge"))


@pytest.mark.parametrize(
    ("landmarks", "cause"),
    [
        (np.full((5, 2), 9.0), "one spot"),
        (LANDMARKS + 400, "outside"),
        ((LANDMARKS - LANDMARKS.mean(axis=0)) * 1e4 + 50, "span far more"),
        (np.array([[0, 0], [0, 0], [150, 0], [0, 0], [0, 0]]) + 9.0, "not arranged like a face"),
    ],
)
def test_impossible_landmarks_are_refused(landmarks, cause):
    with pytest.raises(ValueError, match=cause):
        align(np.zeros((218, 178, 3), np.uint8), landmarks)
