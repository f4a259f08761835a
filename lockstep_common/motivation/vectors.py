"""A matrix of sentence vectors that stays on the disk."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO

import numpy as np

from lockstep_common.npz import NpzFile
from lockstep_common.tensors import Array

_ROWS_PER_BLOCK = 512


class StoredVectors:
    """Indexing with row numbers reads those rows as float32. Opening it checks every row once."""

    def __init__(self, archive: NpzFile, key: str) -> None:
        header, offset = archive.header(key), archive.plain_offset(key)
        self.shape, self._dtype, self._offset = header.shape, header.dtype, offset or 0
        # Compressed rows cannot be read at random, so they are unpacked into a temporary file.
        self._file: IO[bytes]
        self._file = tempfile.TemporaryFile() if offset is None else open(archive.path, "rb")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        finite = []
        for block in archive.blocks(key):
            finite.append(np.isfinite(_as_float32(block)).all(axis=1))
            if offset is None:
                self._file.write(block.tobytes())
        self.is_finite: Array = np.concatenate(finite)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Array) -> Array:
        found = np.empty((len(rows), self.shape[1]), self._dtype)
        with self._lock:
            for vector, row in zip(found, rows, strict=True):
                self._file.seek(self._offset + int(row) * vector.nbytes)
                vector[:] = np.frombuffer(self._file.read(vector.nbytes), self._dtype)
        return _as_float32(found)


def blocks_of(vectors: StoredVectors | Array, rows: Array) -> Iterator[Array]:
    for first in range(0, len(rows), _ROWS_PER_BLOCK):
        yield vectors[rows[first : first + _ROWS_PER_BLOCK]]


def _as_float32(values: Array) -> Array:
    with np.errstate(over="ignore"):  # The infinity is reported with its row.
        return values.astype(np.float32, copy=False)
