"""Text files and tables as people save them: any common encoding, separator and heading."""

import csv
import io
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lockstep_common.errors import InputError
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.guard import note_inputs
from lockstep_common.formats.image_names import is_image_name

MAX_LINE_LENGTH = 2**20
SNIFFED_LINES = 200
"""A table's layout is told from this many of its first lines."""

_SEPARATORS = ("\t", ",", ";", "|")
_SHOWN_LENGTH = 300
_FILLER = re.compile(r"[\s,;|\x1a]*|```\w*")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,(\d{1,2}|\d{4,})")  # 1,234 may be thousands.


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    preamble: list[Row]
    """Title and header rows: whatever stands before the first row of data."""
    rows: Iterator[Row]
    is_spaced: bool
    """Whether spaces separate the fields, so that a path with spaces lies in several cells."""


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yields numbered lines without their endings, from a UTF-8 or UTF-16 file."""
    try:
        raw = open(path, "rb")  # noqa: SIM115  Once only, since it may be a pipe.
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    note_inputs(path)
    start = raw.peek(4)
    with io.TextIOWrapper(raw, json.detect_encoding(start), errors="replace") as file:
        if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{path} is a workbook or an archive, not text. Save it as CSV.")
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), start=1):
            if "\ufffd" in line or "\0" in line:
                raise InputError(f"{path}, line {number}: not UTF-8 text. Save the file as UTF-8.")
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(
                    f"{path}, line {number}: reaches the limit of {MAX_LINE_LENGTH:,} characters. "
                    "Check that this is the right file."
                )
            yield number, line.rstrip("\n").lstrip("\ufeff")  # Joined files keep their marks.


def read_table(
    path: Path, fits: Callable[[list[str]], bool], expected: str, bad: BadItems | None = None
) -> Table:
    """Streams a table, choosing the separator under which most lines `fit` as a row of data.

    `expected` describes a row, for the message about one that does not fit.
    """
    bad = bad or BadItems()

    def is_data(cells: list[str]) -> bool:
        return bool(cells) and fits(cells) and not _is_total(cells)

    def refuse(row: Row) -> None:
        if row.cells[0].startswith("#"):
            return
        is_torn = "".join(row.cells).count('"') % 2
        advice = "Keep a quoted field on one line." if is_torn else "Correct or remove the line."
        found = str(row.cells)[:_SHOWN_LENGTH]
        bad.found(f"{path}, line {row.line}: expected {expected}, found {found}. {advice}")

    lines = ((number, line) for number, line in read_lines(path) if not _FILLER.fullmatch(line))
    head = list(itertools.islice(lines, SNIFFED_LINES))
    separator = _sniff([line for _, line in head], is_data)
    rows = (Row(n, _cells(line, separator, is_data)) for n, line in itertools.chain(head, lines))
    rows = (row for row in rows if row.cells)

    preamble: list[Row] = []
    for row in rows:
        if is_data(row.cells):
            break
        if any(map(is_image_name, row.cells)):
            refuse(row)  # A damaged first row must not pass for a heading.
        elif len(preamble) < SNIFFED_LINES:
            preamble.append(row)
    else:
        raise InputError(f"{path} has no row with {expected}. Check the file.")

    def checked(first: Row) -> Iterator[Row]:
        yield first
        for row in rows:
            if is_data(row.cells):
                yield row
            elif row.cells not in (heading.cells for heading in preamble):
                refuse(row)

    return Table(preamble, checked(row), separator == " ")


def number_in(cell: str) -> float | None:
    """Returns the finite number in a cell, also with a decimal comma or a typographic minus
    sign.
    """
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if "," in cell and _DECIMAL_COMMA.fullmatch(cell):
        cell = cell.replace(",", ".")
    try:
        value = float(cell)
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in cell else None


def split_off_path(cells: Sequence[str]) -> tuple[str, list[str]]:
    """Splits a spaced row into the path, which runs to the first image suffix, and the
    other cells.
    """
    end = next((place for place, cell in enumerate(cells) if is_image_name(cell)), 0) + 1
    return " ".join(cells[:end]), list(cells[end:])


def _is_total(cells: list[str]) -> bool:
    return bool(_TOTAL.fullmatch(cells[0])) and not any(map(is_image_name, cells))


def _sniff(lines: list[str], is_data: Callable[[list[str]], bool]) -> str:
    def rows_split_by(separator: str) -> int:
        split = (_split(line, separator) for line in lines if separator in line)
        return sum(map(is_data, split))

    best = max(_SEPARATORS, key=rows_split_by)
    # Spaces also occur within fields, so a few bad rows must not tip the choice their way.
    spaced = sum(len(cells := _split(line, " ")) > 1 and is_data(cells) for line in lines)
    return " " if spaced > 2 * rows_split_by(best) else best


def _cells(line: str, separator: str, is_data: Callable[[list[str]], bool]) -> list[str]:
    cells = _split(line, separator)
    is_typed_with_spaces = separator == "\t" and "\t" not in line and not is_data(cells)
    return spaced if is_typed_with_spaces and is_data(spaced := _split(line, " ")) else cells


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").replace("\xa0", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # A lone quotation mark is part of the text.
        cells = line.split(None if separator == " " else separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
