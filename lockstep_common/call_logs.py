"""The log of an old program's calls: pickled dicts, between which its large weights lie raw."""

import contextlib
import dataclasses
import math
import os
import pickle
import threading
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

_LARGE = 2**18
_WITH_WEIGHTS = ("values", "before", "after")


@dataclasses.dataclass(frozen=True)
class OnDisk:
    """An array that is read each time that NumPy asks for it."""

    file: Any
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raw, done = np.empty(math.prod(self.shape) * self.dtype.itemsize, np.uint8), 0
        while done < raw.size:
            count = os.preadv(self.file.fileno(), [raw[done:].data], self.offset + done)
            if not count:
                raise EOFError(f"{self.file.name} is cut off.")
            done += count
        return np.asarray(raw.view(self.dtype).reshape(self.shape), dtype)

    def __reduce__(self) -> Any:
        return tuple, ((self.offset, self.shape, self.dtype),)


class Arrays(Mapping[str, np.ndarray]):
    """Gives each value as an array when it is asked for, so that they are never all in memory."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self._values[name])

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class LogWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self._lock = file, threading.Lock()

    def write(self, record: dict[str, Any]) -> None:
        with self._lock:
            pickle.dump(record, self.file, pickle.HIGHEST_PROTOCOL)

    def stored(self, value: np.ndarray) -> Any:
        """Writes a large array now, and returns what stands for it in a record."""
        if value.nbytes < _LARGE or value.dtype == object:
            return np.array(value)
        with self._lock:
            pickle.dump(value.nbytes, self.file)
            place = OnDisk(self.file, self.file.tell(), value.shape, value.dtype)
            self.file.write(np.ravel(value).view(np.uint8).data)
            self.file.flush()
        return place


def records_in(path: Any) -> Iterator[dict[str, Any]]:
    """Yields each record, with the place of its `end` in the file."""
    file = open(path, "rb")  # noqa: SIM115  It is closed with the last array that needs it.
    with contextlib.suppress(EOFError):
        while True:
            record = pickle.load(file)
            if isinstance(record, int):
                file.seek(record, os.SEEK_CUR)
                continue
            for weights in (record[key] for key in _WITH_WEIGHTS if key in record):
                weights |= {n: OnDisk(file, *v) for n, v in weights.items() if type(v) is tuple}
            yield record | {"end": file.tell()}
