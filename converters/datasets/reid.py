"""HDF5 image sets from folders in the style of Market-1501.

Usage: lockstep prepare reid --images=MARKET_FOLDER --output=FOLDER [--label_noise=0.1]
"""

import dataclasses
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from converters.datasets.preparation import Prepared, PrepareOptions
from lockstep_common import console
from lockstep_common.cli.options import flag
from lockstep_common.errors import InputError
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.images import is_image_file, read_rgb
from lockstep_common.formats.outputs import staged_folder
from lockstep_common.reid import sample
from lockstep_common.reid.image_sets import (
    GALLERY,
    QUERY,
    TRAINING,
    Entry,
    ImageSet,
    replace_labels,
    write_set,
)
from lockstep_common.reid.naming import set_file
from lockstep_common.reid.retrieval import JUNK
from lockstep_common.reid.settings import HD_SIZE, Settings
from lockstep_common.runs.seeds import generator
from lockstep_common.tensors import Array

_SETS = (TRAINING, QUERY, GALLERY)
_NAME = re.compile(r"(-1|\d{1,9})_c(\d{1,9})", re.IGNORECASE)

_Pictures = Iterable[tuple[Entry, Image.Image]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(PrepareOptions):
    images: str = flag("", f"Folder that holds the folders {', '.join(_SETS)}, or some of them.")
    label_noise: float = flag(
        0.0, f"Also write {TRAINING}_<share>_<seed>, with this share of wrong labels.", minimum=0
    )
    train_image_height: int | None = flag(
        None, "Stored height: by default 256, or the sample's 32.", minimum=1, maximum=4096
    )
    train_image_width: int | None = flag(
        None, "Stored width: by default 128, or the sample's 16.", minimum=1, maximum=4096
    )
    hd_data: bool = flag(False, "Write the sets <set>_hd.h5, at 400×200.")
    num_classes: int = flag(sample.TRAINING_PEOPLE, "People in the sample's training.", minimum=1)
    sample_images: int = flag(sample.TRAINING_IMAGES, "Images in the sample's training.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_noise >= 1:
            raise InputError("--label_noise is a share below 1. For 10%, pass 0.1.")

    @property
    def size(self) -> tuple[int, int]:
        if self.hd_data:
            return HD_SIZE
        height, width = sample.STORED_SIZE if self.sample else Settings().image_size
        return self.train_image_height or height, self.train_image_width or width


def prepare(options: Options) -> Prepared:
    output, bad = Path(options.output), BadItems(options.skip_bad)
    sets = _sample_sets(options) if options.sample else _market_sets(options, bad)
    counts = {}
    with staged_folder(output, force=options.force) as staged:
        for name, pictures in sets.items():
            file = set_file(name, options.hd_data)
            counts[file] = write_set(staged / file, options.size, _resized(pictures, options.size))
            if counts[file] == 0:
                raise InputError(
                    f"{Path(options.images, name)} holds no usable image. Fill or remove it."
                )
        if options.label_noise:
            counts |= _write_noisy_set(staged, options)
    return Prepared(output, counts, bad.count)


def _sample_sets(options: Options) -> dict[str, _Pictures]:
    drawn = {
        TRAINING: sample.training_images(options.num_classes, options.sample_images, options.seed),
        QUERY: sample.query_images(options.seed),
        GALLERY: sample.gallery_images(options.seed),
    }
    return {
        name: ((_entry(Path(file)), image) for file, image in pictures)
        for name, pictures in drawn.items()
    }


def _market_sets(options: Options, bad: BadItems) -> dict[str, _Pictures]:
    if not options.images:
        raise InputError("Give --images, or --sample.")
    root = Path(options.images)
    folders = {folder.name.lower(): folder for folder in root.iterdir() if folder.is_dir()}
    if not set(_SETS) & set(folders):
        raise InputError(
            f"{root} holds none of the folders {', '.join(_SETS)}. Point --images at their parent."
        )
    if options.label_noise and TRAINING not in folders:
        raise InputError(f"--label_noise needs {root / TRAINING}, which is missing. Add it.")
    return {
        name: _read_folder(folders[name], bad, keep_junk=name != TRAINING)
        for name in _SETS
        if name in folders
    }


def _read_folder(folder: Path, bad: BadItems, keep_junk: bool) -> _Pictures:
    for file in filter(is_image_file, sorted(folder.iterdir())):
        with bad.guard():
            entry = _entry(file)
            if keep_junk or entry.identity != JUNK:
                yield entry, read_rgb(file)


def _entry(file: Path) -> Entry:
    match = _NAME.match(file.name)
    if not match:
        raise InputError(
            f"{file}: the name must start with identity and camera, as in "
            "0002_c1s1_000451_03.jpg. Rename it."
        )
    return Entry(file.name, identity=int(match[1]), camera=int(match[2]))


def _resized(pictures: _Pictures, size: tuple[int, int]) -> Iterator[tuple[Entry, Array]]:
    for entry, image in console.progress(pictures, unit="image"):
        yield entry, np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))


def _write_noisy_set(folder: Path, options: Options) -> dict[str, int]:
    clean = ImageSet(folder / set_file(TRAINING, options.hd_data))
    labels, classes = clean.labels, clean.num_classes
    # One image of the first class and one of the last stay, because the class count follows them.
    open_rows = np.setdiff1d(np.arange(len(labels)), [labels.argmin(), labels.argmax()])
    count = round(options.label_noise * len(labels))
    if classes < 2 or count > len(open_rows):
        raise InputError(
            f"{len(labels)} images of {classes} people are too few for "
            f"--label_noise={options.label_noise}. Lower it, or add images."
        )
    random = generator(options.seed, "label noise")
    rows = random.choice(open_rows, count, replace=False)
    labels[rows] = (labels[rows] + random.integers(1, classes, count)) % classes

    share = np.format_float_positional(options.label_noise)
    file = set_file(f"{TRAINING}_{share}_{options.seed}", options.hd_data)
    shutil.copyfile(clean.path, folder / file)
    replace_labels(folder / file, labels)
    return {file: len(labels), "wrong labels in it": count}
