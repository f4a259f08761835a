"""Face records from one folder per identity, or from MXNet RecordIO.

Usage: lockstep prepare arcface (--images=FOLDER | --rec=FILE) --output=FOLDER
"""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from converters.datasets.arcface_recordio import RecordFile
from converters.datasets.preparation import Prepared, PrepareOptions
from lockstep_common import console
from lockstep_common.arcface import records, sample
from lockstep_common.arcface.bin_file import write_bin
from lockstep_common.arcface.records import encoded_face
from lockstep_common.arcface.settings import RESIZE_HELP
from lockstep_common.cli.options import flag
from lockstep_common.errors import InputError
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.images import is_image_file
from lockstep_common.formats.outputs import staged_folder
from lockstep_common.runs.seeds import generator

_LARGEST_LABEL = 2**24  # RecordIO stores a label as float32, which is exact up to here.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(PrepareOptions):
    images: str = flag("", "Folder that holds one folder of aligned faces per identity.")
    rec: str = flag("", "An MXNet .rec file, with its .idx beside it.")
    resize: bool = flag(False, RESIZE_HELP)
    shuffle: bool = flag(True, "Shuffle the faces. Training mixes only 10,000 at a time.")
    num_classes: int = flag(sample.IDENTITIES, "The most identities in --sample.", minimum=1)


def prepare(options: Options) -> Prepared:
    if [options.sample, bool(options.images), bool(options.rec)].count(True) != 1:
        raise InputError("Give one of --images, --rec and --sample.")
    output, bad = Path(options.output), BadItems(options.skip_bad)
    with staged_folder(output, force=options.force) as staged:
        if options.sample:
            counts = _write_sample(staged, options)
        elif options.rec:
            counts = _write(staged, _rec_faces(options, bad), options.rec)
        else:
            people = _identity_folders(Path(options.images))
            faces = _folder_faces(people, options, bad)
            counts = _write(staged, faces, options.images, [person.name for person in people])
    return Prepared(output, counts, bad.count)


def _write(
    folder: Path, faces: Iterable[tuple[bytes, int]], origin: str, names: Iterable[str] = ()
) -> dict[str, int]:
    labels = set()

    def noting_labels() -> Iterator[tuple[bytes, int]]:
        for jpeg, label in faces:
            labels.add(label)
            yield jpeg, label

    path = folder / records.RECORD_FILE
    count = records.write_faces(path, noting_labels())
    if count == 0:
        raise InputError(f"{origin} holds no usable face. Check it, and any faults named above.")
    records.describe(path, max(labels) + 1, list(names))
    return {"records": count, "classes": max(labels) + 1}


def _write_sample(folder: Path, options: Options) -> dict[str, int]:
    identities = min(options.num_classes, sample.IDENTITIES)
    counts = _write(folder, sample.training_faces(identities, options.seed), "The sample")
    images, same = sample.held_out_pairs(options.seed)
    write_bin(folder / "pairs.bin", images, same)
    for name, jpeg in zip(("a1", "a2", "b1"), images, strict=False):
        (folder / f"{name}.jpg").write_bytes(jpeg)
    return counts | {"held-out pairs": len(same)}


def _order(count: int, options: Options) -> Iterable[int]:
    order = (
        generator(options.seed, "faces").permutation(count) if options.shuffle else np.arange(count)
    )
    return console.progress(order, unit="image")


def _rec_faces(options: Options, bad: BadItems) -> Iterator[tuple[bytes, int]]:
    with open(options.rec, "rb") as file:
        rec = RecordFile(file)
        if not options.skip_bad:
            rec.check_end()
        keys = rec.image_keys()
        for index in _order(len(keys), options):
            with bad.guard():
                (label, *_), data = rec.read(keys[index])
                origin = f"{rec.path}, record {keys[index]}"
                if not (label.is_integer() and 0 <= label <= _LARGEST_LABEL):
                    raise InputError(f"{origin}: its label {label:g} is not a class. Correct it.")
                yield (
                    encoded_face(data, origin, resize=options.resize, otherwise="JPEG"),
                    int(label),
                )


def _identity_folders(root: Path) -> list[Path]:
    """Lists the folders that hold an image, in the order of their classes."""
    people = [
        entry
        for entry in sorted(root.iterdir())
        if entry.is_dir() and not entry.name.startswith(".") and _image_files(entry)
    ]
    if not people:
        raise InputError(f"{root} has no folder with images. Put each identity's in its own.")
    if loose := sum(map(is_image_file, root.iterdir())):
        console.warn(f"Images in {root} itself belong to no identity and are left out: {loose}.")
    return people


def _image_files(folder: Path) -> list[str]:
    files = (file for file in folder.rglob("*") if is_image_file(file))
    # A hidden folder, such as .ipynb_checkpoints, holds copies.
    return sorted(str(f) for f in files if "/." not in f"/{f.relative_to(folder).as_posix()}")


def _folder_faces(
    people: list[Path], options: Options, bad: BadItems
) -> Iterator[tuple[bytes, int]]:
    files = [(file, label) for label, person in enumerate(people) for file in _image_files(person)]
    for index in _order(len(files), options):
        file, label = files[index]
        with bad.guard():
            yield encoded_face(Path(file), resize=options.resize, otherwise="JPEG"), label
