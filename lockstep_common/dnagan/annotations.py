"""CelebA's attribute and landmark lists, space-aligned as published or as CSV."""

import dataclasses
import functools
import itertools
import re
import statistics
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from lockstep_common import console
from lockstep_common.errors import InputError
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.image_names import is_image_name
from lockstep_common.formats.tables import SNIFFED_LINES, Row, Table, number_in, read_table
from lockstep_common.tensors import Array

LANDMARK_COLUMNS = tuple(
    f"{point}_{axis}"
    for point in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
    for axis in "xy"
)
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def open_table(
    path: Path, expected: str, bad: BadItems, least: int, is_value: Callable[[float], bool]
) -> Table:
    """Returns the headings and the rows, each rearranged as the file's name and then its values."""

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
    """Returns the numbers that end the row.

    Its first cell is a name, even if it looks like a number.
    """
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
    """Returns the columns in which most rows pass."""
    padded = (cells + [""] * (len(header) - len(cells)) for _, cells in head)
    whole = [cells for cells in padded if len(cells) == len(header)]
    counts = (sum(map(test, column)) for column in zip(*whole, strict=True))
    return [place for place, count in enumerate(counts) if 2 * count > len(head)]


_HEADS_FILES = re.compile(r"file|ima?g|name|path|photo|pic|id$|^\W*$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class AttributeList:
    names: tuple[str, ...]
    labels: dict[str, Array]
    """By image file, ±1 for each name."""


def read_attribute_names(path: Path) -> tuple[str, ...]:
    """Reads only the head of the list."""
    return _open_attributes(path, BadItems())[0]


def read_attributes(path: Path, bad: BadItems | None = None) -> AttributeList:
    """Reads an attribute list, which marks absence with either -1 or 0."""
    bad = bad or BadItems()
    names, preamble, rows = _open_attributes(path, bad)
    labels, absent = {}, None
    for line, image, values in _entries(path, rows, len(names), bad):
        others = [value for value in values if value != 1]
        if absent is None and set(others) in ({-1}, {0}):
            absent = others[0]
        marker = absent if absent is not None else -1 if -1 in others else 0
        if wrong := [value for value in others if value != marker]:
            bad.found(
                f"{path}, line {line}: {names[values.index(wrong[0])]} is {wrong[0]:g}. Mark an "
                "attribute as present with 1 and as absent with -1 (or with 0 throughout)."
            )
        else:
            labels[image] = np.where(np.equal(values, 1), np.int8(1), np.int8(-1))
    _check_count(path, preamble, len(labels) + bad.count)
    return AttributeList(names, labels)


def write_attributes(path: Path, attributes: AttributeList) -> None:
    """Writes an attribute list in CelebA's published form."""
    with open(path, "w", encoding="utf-8") as file:
        print(len(attributes.labels), " ".join(attributes.names), sep="\n", file=file)
        for image, labels in attributes.labels.items():
            print("_".join(image.split()), *(f"{label:2d}" for label in labels), file=file)


def read_landmarks(path: Path, bad: BadItems | None = None) -> dict[str, Array]:
    """Reads the (x, y) of five points by image file.

    A header with CelebA's names may reorder them.
    """
    count, bad = len(LANDMARK_COLUMNS), bad or BadItems()
    expected = f"a file name and {count} numbers"
    preamble, rows, _ = open_table(path, expected, bad, count, lambda _: True)
    header = [spelled(cell).lower() for cell in preamble[-1].cells[-count:]] if preamble else []
    if header and trailing_numbers(header):
        rows = itertools.chain([preamble[-1]], rows)  # A first row with too few coordinates.
    is_named = sorted(header) == sorted(LANDMARK_COLUMNS)
    order = [header.index(name) for name in LANDMARK_COLUMNS] if is_named else list(range(count))
    landmarks = {
        image: np.take(values, order).reshape(-1, 2)
        for _, image, values in _entries(path, rows, count, bad)
    }
    _check_count(path, preamble, len(landmarks) + bad.count)
    return landmarks


def _open_attributes(path: Path, bad: BadItems) -> tuple[tuple[str, ...], list[Row], Iterator[Row]]:
    expected = "a file name and 1 or -1 for each attribute"
    preamble, rows, is_spaced = open_table(path, expected, bad, 1, lambda value: abs(value) <= 1)
    head = list(itertools.islice(rows, SNIFFED_LINES))
    count = max(statistics.multimode(len(trailing_numbers(row.cells)) for row in head)) or 1
    line, header = preamble[-1] if preamble else Row(head[0].line, [])
    if len(header) == 1:
        header, is_spaced = header[0].split(), True
    # The published list has no heading over the file names, and its CSV form has one.
    names = tuple(spelled(name) for name in header[-count:])
    if len(header) not in (count, count + 1) or any(
        not n or number_in(n) is not None for n in names
    ):
        raise InputError(
            f"{path}, line {line}: expected the names of {count} attributes above the first row. "
            "Add or correct that line."
        )
    if is_spaced and len(header) > count and not _HEADS_FILES.search(header[0]):
        raise InputError(
            f"{path}, line {line}: has {len(header)} names for {count} attributes. Join the words "
            f"of a name with _, or if {header[0]} heads the file names, remove it."
        )
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{path}, line {line}: {name} heads two columns. Rename one.")
    return names, preamble, itertools.chain(head, rows)


def _entries(
    path: Path, rows: Iterable[Row], count: int, bad: BadItems
) -> Iterator[tuple[int, str, list[float]]]:
    """Yields each row's line, file name and values. The name may hold unquoted spaces."""
    first_lines: dict[str, int] = {}
    for line, cells in rows:
        values, image = trailing_numbers(cells), " ".join(cells[:-count])
        if len(values) != count:
            bad.found(
                f"{path}, line {line}: expected a file name and {count} numbers, but found "
                f"{len(values)} after {cells[-len(values) - 1]!r}. Correct or remove the line."
            )
        elif first_lines.setdefault(image, line) != line:
            bad.found(
                f"{path}, line {line}: {image} is already on line {first_lines[image]}. "
                "Remove one of them."
            )
        else:
            yield line, image, values


def _check_count(path: Path, preamble: Sequence[Row], found: int) -> None:
    for _, cells in preamble:
        if len(cells) == 1 and cells[0].isdecimal() and int(cells[0]) != found:
            console.warn(f"{path} announces {cells[0]} images but lists {found}. Is it cut off?")
