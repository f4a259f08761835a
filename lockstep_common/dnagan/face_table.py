"""Finding the file names and the numbers in a table of faces, whatever its columns' order."""

import functools
import itertools
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from lockstep_common import console
from lockstep_common.bad_items import BadItems
from lockstep_common.image_names import is_image_name
from lockstep_common.tables import SNIFFED_LINES, Row, Table, number_in, read_table

LANDMARK_COLUMNS = tuple(
    f"{point}_{axis}"
    for point in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
    for axis in "xy"
)
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def open_table(
    path: Path, expected: str, bad: BadItems, least: int, is_value: Callable[[float], bool]
) -> Table:
    """The headings and the rows, each rearranged as the file's name and then its values."""

    def holds_value(cell: str) -> bool:
        return (value := _number(cell)) is not None and is_value(value)

    def is_data(cells: list[str]) -> bool:
        if any(map(is_image_name, cells)):
            enough = itertools.islice(filter(holds_value, cells), least)
            return not cells[0].startswith("#") and len(list(enough)) == least
        return len(trailing_numbers(cells)) >= least and holds_value(cells[-1])

    preamble, rest, is_spaced = read_table(path, is_data, expected, bad)
    head = list(itertools.islice(rest, SNIFFED_LINES))
    rows = itertools.chain(head, rest)
    header = preamble[-1].cells if preamble else []
    images = _columns_where(is_image_name, header, head)
    values = [place for place in _columns_where(holds_value, header, head) if header[place]]
    # Between spaces, a name in a middle column could also be the end of a name with a space.
    if not images or not values or (is_spaced and 0 < images[0] < len(header) - 1):
        return Table(preamble, rows, is_spaced)
    landmarks = [place for place in values if spelled(header[place]).lower() in LANDMARK_COLUMNS]
    places = [images[0], *(landmarks if len(landmarks) == len(LANDMARK_COLUMNS) else values)]
    for place, name in enumerate(header):
        if name and place not in places:
            console.notice(f"{path}: the column {name} holds something else, and is left out.")
    if places == list(range(len(header))):
        return Table(preamble, rows, is_spaced)

    def rearranged(row: Row) -> Row:
        is_whole = max(places) < len(row.cells) <= len(header)
        return Row(row.line, [row.cells[place] for place in places]) if is_whole else row

    return Table([*preamble[:-1], rearranged(preamble[-1])], map(rearranged, rows), is_spaced)


def trailing_numbers(cells: Sequence[str]) -> list[float]:
    """The numbers that end the row. Its first cell is a name, even if it looks like a number."""
    values = []
    for cell in reversed(cells[1:]):
        if (value := _number(cell)) is None:
            break
        values.append(value)
    return values[::-1]


@functools.lru_cache(maxsize=1024)
def _number(cell: str) -> float | None:
    return _TRUTHS.get(cell.lower(), number_in(cell))


def spelled(heading: str) -> str:
    return "_".join(unicodedata.normalize("NFC", heading).split())


def _columns_where(test: Callable[[str], bool], header: list[str], head: list[Row]) -> list[int]:
    """The columns in which most rows pass."""
    padded = (cells + [""] * (len(header) - len(cells)) for _, cells in head)
    whole = [cells for cells in padded if len(cells) == len(header)]
    counts = (sum(map(test, column)) for column in zip(*whole, strict=True))
    return [place for place, count in enumerate(counts) if 2 * count > len(head)]
