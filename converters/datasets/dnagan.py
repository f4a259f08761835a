"""Face records from CelebA's images and lists.

Usage: lockstep prepare dnagan --images=FOLDER --labels=LIST [--landmarks=LIST] --output=FOLDER
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from converters.datasets.preparation import Prepared, PrepareOptions
from lockstep_common import console
from lockstep_common.cli.options import flag
from lockstep_common.dnagan import annotations, records, sample
from lockstep_common.dnagan.alignment import TEMPLATE_SIZE, align
from lockstep_common.errors import InputError
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.guard import refuse_inputs
from lockstep_common.formats.image_names import ImageFolder, name_key
from lockstep_common.formats.images import read_rgb
from lockstep_common.formats.outputs import staged_folder
from lockstep_common.formats.records import write_records
from lockstep_common.runs.seeds import generator
from lockstep_common.tensors import Array

_SAMPLE_COUNTS = {"train": 400, "test": 64}
_SAMPLE_SIZE = 128
_PORTRAITS_OF_A_KIND = 4

_Labelled = tuple[str, Array, Array]
"""A file's name, its pixels and its labels."""


_SHARDS = f"{records.RECORD_FOLDER}/[0-9][0-9][0-9].tfrecords"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(PrepareOptions):
    images: str = flag("", "Folder of the images.")
    labels: str = flag("", "The attribute list: list_attr_celeba.txt or its CSV form.")
    landmarks: str = flag(
        "", "Five landmarks for each image, to align it to 256×256. Empty: store it as it is."
    )
    attributes: tuple[str, ...] = flag(
        (), "For --sample: further attributes, which get labels but are not drawn."
    )


def prepare(options: Options) -> Prepared:
    output = Path(options.output)
    if options.sample:
        with staged_folder(output, force=options.force, outdates=[_SHARDS]) as staged:
            return Prepared(output, _write_sample(staged, options))
    if not (options.images and options.labels):
        raise InputError("Give --images and --labels, or --sample.")
    if options.attributes:
        raise InputError("--attributes is for --sample. Records hold every attribute of --labels.")
    refuse_inputs(output / records.ATTRIBUTE_FILE)
    bad = BadItems(options.skip_bad)
    listed = annotations.read_attributes(Path(options.labels), bad)
    with staged_folder(output, force=options.force, outdates=[_SHARDS]) as staged:
        count = _write(staged, listed.names, _photographs(listed, options, bad))
        if count == 0:
            raise InputError(f"No row of {options.labels} is usable. Fix the faults named above.")
    return Prepared(output, {"records": count}, bad.count)


def _photographs(
    listed: annotations.AttributeList, options: Options, bad: BadItems
) -> Iterator[_Labelled]:
    folder = ImageFolder(Path(options.images), any_suffix=True)
    landmarks_of = _landmark_finder(Path(options.landmarks), bad) if options.landmarks else None
    for name, labels in console.progress(listed.labels.items(), unit="image"):
        with bad.guard():
            pixels = np.asarray(read_rgb(folder.find(name)))
            if landmarks_of:
                pixels = _aligned(name, pixels, landmarks_of(name), options.landmarks)
            yield name, pixels, labels


def _landmark_finder(path: Path, bad: BadItems) -> Callable[[str], Array | None]:
    """Returns a function from an image's name to its landmarks.

    The two lists may spell a name differently. A skipped row is counted with its image.
    """
    listed = annotations.read_landmarks(path, BadItems(bad.skip))

    @functools.cache
    def by_key() -> dict[str, Array]:
        return {name_key(name, any_suffix=True): points for name, points in listed.items()}

    return lambda name: listed[name] if name in listed else by_key().get(name_key(name, True))


def _aligned(name: str, pixels: Array, landmarks: Array | None, origin: str) -> Array:
    if landmarks is None:
        raise InputError(f"{origin} has no row for {name}. Add its landmarks.")
    try:
        return align(pixels, landmarks, TEMPLATE_SIZE)
    except ValueError as error:
        raise InputError(
            f"{origin} does not fit {name}: {error}. CelebA has one list for the whole photographs "
            "and another for their crops; use the one that belongs to --images."
        ) from error


def _write_sample(folder: Path, options: Options) -> dict[str, int]:
    names = list(dict.fromkeys(sample.ATTRIBUTES + options.attributes))
    counts = {
        f"{split} records": _write(folder / split, names, _drawn(split, names, options.seed))
        for split in _SAMPLE_COUNTS
    }
    # Faces of neither split, with one attribute or none, to try predict on.
    (folder / "faces").mkdir()
    random = generator(options.seed, "dnagan sample", "faces")
    kinds = list(itertools.product(("plain", *sample.ATTRIBUTES), range(_PORTRAITS_OF_A_KIND)))
    for kind, number in kinds:
        portrait = Image.fromarray(_aligned_drawing([kind], random))
        portrait.save(folder / "faces" / f"{kind.lower()}_{number}.png")
    return counts | {"faces to edit": len(kinds)}


def _drawn(split: str, names: Sequence[str], seed: int) -> Iterator[_Labelled]:
    random = generator(seed, "dnagan sample", split)
    rows = sample.sample_labels(_SAMPLE_COUNTS[split], len(names), random)
    for number, labels in enumerate(rows, start=1):
        present = list(itertools.compress(names, labels > 0))
        yield f"{number:06}.png", _aligned_drawing(present, random), labels


def _aligned_drawing(attributes: Sequence[str], random: np.random.Generator) -> Array:
    face = sample.draw_face(attributes, random)
    return align(face.pixels, face.landmarks, _SAMPLE_SIZE)


def _write(folder: Path, names: Sequence[str], faces: Iterator[_Labelled]) -> int:
    """Writes the records, and a list of exactly those."""
    written: dict[str, Array] = {}

    def record(name: str, pixels: Array, labels: Array) -> dict[str, bytes | int]:
        written[name] = labels
        return records.face_record(name, pixels, dict(zip(names, labels.tolist(), strict=True)))

    (folder / records.RECORD_FOLDER).mkdir(parents=True)
    for number, first in enumerate(faces):
        shard = itertools.chain([first], itertools.islice(faces, records.RECORDS_PER_FILE - 1))
        path = folder / records.RECORD_FOLDER / f"{number:03}.tfrecords"
        write_records(path, itertools.starmap(record, shard))
    listed = annotations.AttributeList(tuple(names), written)
    annotations.write_attributes(folder / records.ATTRIBUTE_FILE, listed)
    return len(written)
