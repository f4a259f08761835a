"""A list joined with the rows that it names, checked whole before any step runs."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from lockstep_common.errors import InputError
from lockstep_common.motivation import arrays
from lockstep_common.motivation.class_names import with_class_counts
from lockstep_common.motivation.lists import ListEntry, read_list
from lockstep_common.motivation.settings import HEADS, INPUTS, Settings
from lockstep_common.tensors import Array

_ROWS_PER_PASS = 256  # Inference gives the same scores at any size, and is quicker at a large one.


@dataclasses.dataclass(frozen=True)
class Examples:
    source: Path
    images: list[str]
    rows: Array
    """Each example's row in the arrays."""
    arrays: Mapping[str, Array]
    """Vectors and, if they were read, labels, under their names in a batch."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        return self.arrays[INPUTS["sc"]].shape[1]

    def take(self, places: Array | slice) -> dict[str, Array]:
        """The batch of the examples at these places in the list."""
        return {name: array[self.rows[places]] for name, array in self.arrays.items()}

    def in_order(self) -> Iterator[dict[str, Array]]:
        for first in range(0, len(self), _ROWS_PER_PASS):
            yield self.take(slice(first, first + _ROWS_PER_PASS))


def open_split(settings: Settings, split: str, labelled: bool = True) -> tuple[Settings, Examples]:
    """The `train` or `test` examples, and the settings with the sizes that the data dictate."""
    settings, folder = with_class_counts(settings), Path(settings.data_dir)
    examples = read_examples(
        settings.list_path(split), folder, settings.classes if labelled else None
    )
    origin = str(folder / arrays.VECTORS_FILE)
    return settings.adopt({"input_size": examples.width}, origin), examples


def read_examples(list_path: Path, folder: Path, classes: Mapping[str, int] | None) -> Examples:
    """Reads each file once for as long as it stays unchanged. Without `classes`, no labels."""
    files = [list_path, *(folder / n for n in (arrays.VECTORS_FILE, *arrays.LABEL_FILES.values()))]
    counts = tuple(classes.items()) if classes else ()
    return _examples(list_path, folder, counts, tuple(map(_stamp, files)))


def every_row(path: Path) -> Examples:
    """The vectors of a file, without a list or labels."""
    vectors = arrays.read_vectors(path)
    rows = len(vectors["sc"])
    for row in range(rows):
        arrays.check_finite(vectors, row, path)
    return Examples(path, [""] * rows, np.arange(rows), {INPUTS[h]: vectors[h] for h in HEADS})


@functools.lru_cache(maxsize=2)
def _examples(
    list_path: Path, folder: Path, classes: tuple[tuple[str, int], ...], _stamps: object
) -> Examples:
    entries = read_list(list_path)
    if not entries:
        raise InputError(f"Every line of {list_path} is a comment. Name another list.")
    vectors_path = folder / arrays.VECTORS_FILE
    vectors = _vectors(vectors_path, _stamp(vectors_path))
    labels = arrays.read_labels(folder, len(vectors["sc"])) if classes else {}
    for entry in entries:
        try:
            _check_row(entry, vectors, vectors_path)
            for head, count in classes:
                _check_label(entry, head, labels[head], count, folder)
        except InputError as error:
            raise InputError(f"{list_path}, line {entry.line}: {error}") from None
    named = {INPUTS[head]: vectors[head] for head in HEADS}
    with np.errstate(invalid="ignore"):  # Rows that the list does not name may hold anything.
        named |= {f"{head}_labels": values.astype(np.int64) for head, values in labels.items()}
    return Examples(
        list_path, [e.image for e in entries], np.array([e.row for e in entries]), named
    )


@functools.lru_cache(maxsize=1)
def _vectors(path: Path, _stamp: object) -> dict[str, Array]:
    """The train and the test list share one copy."""
    return arrays.read_vectors(path)


def _stamp(path: Path) -> object:
    if not path.exists():
        return None
    status = path.stat()
    return path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns


def _check_row(entry: ListEntry, vectors: Mapping[str, Array], path: Path) -> None:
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
