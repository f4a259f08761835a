"""A code here is three numbers (two pieces and the rest), and it decodes to that one pixel."""

import numpy as np

from tf2.dnagan import predict as editing

FIRST, SECOND = np.eye(3)[:2]
WHITE = [255] * 3


def decode(code):
    return code


def face(*code):
    pixel = np.array([[code]], np.float32)
    return editing.Face(image=pixel + 1, code=pixel)


SOURCE = face(10, 20, 30)


def test_swap():
    picture = editing.swap(decode, SOURCE, face(100, 120, 140), FIRST)
    assert picture.tolist() == [[[11, 21, 31], [101, 121, 141], [100, 20, 30], [0, 120, 140]]]


def test_interpolation_fades_the_piece_in_from_zero():
    picture = editing.interpolation(decode, SOURCE, face(100, 120, 140), SECOND, frames=3)
    assert picture.tolist() == [[[11, 21, 31], [10, 40, 30], [10, 80, 30], [10, 120, 30]]]


def test_interpolation2_blends_one_piece_down_and_one_across():
    targets = [face(110, 0, 0), face(0, 220, 0)]
    picture = editing.interpolation2(decode, SOURCE, targets, [FIRST, SECOND], size=(3, 2))
    assert picture.tolist() == [
        [[11, 21, 31], [10, 20, 30], [10, 220, 30], [1, 221, 1]],
        [WHITE, [60, 20, 30], [60, 220, 30], WHITE],
        [[111, 1, 1], [110, 20, 30], [110, 220, 30], WHITE],
    ]


def test_matrix_blends_the_targets_at_its_corners():
    targets = [face(piece, 0, 0) for piece in (0, 40, 80, 200)]
    picture = editing.matrix(decode, SOURCE, targets, FIRST, size=(3, 3))
    assert picture[..., 0].tolist() == [
        [1, 0, 20, 40, 41],
        [255, 40, 80, 120, 255],
        [81, 80, 140, 200, 201],
    ]
    assert np.all(picture[:, 1:-1, 1:] == [20, 30])
