"""Reading which word each image shows, from a labels table or an MJSynth annotation file."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lockstep_common import console
from lockstep_common.errors import InputError
from lockstep_common.images import is_image_name
from lockstep_common.tables import Row, Table, read_table

_TEXT_HEADERS = ("text", "label", "word", "words", "transcription", "identity", "gt")
_MJSYNTH_NAME = re.compile(r"\d+_(.+)_(\d+)\.\w+")


class LabelledImage(NamedTuple):
    line: int
    path: Path
    text: str


def read_labels(labels: Path, images: Path) -> Iterator[LabelledImage]:
    def names_image(cell: str) -> bool:
        return is_image_name(cell) or (bool(cell) and os.path.isfile(images / cell))

    def is_data(cells: list[str]) -> bool:
        return any(map(names_image, cells))

    table = read_table(labels, is_data, "an image's path and its text")
    first = next(table.rows)
    path_column = next(i for i, cell in enumerate(first.cells) if names_image(cell))
    is_mjsynth = _is_mjsynth(first)
    text_column = 0 if is_mjsynth else _text_column(table, first, path_column, labels)
    for row in table.preamble[:-1] if _has_header(table) else table.preamble:
        console.notice(f"{labels}, line {row.line}: names no image, so it is taken as a heading.")
    for row in itertools.chain([first], table.rows):
        if len(row.cells) > max(len(first.cells), *(len(r.cells) for r in table.preamble), 2):
            raise InputError(
                f"{labels}, line {row.line}: {row.cells} has more fields than the first row. "
                "Put quotation marks round a text or path that holds the separator."
            )
        cells = dict(enumerate(row.cells))
        path = images / cells.get(path_column, "").replace("\\", "/")
        if is_mjsynth:
            match = _MJSYNTH_NAME.fullmatch(path.name)
            text = match[1] if match else ""
        else:
            text = cells.get(text_column, "")
        yield LabelledImage(row.line, path, unicodedata.normalize("NFC", text))


def _is_mjsynth(row: Row) -> bool:
    """Its lines are `./2425/1/115_Lube_45484.jpg 45484`: the number is the word's in a lexicon."""
    match = _MJSYNTH_NAME.fullmatch(re.split(r"[/\\]", row.cells[0])[-1])
    return match is not None and row.cells[1:] in ([], [match[2]])


def _has_header(table: Table) -> bool:
    return bool(table.preamble) and any(
        cell.casefold() in _TEXT_HEADERS for cell in table.preamble[-1].cells
    )


def _text_column(table: Table, first: Row, path_column: int, labels: Path) -> int:
    if _has_header(table):
        header = [cell.casefold() for cell in table.preamble[-1].cells]
        return header.index(next(name for name in _TEXT_HEADERS if name in header))
    others = [i for i, cell in enumerate(first.cells) if i != path_column and cell]
    if len(others) != 1:
        raise InputError(
            f"{labels}, line {first.line}: cannot tell which of {first.cells} is the text. "
            "Give two columns, path and text, or a header row with a column named text."
        )
    return others[0]
