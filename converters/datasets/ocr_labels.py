"""Reading which word each image shows, from a labels table or an MJSynth annotation file."""

import itertools
import os
import re
import statistics
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lockstep_common import console
from lockstep_common.bad_items import BadItems
from lockstep_common.errors import InputError
from lockstep_common.image_names import is_image_name
from lockstep_common.tables import SNIFFED_LINES, Row, Table, read_table, split_off_path

_TEXT_HEADERS = ("text", "label", "word", "words", "transcription", "identity", "gt")
_MJSYNTH_NAME = re.compile(r"\d+_(.+)_(\d+)\.\w+")


class LabelledImage(NamedTuple):
    line: int
    name: str
    """The image's path as the table spells it."""
    text: str


def read_labels(labels: Path, images: Path, bad: BadItems | None = None) -> Iterator[LabelledImage]:
    """Reads the head of the table at once, and the other rows as they are asked for."""
    bad = bad or BadItems()

    def is_file(cell: str) -> bool:
        return bool(cell) and os.path.isfile(images / cell)

    def path_column(cells: list[str]) -> int | None:
        by_name = (i for i, cell in enumerate(cells) if is_image_name(cell))
        by_file = (i for i, cell in enumerate(cells) if is_file(cell))
        return next(itertools.chain(by_name, by_file), None)

    def is_data(cells: list[str]) -> bool:
        place = path_column(cells)
        is_comment = cells[0].startswith("#") and (
            place == 0 or (cells[0] == "#" and len(cells) > 2)
        )
        return place is not None and (not is_comment or is_file(cells[0]))

    table = read_table(labels, is_data, "an image's path and its text", bad)
    header = _header(table)
    for row in table.preamble[:-1] if header else table.preamble:
        console.notice(f"{labels}, line {row.line}: names no image, so it is taken as a heading.")
    head, rows = list(itertools.islice(table.rows, SNIFFED_LINES)), table.rows
    if table.is_spaced and not (len(header) > 2 and len(head[0].cells) == len(header)):
        is_text_first = 2 * sum(is_image_name(row.cells[-1]) for row in head) > len(head)
        header, head = [], [_rejoined(row, is_text_first) for row in head]
        rows = (_rejoined(row, is_text_first) for row in table.rows)
    width = statistics.mode(max(len(row.cells), 2) for row in head)
    typical = next((row for row in head if len(row.cells) == width), head[0])
    name_column = path_column(typical.cells) or 0
    text_column = (
        None if _is_mjsynth(typical) else _text_column(header, typical, name_column, labels)
    )

    def labelled() -> Iterator[LabelledImage]:
        for row in itertools.chain(head, rows):
            if len(row.cells) > max(width, len(header)):
                bad.found(
                    f"{labels}, line {row.line}: {row.cells} has more fields than the other rows. "
                    "Put quotation marks round a text or path that holds the separator."
                )
                continue
            cells = dict(enumerate(row.cells))
            name = cells.get(name_column, "")
            text = _mjsynth_word(name) if text_column is None else cells.get(text_column, "")
            yield LabelledImage(row.line, name, unicodedata.normalize("NFC", text))

    return labelled()


def _rejoined(row: Row, is_text_first: bool) -> Row:
    """A spaced row as two cells, although the path or the text holds unquoted spaces."""
    if is_text_first:
        return Row(row.line, [row.cells[0], " ".join(row.cells[1:])])
    path, rest = split_off_path(row.cells)
    return Row(row.line, [path, " ".join(rest)] if rest else [path])


def _mjsynth_word(name: str) -> str:
    match = _MJSYNTH_NAME.fullmatch(re.split(r"[/\\]", name)[-1])
    return match[1] if match else ""


def _is_mjsynth(row: Row) -> bool:
    """Its lines are `./2425/1/115_Lube_45484.jpg 45484`: the number is the word's in a lexicon."""
    match = _MJSYNTH_NAME.fullmatch(re.split(r"[/\\]", row.cells[0])[-1])
    return match is not None and row.cells[1:] in ([], [match[2]])


def _header(table: Table) -> list[str]:
    """The names of the columns, if one of them is the text's."""
    names = [cell.casefold() for cell in table.preamble[-1].cells] if table.preamble else []
    return names if len(names) > 1 and set(names) & set(_TEXT_HEADERS) else []


def _text_column(header: list[str], first: Row, path_column: int, labels: Path) -> int:
    # A title such as "word list" can look like a header that puts the text on the path's column.
    named = [header.index(name) for name in _TEXT_HEADERS if name in header]
    if places := [place for place in named if place != path_column]:
        return places[0]
    others = [i for i, cell in enumerate(first.cells) if i != path_column and cell]
    if len(others) != 1:
        raise InputError(
            f"{labels}, line {first.line}: cannot tell which of {first.cells} is the text. "
            "Give two columns, path and text, or a header row with a column named text."
        )
    return others[0]
