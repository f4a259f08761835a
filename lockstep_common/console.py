"""Results go to stdout; notices, warnings and progress bars go to stderr."""

import contextlib
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

from tabulate import tabulate
from tqdm import tqdm


def printable(text: str) -> str:
    """Spells out control characters, so that a name from a file cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(text: str) -> None:
    """Prints a result without tearing a progress bar."""
    _write(text, sys.stdout)


def notice(text: str) -> None:
    _write(text, sys.stderr)


def warn(text: str) -> None:
    notice(f"Warning: {text}")


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    with (
        open(os.devnull, "w", encoding="utf-8") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
    ):
        yield


def progress(
    items: Iterable[Any] | None = None, *, unit: str, total: int | None = None, initial: int = 0
) -> "tqdm[Any]":
    """Shows a progress bar on a terminal, or a line every half minute in a log file."""
    if sys.stderr.isatty():
        return tqdm(items, unit=unit, total=total, initial=initial, leave=False)
    line = "{n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}{postfix}]\n"
    if total is None and not isinstance(items, Sized):
        line = "{n_fmt} [{elapsed}, {rate_fmt}{postfix}]\n"
    rarely: dict[str, Any] = {"delay": 30, "mininterval": 30, "maxinterval": 60}
    return tqdm(items, unit=unit, total=total, initial=initial, bar_format=line, **rarely)


def table(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> str:
    """Formats a table whose cells stay as written: the word `007` is not the number 7."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    layout = "simple" if headers else "plain"
    return tabulate(cells, headers, tablefmt=layout, disable_numparse=bool(cells))


def say_json(value: object) -> None:
    """Prints strict JSON, in which NaN and infinity become null."""
    print(json.dumps(_finite(value), indent=2, default=str), flush=True)


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write(text: str, stream: Any) -> None:
    write: Any = tqdm.write if sys.stderr.isatty() else print
    write("\n".join(map(printable, text.split("\n"))), file=stream)
    stream.flush()
