"""Writing rows and grids of faces as image files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from lockstep_common.files import staged_file
from lockstep_common.tensors import Array


def to_bytes(pixels: Array) -> Array:
    """Pixels from 0 to 255 as uint8."""
    return np.rint(np.clip(np.nan_to_num(pixels), 0, 255)).astype(np.uint8)


def tile(rows: Sequence[Sequence[Array]]) -> Array:
    """One uint8 picture of equally sized images."""
    return to_bytes(np.concatenate([np.concatenate(row, axis=1) for row in rows]))


def write_picture(path: Path, picture: Array) -> None:
    with staged_file(path) as staged:
        # JPEG's default halves the colour resolution, which smears faces this small.
        Image.fromarray(picture).save(staged, quality=95, subsampling=0)
