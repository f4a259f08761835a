"""InsightFace's `.bin` files: a pickle of 2N encoded images and N booleans.

A pickle can call whatever it names. This reader knows only the names that such files need, and
answers them with stand-ins of its own, so a file's content never reaches NumPy's constructors.
"""

import os
import pickle
import re
import tempfile
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np

from lockstep_common.errors import InputError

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


MAX_BYTES = 4 * 2**30
_AGAIN = "Use a verification file in InsightFace's format, or a list of pairs."


def write_bin(path: Path, images: Sequence[bytes], same: Sequence[bool]) -> None:
    path.write_bytes(pickle.dumps((list(images), list(same)), protocol=4))


def read_bin(path: Path) -> tuple[list[bytes | Spooled], list[bool]]:
    """Returns the images, the two of a pair adjacent, and whether each pair shows one person."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**30} GiB. Split it.")
    try:
        with open(path, "rb") as file:
            content = _Unpickler(file).load()
    except OSError:
        raise
    except _ForeignGlobal as error:
        raise InputError(
            f"{path} names {error}, which images and booleans do not need, so it was not loaded. "
            + _AGAIN
        ) from None
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"{path} is cut off, damaged or not a pickle. {_AGAIN}") from error
    try:
        images, verdicts = map(_items, _items(content))
    except (TypeError, ValueError):
        raise InputError(
            f"{path} does not hold a list of images and one of booleans. {_AGAIN}"
        ) from None
    if len(images) != 2 * len(verdicts):
        raise InputError(f"{path} has {len(images)} images for {len(verdicts)} pairs. {_AGAIN}")
    return (
        [_image(item, f"{path}, image {n}") for n, item in enumerate(images, start=1)],
        [_verdict(item, f"{path}, pair {n}") for n, item in enumerate(verdicts, start=1)],
    )


def _items(value: object) -> Sequence[Any]:
    if isinstance(value, _Array):
        return np.frombuffer(_bytes(value.data), value.dtype).tolist()
    if not isinstance(value, list | tuple):
        raise ValueError("not a sequence")
    return value


def _image(item: object, origin: str) -> bytes | Spooled:
    data = item.data if isinstance(item, _Array) and item.dtype == np.uint8 else item
    if not isinstance(data, bytes | Spooled):
        raise InputError(f"{origin} is not an encoded image. {_AGAIN}")
    return data


def _verdict(item: object, origin: str) -> bool:
    if not isinstance(item, int) or item not in (0, 1):
        raise InputError(f"{origin} is marked neither true nor false. {_AGAIN}")
    return bool(item)


class _ForeignGlobal(Exception):
    pass


class _Dtype:
    """Booleans or integers, in either byte order."""

    def __init__(self, code: str | bytes, *_: object) -> None:
        if not re.fullmatch(r"b1|[iu][1248]", _text(code)):
            raise _ForeignGlobal(f"the NumPy type {_text(code)[:20]!r}")
        self.dtype = np.dtype(_text(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if _text(state[1]) == ">":
            self.dtype = self.dtype.newbyteorder(">")


class _Array:
    """An array's elements, flat."""

    data: object = b""
    dtype: np.dtype[Any] = np.dtype(np.uint8)

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, dtype, _, data = state
        self.data, self.dtype = data, dtype.dtype


def _from_buffer(data: object, dtype: _Dtype, *_: object) -> _Array:
    array = _Array()
    array.data, array.dtype = data, dtype.dtype
    return array


def _scalar(dtype: _Dtype, data: bytes) -> int:
    return int(np.frombuffer(data, dtype.dtype).item())


def _encode(text: str | Spooled, encoding: str) -> bytes | Spooled:
    """Decodes bytes as Python 3 spells them in pickle protocols 0 to 2."""
    if encoding != "latin1":
        raise _ForeignGlobal(f"the codec {encoding[:20]!r}")
    return text if isinstance(text, Spooled) else text.encode("latin1")


def _bytearray(data: object = b"", encoding: str | bytes = "") -> object:
    """Takes a bytearray's content, which Python 2 pickled as Latin-1 text."""
    return _encode(data, _text(encoding).replace("-", "")) if isinstance(data, str) else data


def _bytes(data: object) -> bytes:
    if not isinstance(data, bytes | Spooled):
        raise ValueError("not bytes")
    return bytes(data)


def _text(value: str | bytes) -> str:
    return value.decode("ascii") if isinstance(value, bytes) else value


_STAND_INS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": _encode,
    "builtins.bytearray": _bytearray,
    "__builtin__.bytearray": _bytearray,
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
}


class _Unpickler(SpoolingUnpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if stand_in is None:
            raise _ForeignGlobal(f"{module}.{name}"[:100])
        # A new function each time, because a pickle can also set attributes on what it names.
        return lambda *arguments: stand_in(*arguments)
