"""Where each face's pixels lie and what its labels are, so that a stream reads only its own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lockstep_common import console
from lockstep_common.dnagan import records
from lockstep_common.formats.records import Stored
from lockstep_common.tensors import Array


class RecordIndex:
    """Building it reads and checks every record once."""

    def __init__(self, folder: Path, attributes: Sequence[str]) -> None:
        self._places: list[tuple[Path, int, int, int]] = []
        labels = []
        for file, face in console.progress(records.read_faces(folder, attributes), unit="record"):
            (height,), (width,) = face.features["image/height"], face.features["image/width"]
            self._places.append((file, _offset_of_pixels(face), height, width))
            labels.append(records.labels_of(face, attributes))
        self.labels = np.array(labels, np.float32)
        """`[records, attributes]`."""

    def pixels(self, number: int) -> Array:
        """Reads one record's pixels as uint8 `[height, width, 3]`."""
        path, offset, height, width = self._places[number]
        with open(path, "rb", buffering=0) as file:
            file.seek(offset)
            return np.frombuffer(file.read(height * width * 3), np.uint8).reshape(height, width, 3)


def _offset_of_pixels(face: Stored) -> int:
    """Finds where a record's pixels start, by searching for their first bytes."""
    (pixels,) = face.features["image/encoded"]
    start = face.data.index(pixels[:64])
    return face.offset + (start if face.data.startswith(pixels, start) else face.data.index(pixels))
