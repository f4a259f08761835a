"""The word records of `ocr`, and the alphabet that is stored with them."""

import contextlib
import functools
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from lockstep_common.errors import InputError
from lockstep_common.formats.guard import note_inputs
from lockstep_common.formats.records import Features, check_records, copy_sound_records
from lockstep_common.formats.versioned import read_versioned, write_versioned
from lockstep_common.ocr.settings import HEIGHT, Settings
from lockstep_common.tensors import Array

FORMAT_VERSION = 1
DESCRIPTION_FILE = "dataset.json"
PATTERN = "*.tfrecord"


def record_files(folder: str | Path) -> list[Path]:
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the folder of {PATTERN} files.")
    files = sorted(file for file in folder.glob(PATTERN) if not file.name.startswith("."))
    if not any(file.stat().st_size for file in files):
        raise InputError(
            f"{folder} has no records in {PATTERN} files. Write them with `lockstep prepare ocr`."
        )
    note_inputs(*files)
    return files


def word_record(
    pixels: Array, width: int, label: Sequence[int]
) -> dict[str, bytes | int | list[int]]:
    """Builds a record from uint8 `[32, stored width, 3]`, whose first `width` columns are
    the word.
    """
    shape = struct.pack("<3i", *pixels.shape)
    return {"image": pixels.tobytes(), "shape": shape, "width": width, "label": list(label)}


def describe(folder: Path, alphabet: str) -> None:
    write_versioned(
        folder / DESCRIPTION_FILE, FORMAT_VERSION, {"program": "ocr", "alphabet": alphabet}
    )


def with_alphabet_of(folder: str, settings: Settings) -> Settings:
    """Checks that there are records, and adopts their alphabet if they state one."""
    record_files(folder)
    path = Path(folder) / DESCRIPTION_FILE
    if not path.exists():
        return settings
    alphabet = read_versioned(path, FORMAT_VERSION).get("alphabet")
    if not isinstance(alphabet, str):
        raise InputError(f"{path} names no alphabet. Prepare the records again.")
    return settings.adopt({"alphabet": alphabet}, str(path))


def find_bad_record(folder: str, alphabet: str, skip_bad: bool | None = None) -> None:
    check_records(record_files(folder), lambda features: _fault(features, len(alphabet)), skip_bad)


@contextlib.contextmanager
def to_evaluate(folder: str, alphabet: str, skip_bad: bool) -> Iterator[str]:
    """Yields the folder or, with `skip_bad`, a temporary copy with only its valid records."""
    if not skip_bad:
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        fault = functools.partial(_fault, num_characters=len(alphabet))
        copy_sound_records(record_files(folder), fault, Path(scratch, "words.tfrecord"))
        yield scratch


def _fault(features: Features, num_characters: int) -> str | None:
    again = "Write the records with `lockstep prepare ocr`."
    for key, kind in (("image", bytes), ("shape", bytes), ("width", int)):
        if [type(value) for value in features.get(key, [])] != [kind]:
            return f"it lacks the feature {key} with one {kind.__name__} value. {again}"
    (image,), (packed,), (width,) = features["image"], features["shape"], features["width"]
    shape = struct.unpack("<3i", packed) if len(packed) == 12 else None
    if shape is None or (shape[0], shape[2]) != (HEIGHT, 3):
        return f"its shape is {shape or packed!r}, not ({HEIGHT}, width, 3). {again}"
    if len(image) != HEIGHT * shape[1] * 3:
        return f"its image has {len(image)} bytes, which is not the shape {shape}. {again}"
    if not 1 <= width <= shape[1]:
        return f"its width {width} is outside the stored width {shape[1]}. {again}"
    if not features.get("label"):
        return f"its label is empty. {again}"
    for value in features["label"]:
        if not isinstance(value, int) or not 0 <= value < num_characters:
            return (
                f"its label holds {value!r}, outside the alphabet's {num_characters} characters. "
                "Pass the --alphabet that the records were written with."
            )
    return None
