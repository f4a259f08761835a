"""Word records from images and their texts.

Usage: lockstep prepare ocr --images=FOLDER [--labels=TABLE] --output=FOLDER
"""

import dataclasses
import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from converters.datasets.ocr_labels import read_labels
from converters.datasets.preparation import Prepared, PrepareOptions
from lockstep_common import console
from lockstep_common.bad_items import BadItems
from lockstep_common.errors import InputError, listing
from lockstep_common.files import staged_folder
from lockstep_common.image_folder import ImageFolder
from lockstep_common.images import read_rgb
from lockstep_common.ocr import records, sample
from lockstep_common.ocr.settings import (
    ALPHABET,
    HEIGHT,
    MAX_WIDTH,
    PIXELS_PER_FRAME,
    check_alphabet,
)
from lockstep_common.options import flag
from lockstep_common.records import write_records
from lockstep_common.seeds import generator

_RECORDS_PER_FILE = 10_000
_SAMPLE_SIZES = {"train": 2048, "test": 256}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(PrepareOptions):
    images: str = flag("", "Folder that the table's paths start from. Default: the table's own.")
    labels: str = flag(
        "", "Table of path and text, or an MJSynth annotation file. Default: labels.* in --images."
    )
    alphabet: str = flag(ALPHABET, "The characters, in class order.")
    width: int = flag(
        0,
        "One stored width, as the original needs: pad or squeeze each word to it. 0 keeps its own.",
        minimum=0,
        maximum=MAX_WIDTH,
    )
    shuffle: bool = flag(False, "Shuffle the rows. Training mixes only five batches at a time.")


def prepare(options: Options) -> Prepared:
    check_alphabet(options.alphabet)
    output, bad = Path(options.output), BadItems(options.skip_bad)
    if options.sample:
        with staged_folder(output, force=options.force) as staged:
            counts = {
                f"{split} records": _write(staged / split, _sample(size, split, options), options)
                for split, size in _SAMPLE_SIZES.items()
            }
            ((picture, _),) = sample.sample_words(1, options.alphabet, options.seed, "picture")
            picture.save(staged / "word.png")
        return Prepared(output, counts)
    labels = _labels_file(options)
    with staged_folder(output, force=options.force, outdates=["words-*.tfrecord"]) as staged:
        count = _write(staged, _labelled(labels, options, bad), options)
        if count == 0:
            raise InputError(f"No row of {labels} is usable. Mend the faults named above.")
    return Prepared(output, {"records": count}, bad.count)


def _labels_file(options: Options) -> Path:
    if options.labels:
        return Path(options.labels)
    if not options.images:
        raise InputError("Give --labels and --images, or --sample.")
    found = sorted(f for f in Path(options.images).iterdir() if f.stem.lower() == "labels")
    if len(found) != 1:
        raise InputError(
            f"{options.images} has {listing(map(str, found)) or 'no file named labels.*'}. "
            "Name the table with --labels."
        )
    return found[0]


def _sample(size: int, split: str, options: Options) -> Iterator[dict[str, Any]]:
    for image, text in sample.sample_words(size, options.alphabet, options.seed, split):
        yield _record(image, text, options.alphabet, options.width or sample.STORED_WIDTH)


def _labelled(labels: Path, options: Options, bad: BadItems) -> Iterator[dict[str, Any]]:
    images = Path(options.images or labels.parent)
    rows: Iterable[Any] = read_labels(labels, images, bad)
    folder = ImageFolder(images)
    if options.shuffle:
        rows = list(rows)
        generator(options.seed, "rows").shuffle(rows)
    too_narrow = 0
    for row in console.progress(rows, unit="image"):
        with bad.guard(f"{labels}, line {row.line}"):
            image = read_rgb(folder.find(row.name))
            record = _record(image, row.text, options.alphabet, options.width)
            doubles = sum(a == b for a, b in itertools.pairwise(row.text))
            too_narrow += len(row.text) + doubles > record["width"] // PIXELS_PER_FRAME
            yield record
    if too_narrow:
        console.warn(
            f"Images too narrow for their text, which needs {PIXELS_PER_FRAME} pixels a "
            f"character: {too_narrow}. They are written, but teach nothing."
        )


def _record(image: Image.Image, text: str, alphabet: str, stored_width: int) -> dict[str, Any]:
    if not text:
        raise InputError("the text is empty. Fill it in.")
    if unknown := sorted(set(text) - set(alphabet)):
        names = listing(f"{c!r} ({unicodedata.name(c, 'unnamed')})" for c in unknown)
        raise InputError(f"{text!r} has {names}, which --alphabet lacks. Add it there.")
    width = max(round(image.width * HEIGHT / image.height), PIXELS_PER_FRAME)
    width = min(width, stored_width or MAX_WIDTH)
    pixels = np.zeros((HEIGHT, stored_width or width, 3), np.uint8)
    pixels[:, :width] = np.asarray(image.resize((width, HEIGHT), Image.Resampling.LANCZOS))
    return records.word_record(pixels, width, [alphabet.index(character) for character in text])


def _write(folder: Path, words: Iterator[dict[str, Any]], options: Options) -> int:
    folder.mkdir(exist_ok=True)
    count = 0
    for number, first in enumerate(words):
        shard = itertools.chain([first], itertools.islice(words, _RECORDS_PER_FILE - 1))
        count += write_records(folder / f"words-{number:05}.tfrecord", shard)
    records.describe(folder, options.alphabet)
    return count
