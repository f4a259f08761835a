"""The four editing modes: which codes each one decodes, and how it lays out the faces."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from lockstep_common.dnagan.pictures import tile
from lockstep_common.tensors import Array

Decode = Callable[[Array], Array]
"""Maps one code to its image."""


@dataclasses.dataclass(frozen=True)
class Face:
    image: Array
    code: Array


def swap(decode: Decode, source: Face, target: Face, piece: Array) -> Array:
    """The input, the target, the input with the target's piece, and the target without it.

    A piece is 1 on its channels of the code and 0 on the others.
    """
    given = decode(_with_piece(source.code, piece, target.code))
    taken = decode(_with_piece(target.code, piece, 0))
    return tile([[source.image, target.image, given, taken]])


def interpolation(decode: Decode, source: Face, target: Face, piece: Array, frames: int) -> Array:
    """The input, and then frames in which the target's piece fades in."""
    shares = np.arange(1, frames + 1) / frames
    codes = (_with_piece(source.code, piece, share * target.code) for share in shares)
    return tile([[source.image, *map(decode, codes)]])


def interpolation2(
    decode: Decode,
    source: Face,
    targets: Sequence[Face],
    pieces: Sequence[Array],
    size: Sequence[int],
) -> Array:
    """Downwards the first piece becomes the first target's, and rightwards the second likewise."""

    def face_at(down: float, right: float) -> Array:
        code = source.code
        for share, target, piece in zip((down, right), targets, pieces, strict=True):
            code = _with_piece(code, piece, (1 - share) * source.code + share * target.code)
        return decode(code)

    return _grid(face_at, size, [source.image, targets[1].image, targets[0].image, None])


def matrix(
    decode: Decode, source: Face, targets: Sequence[Face], piece: Array, size: Sequence[int]
) -> Array:
    """The input with a bilinear blend of the pieces of four targets, given in reading order."""

    def face_at(down: float, right: float) -> Array:
        shares = np.outer([1 - down, down], [1 - right, right]).ravel()
        blend = np.tensordot(shares, [target.code for target in targets], axes=1)
        return decode(_with_piece(source.code, piece, blend))

    return _grid(face_at, size, [target.image for target in targets])


def _with_piece(code: Array, piece: Array, donor: Array | float) -> Array:
    return np.where(piece > 0, donor, code).astype(np.float32)


def _grid(
    face_at: Callable[[float, float], Array], size: Sequence[int], corners: Sequence[Array | None]
) -> Array:
    """The faces between two white columns, which show the given images at the corners."""
    downs, rights = (np.linspace(0, 1, count) for count in size)
    faces = [[face_at(down, right) for right in rights] for down in downs]
    white = np.full_like(faces[0][0], 255)
    rows = [[white, *row, white] for row in faces]
    for (row, column), image in zip([(0, 0), (0, -1), (-1, 0), (-1, -1)], corners, strict=True):
        rows[row][column] = white if image is None else image
    return tile(rows)
