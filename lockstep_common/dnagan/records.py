"""A data folder of `dnagan`: the attribute list and the face records."""

import contextlib
import itertools
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lockstep_common.dnagan.annotations import read_attribute_names
from lockstep_common.errors import InputError, listing, suggestion
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.guard import note_inputs
from lockstep_common.formats.records import (
    Fault,
    Features,
    Stored,
    check_records,
    copy_sound_records,
    sound_records,
)
from lockstep_common.tensors import Array

ATTRIBUTE_FILE = "list_attr_celeba.txt"
RECORD_FOLDER = "align_5p_tfrecords"
PATTERN = "*.tfrecords"
RECORDS_PER_FILE = 20_000

_PREPARE = "Write the folder with `lockstep prepare dnagan`."


def streams(attribute_count: int) -> list[tuple[int, bool]]:
    """Returns each stream's attribute, and whether its faces have it."""
    return list(itertools.product(range(attribute_count), (True, False)))


def face_record(name: str, pixels: Array, labels: Mapping[str, int]) -> dict[str, bytes | int]:
    """Builds a record from uint8 pixels `[height, width, 3]` and labels."""
    return {
        "image/id_name": name.encode(),
        "image/height": pixels.shape[0],
        "image/width": pixels.shape[1],
        "image/encoded": pixels.tobytes(),
        **labels,
    }


def check_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(
            f"Please specify a data dir. {folder} is not a folder. Name the one that holds "
            f"{ATTRIBUTE_FILE} and {RECORD_FOLDER}/."
        )


def record_files(folder: Path) -> list[Path]:
    check_folder(folder)
    files = sorted(f for f in (folder / RECORD_FOLDER).glob(PATTERN) if not f.name.startswith("."))
    if not any(file.stat().st_size for file in files):
        raise InputError(f"{folder} has no records in {RECORD_FOLDER}/{PATTERN}. {_PREPARE}")
    note_inputs(*files)
    return files


def attribute_names(folder: Path) -> list[str]:
    check_folder(folder)
    if not (folder / ATTRIBUTE_FILE).is_file():
        raise InputError(f"{folder} has no {ATTRIBUTE_FILE}. {_PREPARE}")
    return list(read_attribute_names(folder / ATTRIBUTE_FILE))


def check_attributes(folder: Path, attributes: Sequence[str]) -> None:
    """Refuses attributes that would leave a stream empty. It stops reading once none can be."""
    known = attribute_names(folder)
    if not attributes:
        raise InputError(f"--attributes is required. {folder} has {listing(known, limit=40)}.")
    for name in attributes:
        if name not in known:
            hint = suggestion(name, known) or f" Choose from {listing(known, limit=40)}."
            raise InputError(f"{folder / ATTRIBUTE_FILE} has no attribute {name!r}.{hint}")
    empty = streams(len(attributes))
    for _, face in read_faces(folder, attributes):
        labels = labels_of(face, attributes)
        empty = [(index, has) for index, has in empty if has != (labels[index] == 1)]
        if not empty:
            return
    index, has = empty[0]
    raise InputError(
        f"{folder / RECORD_FOLDER} has no {'positive' if has else 'negative'} example of "
        f"{attributes[index]}. Each attribute needs faces with and without it: add some, or drop "
        "it from --attributes."
    )


def read_faces(folder: Path, attributes: Sequence[str]) -> Iterator[tuple[Path, Stored]]:
    """Yields each valid record with its file."""
    for file in record_files(folder):
        for face in sound_records(file, _fault_finder(attributes), BadItems()):
            yield file, face


def labels_of(face: Stored, attributes: Sequence[str]) -> list[int]:
    return [face.features[name][0] for name in attributes]


def stream_lengths(folder: Path, attributes: Sequence[str]) -> list[int]:
    """Returns how many faces each stream has. It reads every record."""
    rows = [labels_of(face, attributes) for _, face in read_faces(folder, attributes)]
    return [
        sum((row[index] == 1) == has for row in rows) for index, has in streams(len(attributes))
    ]


def find_bad_record(folder: Path, attributes: Sequence[str]) -> None:
    check_records(record_files(folder), _fault_finder(attributes))


@contextlib.contextmanager
def to_evaluate(folder: Path, attributes: Sequence[str], skip_bad: bool) -> Iterator[Path]:
    """Yields the folder or, with `skip_bad`, a temporary copy with only its valid records."""
    # Attributes that the folder lacks are no fault of single records.
    if not skip_bad or set(attributes) - set(attribute_names(folder)):
        yield folder
        return
    fault = _fault_finder(attributes)
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        shutil.copy(folder / ATTRIBUTE_FILE, scratch)
        Path(scratch, RECORD_FOLDER).mkdir()
        copy_sound_records(record_files(folder), fault, Path(scratch, RECORD_FOLDER, "0.tfrecords"))
        yield Path(scratch)


def _fault_finder(attributes: Sequence[str]) -> Fault:
    return lambda features: (fault := _fault(features, attributes)) and f"{fault}. {_PREPARE}"


def _fault(features: Features, attributes: Sequence[str]) -> str | None:
    integers = dict.fromkeys(["image/height", "image/width", *attributes], int)
    for key, kind in {"image/encoded": bytes, **integers}.items():
        if [type(value) for value in features.get(key, [])] != [kind]:
            return f"it lacks the feature {key} with one {kind.__name__} value"
    (height,), (width,) = features["image/height"], features["image/width"]
    size = len(features["image/encoded"][0])
    if min(height, width) < 1 or size != height * width * 3:
        return f"its image has {size} bytes, which are not {height}×{width} raw RGB pixels"
    for name in attributes:
        if features[name][0] not in (1, -1):
            return f"its {name} is {features[name][0]}, not 1 or -1"
    return None
