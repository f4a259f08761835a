"""MXNet's RecordIO files, read without MXNet."""

import array
import os
import re
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from lockstep_common.errors import InputError
from lockstep_common.formats.tables import read_table
from lockstep_common.tensors import Array

MAX_RECORD_BYTES = 64 * 2**20

_MAGIC = struct.pack("<I", 0xCED7230A)
_PART_HEADER = struct.Struct("<4sI")
_PAYLOAD_HEADER = struct.Struct("<IfQQ")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_INDEX_ROW = re.compile(r"[0-9]{1,18} [0-9]{1,18}")
_AGAIN = "Copy the .rec and its .idx again."


class Record(NamedTuple):
    labels: tuple[float, ...]
    data: bytes


class _Damaged(Exception):
    """What is wrong with a record, before the file and the key are added."""


class RecordFile:
    """An open `.rec` file with the `.idx` that lies beside it."""

    def __init__(self, file: BinaryIO) -> None:
        self.path = Path(file.name)
        self._file, self._size = file, os.fstat(file.fileno()).st_size
        self._index_path = self.path.with_suffix(".idx")
        self._keys, self._offsets = _read_index(self._index_path)

    def image_keys(self) -> Array:
        """Lists the images' keys in rising order, without InsightFace's header and identity
        records.
        """
        if self._keys[0] != 0:
            return self._keys
        header = self.read(0)
        if header.data or len(header.labels) != 2:
            return self._keys
        keys = self._keys[(self._keys > 0) & (self._keys < header.labels[0])]
        if len(keys) != header.labels[0] - 1:
            raise InputError(
                f"{self._index_path} lists {len(keys)} images, but record 0 of {self.path} counts "
                f"{header.labels[0] - 1:.0f}. {_AGAIN}"
            )
        return keys

    def check_end(self) -> None:
        """Finds a cut-off file or index at once, and not after millions of images."""
        self.read(int(self._keys[self._offsets.argmax()]))
        if self._file.tell() < self._size:
            raise InputError(
                f"{self._index_path} is cut off: {self.path} goes on after its last record, at "
                f"byte {self._file.tell()}. {_AGAIN}"
            )

    def read(self, key: int) -> Record:
        place = np.searchsorted(self._keys, key)
        if place == len(self._keys) or self._keys[place] != key:
            raise KeyError(key)
        offset = int(self._offsets[place])
        self._file.seek(min(offset, self._size))
        try:
            return _unpack(_read_payload(self._file))
        except _Damaged as damage:
            raise InputError(
                f"{self.path}, record {key} (byte {offset}): {damage}. {_AGAIN}"
            ) from None


def _read_index(path: Path) -> tuple[Array, Array]:
    """Returns sorted keys and their offsets, as arrays because there may be millions."""
    table = read_table(
        path, lambda cells: bool(_INDEX_ROW.fullmatch(" ".join(cells))), "a key and a byte offset"
    )
    for line, cells in table.preamble:
        if len(cells) <= 2 and any(cell.isdigit() for cell in cells):
            raise InputError(f"{path}, line {line}: expected a key and a byte offset. {_AGAIN}")
    numbers = array.array("q", (int(n) for row in table.rows for n in " ".join(row.cells).split()))
    keys, offsets = np.unique(np.asarray(numbers).reshape(-1, 2), axis=0).T
    if (repeated := keys[1:][keys[1:] == keys[:-1]]).size:
        raise InputError(f"{path} gives record {repeated[0]} two offsets. {_AGAIN}")
    return np.ascontiguousarray(keys), offsets


def _read_payload(file: BinaryIO) -> bytes:
    payload = bytearray()
    allowed = (_WHOLE, _FIRST)
    while True:
        magic, word = _PART_HEADER.unpack(_read_exactly(file, _PART_HEADER.size))
        if magic != _MAGIC:
            raise _Damaged("no RecordIO record starts here")
        kind, length = divmod(word, 2**_LENGTH_BITS)
        if kind not in allowed:
            raise _Damaged("its parts are out of order")
        if len(payload) + length > MAX_RECORD_BYTES:
            raise _Damaged(f"it claims more than the limit of {MAX_RECORD_BYTES // 2**20} MiB")
        payload += _read_exactly(file, length + -length % 4)[:length]
        if kind in (_WHOLE, _LAST):
            return bytes(payload)
        payload += _MAGIC  # The writer cut the payload at this word, and dropped it.
        allowed = (_MIDDLE, _LAST)


def _read_exactly(file: BinaryIO, count: int) -> bytes:
    data = file.read(count)
    if len(data) < count:
        raise _Damaged("the file is cut off")
    return data


def _unpack(payload: bytes) -> Record:
    try:
        label_count, label, _, _ = _PAYLOAD_HEADER.unpack_from(payload)
        labels = struct.unpack_from(f"<{label_count}f", payload, _PAYLOAD_HEADER.size)
    except struct.error:
        raise _Damaged("it is too short for its header and labels") from None
    return Record(labels or (label,), payload[_PAYLOAD_HEADER.size + 4 * label_count :])
