"""Encodes and checks faces, and stores them as records of `image_raw` and `label`."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from PIL import Image, ImageOps

from lockstep_common.arcface.settings import IMAGE_SIZE, Settings
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import note_inputs
from lockstep_common.formats.images import is_plain_jpeg, read_rgb
from lockstep_common.formats.records import Features, check_records, read_records, write_records
from lockstep_common.formats.versioned import read_versioned, write_versioned

_SIZE = (IMAGE_SIZE, IMAGE_SIZE)
_JPEG_START = b"\xff\xd8\xff"
_ENCODER_OPTIONS: dict[str, dict[str, Any]] = {"JPEG": {"quality": 95, "subsampling": 0}, "PNG": {}}


def encoded_face(
    source: Path | bytes,
    origin: str | None = None,
    *,
    resize: bool = False,
    otherwise: Literal["JPEG", "PNG"] = "PNG",
) -> bytes:
    """Returns an upright 112×112 JPEG unchanged, and any other image encoded as `otherwise`."""
    image = read_rgb(source, origin)
    if image.size == _SIZE:
        data = source if isinstance(source, bytes) else source.read_bytes()
        if is_plain_jpeg(data):
            return data
    elif resize:
        image = ImageOps.fit(image, _SIZE, Image.Resampling.LANCZOS)
    else:
        raise InputError(
            f"{origin or str(source)} {_wrong_size(image)}. Align the face to that size, or pass "
            "--resize."
        )
    encoded = io.BytesIO()
    image.save(encoded, otherwise, icc_profile=None, **_ENCODER_OPTIONS[otherwise])
    return encoded.getvalue()


def jpeg_fault(data: bytes) -> str | None:
    """Returns why training cannot take these bytes, as the rest of a sentence about the image."""
    if not data.startswith(_JPEG_START):
        return "is not a JPEG"
    try:
        image = read_rgb(data)
    except InputError:
        return "is a damaged JPEG"
    return None if image.size == _SIZE else _wrong_size(image)


def _wrong_size(image: Image.Image) -> str:
    return f"is {image.width}×{image.height}, not {IMAGE_SIZE}×{IMAGE_SIZE}"


FORMAT_VERSION = 1
RECORD_FILE = "train.tfrecords"
_AGAIN = "Write the records with `lockstep prepare arcface`."


def record_files(tfrecords: str) -> list[Path]:
    path = Path(tfrecords)
    note_inputs(path, *path.glob("*.tfrecord*"))
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path} does not exist. Check --tfrecords.")
    files = sorted(
        f
        for f in path.iterdir()
        if f.suffix.lower() in (".tfrecord", ".tfrecords") and not f.name.startswith(".")
    )
    if not files:
        raise InputError(f"{path} holds no *.tfrecords file. {_AGAIN}")
    return files


def write_faces(path: Path, faces: Iterable[tuple[bytes, int]]) -> int:
    return write_records(path, ({"image_raw": jpeg, "label": label} for jpeg, label in faces))


def describe(path: Path, num_classes: int, identities: Sequence[str] = ()) -> None:
    """Writes the class count, and the classes' names if they have any, beside the records."""
    content = {"program": "arcface", "num_classes": num_classes, "identities": list(identities)}
    write_versioned(_description_of(path), FORMAT_VERSION, content)


def with_classes_of_records(settings: Settings) -> Settings:
    """Checks that there are records, and takes their class count unless one was chosen."""
    files = record_files(settings.tfrecords)
    if not any(file.stat().st_size for file in files):
        raise InputError(f"{settings.tfrecords} has no records. {_AGAIN}")
    counts = [_class_count(file) for file in files]
    if all(counts) and not settings.is_given("num_classes"):
        settings = settings.updated(num_classes=max(counts))
    if settings.num_classes < max(counts):
        find_bad_record(settings)  # Now, and not when training reaches it.
    # The wrong kind of file shows in its first record, long before the network is built.
    for file in files:
        first = next(read_records(file), None)
        if first is not None and (fault := _fault(first, settings.num_classes)):
            raise InputError(f"{file}, record 1: {fault}")
    return settings


def find_bad_record(settings: Settings) -> None:
    files = record_files(settings.tfrecords)
    check_records(files, lambda features: _fault(features, settings.num_classes))


def _description_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _class_count(path: Path) -> int:
    """Reads the class count, which is 0 for records without a description."""
    description = _description_of(path)
    if not description.exists():
        return 0
    count = read_versioned(description, FORMAT_VERSION).get("num_classes")
    if not isinstance(count, int) or count < 1:
        raise InputError(f"{description} states no class count. {_AGAIN}")
    return count


def _fault(features: Features, num_classes: int) -> str | None:
    for key, kind in (("image_raw", bytes), ("label", int)):
        if [type(value) for value in features.get(key, [])] != [kind]:
            return f"it lacks the feature {key} with one {kind.__name__} value. {_AGAIN}"
    (image,), (label,) = features["image_raw"], features["label"]
    if not 0 <= label < num_classes:
        return (
            f"its label {label} is outside the {num_classes} classes, which count from 0. "
            "Correct --num_classes or the label."
        )
    fault = jpeg_fault(image)
    return fault and f"its image {fault}. {_AGAIN}"
