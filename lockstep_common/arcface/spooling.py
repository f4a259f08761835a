"""Unpickling with every long string set aside in a temporary file."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable
from typing import Any, BinaryIO, ClassVar

_SHORTEST_SPOOLED = 256
_STRING_CODES = (
    *(pickle.STRING, pickle.BINSTRING, pickle.BINBYTES, pickle.BINBYTES8),
    *(pickle.UNICODE, pickle.BINUNICODE, pickle.BINUNICODE8),
)


class _Spool:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as its strings.
        weakref.finalize(self, self.file.close)


class Spooled:
    """`bytes()` reads it back. Text comes back as Latin-1, which is how pickles spell bytes."""

    __slots__ = ("_length", "_offset", "_spool")

    def __init__(self, spool: _Spool, data: bytes) -> None:
        self._spool, self._offset, self._length = spool, spool.file.seek(0, os.SEEK_END), len(data)
        spool.file.write(data)

    def __bytes__(self) -> bytes:
        self._spool.file.seek(self._offset)
        return self._spool.file.read(self._length)

    def __setstate__(self, state: object) -> None:
        raise pickle.UnpicklingError("a string has no state")


class _Bounded:
    """Refuses a length past the end of the file before anything is allocated for it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, os.fstat(file.fileno()).st_size
        self.readline = file.readline

    def read(self, count: int) -> bytes:
        if self._file.tell() + count > self._size:
            raise EOFError
        return self._file.read(count)


def _then_spool(load: Callable[[Any], None]) -> Callable[[Any], None]:
    def load_and_spool(unpickler: Any) -> None:
        load(unpickler)
        if len(value := unpickler.stack[-1]) >= _SHORTEST_SPOOLED:
            data = value.encode("latin1") if isinstance(value, str) else value
            unpickler.stack[-1] = Spooled(unpickler.spool, data)

    return load_and_spool


# Python's own implementation: the one in C allocates gigabytes for one damaged memo index.
class SpoolingUnpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    dispatch.update((c[0], _then_spool(pickle._Unpickler.dispatch[c[0]])) for c in _STRING_CODES)
    # Its own loader fills as much memory as the length claims.
    dispatch[pickle.BYTEARRAY8[0]] = dispatch[pickle.BINBYTES8[0]]

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(_Bounded(file), encoding="bytes")
        self.spool = _Spool()
