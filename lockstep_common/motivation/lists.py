"""List files, whose lines hold an image's path, a phrase, a row number and one more integer."""

import csv
import decimal
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lockstep_common import console
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.image_names import is_image_name
from lockstep_common.formats.tables import read_table, split_off_path

_EXPECTED = "an image's path, a phrase, a row number and one more integer, separated by tabs"
# 7.0 is seven, but 7.000 may be thousands. NumPy writes 7.000e+00.
_INTEGER = re.compile(r"[+-]?([0-9]{1,18}(\.00?)?|[0-9](\.[0-9]+)?[eE]\+[01][0-9])")


class ListEntry(NamedTuple):
    line: int
    image: str
    row: int


def read_list(path: Path, bad: BadItems | None = None) -> list[ListEntry]:
    bad = bad or BadItems()
    table = read_table(path, lambda cells: _row_number(cells) is not None, _EXPECTED, bad)
    for line, cells in table.preamble:
        if cells[0].startswith("#"):
            continue
        if any(map(_INTEGER.fullmatch, cells[2:])):
            bad.found(
                f"{path}, line {line}: expected {_EXPECTED}, found {cells}. "
                "Correct or remove the line."
            )
        else:
            console.notice(f"{path}, line {line}: has no row number, so it is taken as a heading.")

    def image_in(cells: list[str]) -> str:
        if table.is_spaced:
            return split_off_path(cells)[0]
        return next(filter(is_image_name, cells), cells[0])

    return [
        ListEntry(line, image_in(cells), row)
        for line, cells in table.rows
        if not cells[0].startswith("#") and (row := _row_number(cells)) is not None
    ]


def write_list(path: Path, lines: Iterable[tuple[str, str, int, int]]) -> None:
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(lines)


def _row_number(cells: list[str]) -> int | None:
    """The first of the two integers. A phrase that holds the separator moves them to the right."""
    places = [place for place, cell in enumerate(cells) if place >= 2 and _INTEGER.fullmatch(cell)]
    if places[:2] != [2, 3] and places[-2:] != [len(cells) - 2, len(cells) - 1]:
        return None
    # With a third integer, either pair could be meant.
    row = decimal.Decimal(cells[places[0]])
    return int(row) if len(places) == 2 and row == int(row) else None
