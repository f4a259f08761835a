"""Functions of Python 2's standard library whose results or arguments have changed."""

import codecs
import io
import math
import pickle
from typing import IO, Any


def floor(number: float) -> float:
    return float(math.floor(number))


def ceil(number: float) -> float:
    return float(math.ceil(number))


def load(file: IO[Any], encoding: str = "latin1") -> Any:
    """Reads a pickle that Python 2 wrote, also from a file that was opened as text."""
    return pickle.load(getattr(file, "buffer", file), encoding=encoding)


def loads(data: bytes, encoding: str = "latin1") -> Any:
    return pickle.loads(data, encoding=encoding)


def dump(value: Any, file: IO[Any], protocol: int | None = None) -> None:
    pickle.dump(value, getattr(file, "buffer", file), protocol)


def setdefaultencoding(encoding: str) -> None:
    """Accepts UTF-8, which Python 3 has anyway."""
    if codecs.lookup(encoding).name != "utf-8":
        raise ValueError(f"Python 3 cannot make {encoding} its default. Name it in each `open`.")


class StringIO:
    """A file in memory. It holds text or bytes, whichever it is given first."""

    def __init__(self, content: str | bytes = "") -> None:
        self._file: Any = io.StringIO(content) if isinstance(content, str) else io.BytesIO(content)

    def write(self, content: Any) -> int:
        if not isinstance(content, str) and self._file.getvalue() == "":
            self._file = io.BytesIO()
        return self._file.write(content)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __iter__(self) -> Any:
        return iter(self._file)
