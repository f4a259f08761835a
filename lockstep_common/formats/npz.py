"""`.npz` files, read one array or one block of rows at a time. Pickled objects are refused."""

import contextlib
import itertools
import math
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from lockstep_common.errors import InputError
from lockstep_common.formats.guard import note_inputs
from lockstep_common.tensors import Array

MAX_ARRAY_BYTES = 4 * 2**30
"""Of an array that is read whole."""

_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}
_BLOCK_BYTES = 2**24
_LENGTHS = "lengths/"
"""NumPy's strings lose their last zero bytes. Where that matters, this key gives their lengths."""


class Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]
    length: int
    """Bytes before the first element."""

    @property
    def data_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class NpzFile(Mapping[str, Array]):
    """The arrays in the order they were written."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        note_inputs(path)
        try:
            self._archive = zipfile.ZipFile(self.path)
        except Exception as error:  # A damaged archive can raise anything.
            if isinstance(error, OSError) and error.filename:
                raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
            raise InputError(f"{path} is cut off or not an .npz file. Write it again.") from None
        self._members = {m.filename.removesuffix(".npy"): m for m in self._archive.infolist()}

    def __getitem__(self, key: str) -> Array:
        if (size := self.header(key).data_bytes) > MAX_ARRAY_BYTES:
            raise InputError(
                f"{self.path}: {key} has {size:,} bytes, over the limit of "
                f"{MAX_ARRAY_BYTES // 2**30} GiB for one array. Make it smaller."
            )
        with self._opened(key) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
        if array.dtype.kind != "S" or _LENGTHS + key not in self:
            return array
        texts = map(bytes.ljust, array.flat, self[_LENGTHS + key].flat, [b"\0"] * array.size)
        return np.array(list(texts), object).reshape(array.shape)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        is_own = (not self._gives_lengths(key) for key in self._members)
        return itertools.compress(self._members, is_own)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def header(self, key: str) -> Header:
        """Reads an array's header and checks it against its size, so that damage allocates
        nothing.
        """
        with self._opened(key) as member:
            read = _HEADER_READERS[np.lib.format.read_magic(member)]
            header = Header(*read(member), member.tell())
            if header.dtype.hasobject:
                raise ValueError("it holds pickled objects")
            stored = self._members[key].file_size - header.length
            if min(header.shape, default=0) < 0 or header.data_bytes != stored:
                raise ValueError(f"{stored:,} bytes are not {header.dtype}{list(header.shape)}")
        return header

    def blocks(self, key: str) -> Iterator[Array]:
        """Yields the rows of an array, several megabytes at a time."""
        header = self.header(key)
        rows, row_bytes = header.shape[0], header.data_bytes // header.shape[0]
        step = max(1, _BLOCK_BYTES // row_bytes)
        if header.is_fortran or row_bytes > MAX_ARRAY_BYTES:  # Its rows lie scattered.
            yield from np.split(self[key], range(step, rows, step))
            return
        with self._opened(key) as member:
            member.read(header.length)
            for first in range(0, rows, step):
                count = min(step, rows - first)
                block = np.frombuffer(member.read(count * row_bytes), header.dtype)
                yield block.reshape(count, *header.shape[1:])

    def plain_offset(self, key: str) -> int | None:
        """Returns where the rows start in the file, if they lie there uncompressed and in order."""
        header, member = self.header(key), self._members[key]
        if header.is_fortran or member.compress_type != zipfile.ZIP_STORED:
            return None
        with open(self.path, "rb") as file:
            file.seek(member.header_offset)
            # A member's own header is 30 bytes, which end in the lengths of two further fields.
            further = np.frombuffer(file.read(30)[26:], "<u2")
        return member.header_offset + 30 + int(further.sum()) + header.length

    def close(self) -> None:
        self._archive.close()

    def _gives_lengths(self, key: str) -> bool:
        owner = key.removeprefix(_LENGTHS)
        return owner != key and owner in self and self.header(owner).dtype.kind == "S"

    @contextlib.contextmanager
    def _opened(self, key: str) -> Iterator[IO[bytes]]:
        member = self._members[key]
        try:
            with self._archive.open(member) as file:
                yield file
        except Exception as error:
            raise InputError(
                f"{self.path}: {key} is not a readable array ({error}). Write the file again."
            ) from error


def add_array(archive: zipfile.ZipFile, key: str, value: Array) -> None:
    """Writes one array into an open `.npz` archive."""
    if value.dtype == object:
        texts = [text.encode() if isinstance(text, str) else text for text in value.flat]
        if any(text.endswith(b"\0") for text in texts):
            add_array(archive, _LENGTHS + key, np.reshape(list(map(len, texts)), value.shape))
        value = np.array(texts, bytes).reshape(value.shape)
    add_blocks(archive, key, value.shape, [value], value.dtype)


def write_arrays(path: Path, arrays: Mapping[str, Any], is_compressed: bool = True) -> None:
    method = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
    with zipfile.ZipFile(path, "w", method) as archive:
        for key, value in arrays.items():
            add_array(archive, key, np.asarray(value))


def add_blocks(
    archive: zipfile.ZipFile,
    key: str,
    shape: tuple[int, ...],
    blocks: Iterable[Array],
    dtype: Any = np.float32,
) -> None:
    """Writes an array from consecutive blocks of rows. NumPy's own writer would copy each."""
    header = {"descr": np.lib.format.dtype_to_descr(np.dtype(dtype)), "fortran_order": False}
    with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, header | {"shape": shape})
        for block in blocks:
            member.write(np.ascontiguousarray(block, dtype).reshape(-1).view(np.uint8).data)
