"""Python 2's files, which held bytes whatever their mode, and what reads and writes them."""

import csv
import io
import json
import os
import pickle
from collections.abc import Iterable, Iterator
from typing import IO, Any

from legacy_tf1.runtime.python2.strings import Bytes, narrowed, raw_of, text_of


class File(io.BufferedIOBase):
    """It takes text and bytes alike. A library gets plain bytes from `read`."""

    is_text = False

    def write(self, content: Any) -> int:
        return super().write(raw_of(content))

    def __next__(self) -> Any:
        return self.as_read(super().__next__())

    def as_read(self, content: bytes) -> Any:
        return narrowed(content) if self.is_text else Bytes(content)


class _Reader(File, io.BufferedReader):
    pass


class _Writer(File, io.BufferedWriter):
    pass


class _Updater(File, io.BufferedRandom):
    pass


def open_file(name: Any, mode: str = "r", buffering: int = -1, *more: Any, **options: Any) -> Any:
    if more or options or "U" in mode:  # It asks for today's text, or for any line ending.
        mode = mode.replace("b", "") if "U" in mode else mode
        return open(name, mode.replace("U", "") or "r", -1, *more, **options)
    kind = _Updater if "+" in mode else _Reader if "r" in mode else _Writer
    raw = io.FileIO(text_of(name), mode.replace("t", ""))
    file = kind(raw, 1 if buffering in (0, 1) else io.DEFAULT_BUFFER_SIZE)
    file.is_text = "b" not in mode
    return file


class _Unpickler(pickle._Unpickler):
    """Python's own reads every old string in one way, as text or as bytes."""

    def _decode_string(self, value: bytes) -> Any:
        return narrowed(value)

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return Bytes if found is bytes else found


def load(file: IO[Any], encoding: str = "") -> Any:
    return _Unpickler(getattr(file, "buffer", file)).load()


def loads(data: Any, encoding: str = "") -> Any:
    return load(io.BytesIO(raw_of(data)))


def dump(value: Any, file: IO[Any], protocol: int | None = None) -> None:
    pickle.dump(value, getattr(file, "buffer", file), protocol)


def reader(lines: Iterable[Any], *arguments: Any, **options: Any) -> Iterator[list[Any]]:
    rows = csv.reader(map(text_of, lines), *arguments, **options)
    return ([narrowed(raw_of(cell)) for cell in row] for row in rows)


def DictReader(lines: Iterable[Any], *arguments: Any, **options: Any) -> Any:
    return csv.DictReader(map(text_of, lines), *arguments, **options)


def json_dumps(value: Any, **options: Any) -> str:
    options.pop("encoding", None)
    return json.dumps(_with_text(value), **options)


def json_dump(value: Any, file: IO[Any], **options: Any) -> None:
    file.write(json_dumps(value, **options))


def _with_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {text_of(key): _with_text(item) for key, item in value.items()}
    return [*map(_with_text, value)] if isinstance(value, list | tuple) else text_of(value)


def join_path(*parts: Any) -> str:
    return os.path.join(*map(text_of, parts))


class StringIO(File, io.BytesIO):
    is_text = True

    def __init__(self, content: Any = b"") -> None:
        super().__init__(raw_of(content))
