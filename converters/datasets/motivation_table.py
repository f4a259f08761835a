"""Reads a table of images with their action, scene and motivation phrases."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lockstep_common import console
from lockstep_common.errors import InputError
from lockstep_common.formats.image_names import is_image_name
from lockstep_common.formats.tables import Row, read_table

FIELDS = ("image", "action", "scene", "motivation")
_HEADINGS = {
    "image": r"(image|img|picture|photo|file|path)s?([ _-]?(file|path|name|id))*",
    **{field: rf"{field}s?([ _-]?(phrase|text|sentence)s?)?" for field in FIELDS[1:]},
    "split": r"split|set|subset",
}


class PhraseRow(NamedTuple):
    line: int
    fields: dict[str, str]
    """`FIELDS`, and `split` if the table has that column. A field that the row lacks is empty."""


def read_phrases(path: Path) -> Iterator[PhraseRow]:
    """Columns go by the header's names or, without a header, in the order of `FIELDS`."""
    header = _find_header(path)
    columns = _columns(header.cells) if header else {name: i for i, name in enumerate(FIELDS)}
    widest = len(header.cells) if header else len(FIELDS)

    def is_data(cells: list[str]) -> bool:
        if header and cells == header.cells:
            return False
        names_image = columns["image"] < len(cells) and is_image_name(cells[columns["image"]])
        return len(cells) <= widest and (names_image or len(cells) > max(columns.values()))

    expected = f"the fields {', '.join(sorted(columns, key=columns.__getitem__))}"
    table = read_table(path, is_data, f"{expected} (quote one that holds the separator)")
    for line, cells in table.preamble:
        if not header or line > header.line:
            _refuse_partial_header(path, Row(line, cells))
            console.notice(f"{path}, line {line}: is not a whole row, so it is taken as a heading.")
    for number, (line, cells) in enumerate(table.rows):
        if number == 0 and not header:
            _refuse_partial_header(path, Row(line, cells))
        if not header or line > header.line:
            found = dict(
                enumerate(unicodedata.normalize("NFC", " ".join(c.split())) for c in cells)
            )
            yield PhraseRow(line, {name: found.get(place, "") for name, place in columns.items()})


def _refuse_partial_header(path: Path, row: Row) -> None:
    """Raises for a header that lacks a column, which would otherwise be read in the usual order."""
    named = _named_columns(row.cells)
    lacking = [field for field in FIELDS if field not in named]
    if len(named) > 2 and lacking and not any(map(is_image_name, row.cells)):
        raise InputError(
            f"{path}, line {row.line}: the header has no column named {lacking[0]}. "
            "Add or rename that column."
        )


def _find_header(path: Path) -> Row | None:
    try:
        return next(read_table(path, lambda cells: bool(_columns(cells)), "a header").rows)
    except InputError:
        return None  # Any fault of the file shows again when its rows are read.


def _named_columns(cells: list[str]) -> dict[str, int]:
    return {
        field: place
        for place, cell in reversed(list(enumerate(cells)))
        for field, heading in _HEADINGS.items()
        if re.fullmatch(heading, cell.lstrip("# "), re.IGNORECASE)
    }


def _columns(cells: list[str]) -> dict[str, int]:
    """Returns where each field is if these cells are a header, and otherwise nothing."""
    columns = _named_columns(cells)
    unnamed = [place for place in range(len(cells)) if place not in columns.values()]
    if unnamed:
        columns.setdefault("image", unnamed[0])
    return columns if set(FIELDS) <= set(columns) else {}
