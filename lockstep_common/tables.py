"""Text files and tables as people save them: any common encoding, separator and heading."""

import codecs
import csv
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from lockstep_common.errors import InputError

_SEPARATORS = ("\t", ",", ";", "|", " ")
_SNIFFED_LINES = 200


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    preamble: list[Row]
    """Title and header rows: whatever stands before the first row of data."""
    rows: Iterator[Row]


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines without their endings, from UTF-8 or, given a byte-order mark, UTF-16."""
    try:
        with open(path, "rb") as raw:
            is_wide = raw.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    with open(path, encoding="utf-16" if is_wide else "utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, start=1):
            if "\ufffd" in line or "\0" in line:
                raise InputError(f"{path}, line {number}: not UTF-8 text. Save the file as UTF-8.")
            yield number, line.rstrip("\n")


def read_table(path: Path, is_data: Callable[[list[str]], bool], expected: str) -> Table:
    """Streams a table, choosing the separator under which most lines satisfy `is_data`.

    `expected` describes a row, for the message about one that does not fit.
    """
    lines = ((number, line) for number, line in read_lines(path) if line.strip(" \t,;|\x1a"))
    head = list(itertools.islice(lines, _SNIFFED_LINES))

    def fit(separator: str) -> tuple[int, int]:
        """Rows of data and, to settle a tie, those of them that the separator splits at all."""
        data = [cells for _, line in head if is_data(cells := _split(line, separator))]
        return len(data), sum(len(cells) > 1 for cells in data)

    separator = max(_SEPARATORS, key=fit)
    rows = (Row(number, _split(line, separator)) for number, line in itertools.chain(head, lines))
    rows = (row for row in rows if row.cells)

    preamble: list[Row] = []
    for row in rows:
        if is_data(row.cells):
            break
        preamble.append(row)
    else:
        raise InputError(f"{path} has no row with {expected}. Check the file.")

    def checked(first: Row) -> Iterator[Row]:
        for row in itertools.chain([first], rows):
            if is_data(row.cells):
                yield row
            elif not row.cells[0].startswith("#") and row.cells not in (r.cells for r in preamble):
                raise InputError(
                    f"{path}, line {row.line}: expected {expected}, found {row.cells}. "
                    "Correct or remove the line."
                )

    return Table(preamble, checked(row))


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        cells = line.split(separator)  # A lone quotation mark is part of the text.
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
