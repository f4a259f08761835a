"""CelebA's attribute and landmark lists, space-aligned as published or as CSV."""

import dataclasses
import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from lockstep_common import console
from lockstep_common.errors import InputError
from lockstep_common.tables import Row, read_table
from lockstep_common.tensors import Array

LANDMARK_COLUMNS = tuple(
    f"{point}_{axis}"
    for point in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
    for axis in "xy"
)
_SNIFFED_ROWS = 200


@dataclasses.dataclass(frozen=True)
class AttributeList:
    names: tuple[str, ...]
    labels: dict[str, Array]
    """By image file, ±1 for each name."""


def read_attribute_names(path: Path) -> tuple[str, ...]:
    """Reads only the head of the list."""
    return _open_attributes(path)[0]


def read_attributes(path: Path) -> AttributeList:
    """A list may mark an absent attribute with -1 or with 0, but not with both."""
    names, preamble, rows = _open_attributes(path)
    labels, absent = {}, None
    for line, image, values in _entries(path, rows, len(names)):
        for value in set(values) - {1}:
            if absent is None and value in (-1, 0):
                absent = value
            if value != absent:
                raise InputError(
                    f"{path}, line {line}: {names[values.index(value)]} is {value:g}. Mark an "
                    "attribute as present with 1 and as absent with -1 (or with 0 throughout)."
                )
        labels[image] = np.where(np.equal(values, 1), np.int8(1), np.int8(-1))
    _check_count(path, preamble, len(labels))
    return AttributeList(names, labels)


def write_attributes(path: Path, attributes: AttributeList) -> None:
    """The published form, which the original reads."""
    with open(path, "w", encoding="utf-8") as file:
        print(len(attributes.labels), " ".join(attributes.names), sep="\n", file=file)
        for image, labels in attributes.labels.items():
            print("_".join(image.split()), *(f"{label:2d}" for label in labels), file=file)


def read_landmarks(path: Path) -> dict[str, Array]:
    """By image file, the (x, y) of five points. A header with CelebA's names may reorder them."""
    count = len(LANDMARK_COLUMNS)
    preamble, rows = read_table(
        path, lambda cells: _count_values(cells) >= count, f"a file name and {count} coordinates"
    )
    header = [cell.lower() for cell in preamble[-1].cells[-count:]] if preamble else []
    if header and _count_values(header):
        rows = itertools.chain([preamble[-1]], rows)  # A first row with too few coordinates.
    is_named = sorted(header) == sorted(LANDMARK_COLUMNS)
    order = [header.index(name) for name in LANDMARK_COLUMNS] if is_named else list(range(count))
    landmarks = {
        image: np.take(values, order).reshape(-1, 2)
        for _, image, values in _entries(path, rows, count)
    }
    _check_count(path, preamble, len(landmarks))
    return landmarks


def _open_attributes(path: Path) -> tuple[tuple[str, ...], list[Row], Iterator[Row]]:
    preamble, rows = read_table(
        path,
        lambda cells: _count_values(cells) > 0 and abs(float(cells[-1])) <= 1,
        "a file name and 1 or -1 for each attribute",
    )
    head = list(itertools.islice(rows, _SNIFFED_ROWS))
    count = statistics.mode(_count_values(row.cells) for row in head)
    line, header = preamble[-1] if preamble else Row(head[0].line, [])
    if len(header) == 1:
        header = header[0].split()
    # The published list has no heading over the file names, and its CSV form has one.
    names = tuple("_".join(name.split()) for name in header[-count:])
    if len(header) not in (count, count + 1) or any(not n or _is_number(n) for n in names):
        raise InputError(
            f"{path}, line {line}: expected the names of {count} attributes above the first row. "
            "Add or correct that line."
        )
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{path}, line {line}: {name} heads two columns. Rename one.")
    return names, preamble, itertools.chain(head, rows)


def _entries(path: Path, rows: Iterable[Row], count: int) -> Iterator[tuple[int, str, list[float]]]:
    """Each row's line, file name and values. The name may hold unquoted spaces."""
    first_lines: dict[str, int] = {}
    for line, cells in rows:
        if (found := _count_values(cells)) != count:
            raise InputError(
                f"{path}, line {line}: expected a file name and {count} numbers, but the line ends "
                f"in {found}. Correct or remove it."
            )
        image = " ".join(cells[:-count])
        if first_lines.setdefault(image, line) != line:
            raise InputError(
                f"{path}, line {line}: {image} is already on line {first_lines[image]}. "
                "Remove one of them."
            )
        yield line, image, [float(cell) for cell in cells[-count:]]


def _count_values(cells: Sequence[str]) -> int:
    """How many numbers end the row. Its first cell is a name, even if it looks like a number."""
    return sum(1 for _ in itertools.takewhile(_is_number, reversed(cells[1:])))


def _is_number(cell: str) -> bool:
    try:
        return math.isfinite(float(cell))
    except ValueError:
        return False


def _check_count(path: Path, preamble: Sequence[Row], found: int) -> None:
    for _, cells in preamble:
        if len(cells) == 1 and cells[0].isdecimal() and int(cells[0]) != found:
            console.warn(f"{path} announces {cells[0]} images but lists {found}. Is it cut off?")
