"""Reads a list of examples, joins it with the arrays that it names, and draws batches from it."""

import csv
import dataclasses
import decimal
import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lockstep_common import console
from lockstep_common.errors import InputError
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.image_names import is_image_name
from lockstep_common.formats.tables import read_table, split_off_path
from lockstep_common.motivation import arrays
from lockstep_common.motivation.arrays import StoredVectors, with_class_counts
from lockstep_common.motivation.settings import HEADS, INPUTS, KEEP_PROBABILITY, Settings
from lockstep_common.runs.seeds import generator
from lockstep_common.tensors import Array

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
    """Returns the first of the two integers.

    A phrase that holds the separator moves them to the right.
    """
    places = [place for place, cell in enumerate(cells) if place >= 2 and _INTEGER.fullmatch(cell)]
    if places[:2] != [2, 3] and places[-2:] != [len(cells) - 2, len(cells) - 1]:
        return None
    # With a third integer, either pair could be meant.
    row = decimal.Decimal(cells[places[0]])
    return int(row) if len(places) == 2 and row == int(row) else None


_ROWS_PER_PASS = 256  # Inference gives the same scores at any size, and is quicker at a large one.


@dataclasses.dataclass(frozen=True)
class Examples:
    source: Path
    images: list[str]
    rows: Array
    """Each example's row in the arrays."""
    arrays: Mapping[str, StoredVectors | Array]
    """Vectors and, if they were read, labels, under their names in a batch."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return self.arrays[INPUTS["sc"]].shape[1]

    def take(self, places: Array | slice) -> dict[str, Array]:
        """Returns the batch of the examples at these places in the list."""
        return {name: array[self.rows[places]] for name, array in self.arrays.items()}

    def in_order(self) -> Iterator[dict[str, Array]]:
        for first in range(0, len(self), _ROWS_PER_PASS):
            yield self.take(slice(first, first + _ROWS_PER_PASS))


def open_split(
    settings: Settings, split: str, labelled: bool = True, skip_bad: bool | None = None
) -> tuple[Settings, Examples]:
    """Returns the `train` or `test` examples, and the settings with the sizes that the data
    dictate.
    """
    settings, folder = with_class_counts(settings), Path(settings.data_dir)
    examples = read_examples(
        settings.list_path(split), folder, settings.classes if labelled else None, skip_bad
    )
    origin = str(folder / arrays.VECTORS_FILE)
    return settings.adopt({"input_size": examples.width}, origin), examples


def read_examples(
    list_path: Path, folder: Path, classes: Mapping[str, int] | None, skip_bad: bool | None = None
) -> Examples:
    """Reads each file once for as long as it stays unchanged. Without `classes`, no labels."""
    files = [list_path, *(folder / n for n in (arrays.VECTORS_FILE, *arrays.LABEL_FILES.values()))]
    counts = tuple(classes.items()) if classes else ()
    read = _examples.__wrapped__ if skip_bad else _examples  # What is skipped is named each time.
    return read(list_path, folder, counts, skip_bad, tuple(map(_stamp, files)))


def every_row(path: Path, skip_bad: bool | None = None) -> Examples:
    """Returns the vectors of a file, without a list or labels."""
    vectors, bad, rows = arrays.read_vectors(path), BadItems(skip_bad), []
    for row in range(len(vectors["sc"])):
        with bad.guard():
            arrays.check_finite(vectors, row, path)
            rows.append(row)
    bad.conclude(len(rows), path)
    return Examples(path, [""] * len(rows), np.array(rows), {INPUTS[h]: vectors[h] for h in HEADS})


@functools.lru_cache(maxsize=2)
def _examples(
    list_path: Path,
    folder: Path,
    classes: tuple[tuple[str, int], ...],
    skip_bad: bool | None,
    _stamps: object,
) -> Examples:
    bad = BadItems(skip_bad)
    listed, entries = read_list(list_path, bad), []
    if not listed:
        raise InputError(f"Every line of {list_path} is a comment. Name another list.")
    vectors_path = folder / arrays.VECTORS_FILE
    vectors = _vectors(vectors_path, _stamp(vectors_path))
    labels = arrays.read_labels(folder, len(vectors["sc"])) if classes else {}
    for entry in listed:
        with bad.guard(f"{list_path}, line {entry.line}"):
            _check_row(entry, vectors, vectors_path)
            for head, count in classes:
                _check_label(entry, head, labels[head], count, folder)
            entries.append(entry)
    bad.conclude(len(entries), list_path)
    named: dict[str, StoredVectors | Array] = {INPUTS[head]: vectors[head] for head in HEADS}
    with np.errstate(invalid="ignore"):  # Rows that the list does not name may hold anything.
        named |= {f"{head}_labels": values.astype(np.int64) for head, values in labels.items()}
    return Examples(
        list_path, [e.image for e in entries], np.array([e.row for e in entries]), named
    )


@functools.lru_cache(maxsize=1)
def _vectors(path: Path, _stamp: object) -> dict[str, StoredVectors]:
    """Reads the vectors once for both the train and the test list."""
    return arrays.read_vectors(path)


def _stamp(path: Path) -> object:
    if not path.exists():
        return None
    status = path.stat()
    return path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns


def _check_row(entry: ListEntry, vectors: Mapping[str, StoredVectors], path: Path) -> None:
    rows = len(vectors["sc"])
    if not 0 <= entry.row < rows:
        raise InputError(
            f"row {entry.row} is outside {path}, whose rows are 0 to {rows - 1}. "
            "Correct the row number, or name the --data_dir that belongs to this list."
        )
    arrays.check_finite(vectors, entry.row, path)


def _check_label(entry: ListEntry, head: str, labels: Array, count: int, folder: Path) -> None:
    label = labels[entry.row]
    if not 0 <= label < count or label != int(label):
        raise InputError(
            f"row {entry.row} of {head} in {folder / arrays.LABEL_FILES[head]} is {label}, but "
            f"the {HEADS[head]} classes are 0 to {count - 1}. Correct the label, or set "
            f"--{head}_classes."
        )


def training_batch(examples: Examples, settings: Settings, step: int) -> dict[str, Array]:
    """Draws a step's examples and dropout masks, whatever the number of towers."""
    batch = _sample(examples, settings, "train", step)
    random = generator(settings.seed, "dropout", step)
    for head in HEADS:
        for layer, width in settings.hidden_sizes.items():
            draws = random.random((settings.joined_batch_size, width), np.float32)
            batch[f"dropout/{head}_{layer}"] = (draws < KEEP_PROBABILITY).astype(np.float32)
    return batch


def validation_batch(examples: Examples, settings: Settings, step: int) -> dict[str, Array]:
    """Draws a batch of test examples, or takes the whole list if it is shorter."""
    return _sample(examples, settings, "test", step)


def _sample(examples: Examples, settings: Settings, split: str, step: int) -> dict[str, Array]:
    size = min(settings.joined_batch_size, len(examples))
    places = generator(settings.seed, split, step).choice(len(examples), size, replace=False)
    return examples.take(places)
