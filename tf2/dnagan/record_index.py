"""Where each face record lies and what its labels are, so that a stream reads only its own."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lockstep_common import console
from lockstep_common.dnagan import records

_HEADER_BYTES, _FOOTER_BYTES = 12, 4


class RecordIndex:
    """Building it reads and checks every record once."""

    def __init__(self, folder: Path, attributes: Sequence[str]) -> None:
        self._spans: list[tuple[Path, int, int]] = []
        labels = []
        with console.progress(unit="record") as bar:
            for file in records.record_files(folder):
                for row in records.read_labels(file, attributes):
                    labels.append(row)
                    bar.update()
                self._spans += _spans_of(file)
        self.labels = np.array(labels, np.float32)
        """`[records, attributes]`."""

    def read(self, number: int) -> bytes:
        """The serialised example."""
        path, offset, length = self._spans[number]
        with open(path, "rb", buffering=0) as file:
            file.seek(offset)
            return file.read(length)


def _spans_of(path: Path) -> Iterator[tuple[Path, int, int]]:
    with open(path, "rb", buffering=0) as file:
        while header := file.read(_HEADER_BYTES):
            (length,) = struct.unpack_from("<Q", header)
            yield path, file.tell(), length
            file.seek(file.tell() + length + _FOOTER_BYTES)
