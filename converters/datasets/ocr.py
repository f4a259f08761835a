"""Word records from images and their texts.

Usage: lockstep prepare ocr --images=FOLDER [--labels=TABLE] --output=FOLDER
"""

import dataclasses
import itertools
import os
import re
import statistics
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from converters.datasets.preparation import Prepared, PrepareOptions
from lockstep_common import console
from lockstep_common.cli.options import flag
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.image_names import ImageFolder, is_image_name
from lockstep_common.formats.images import read_rgb
from lockstep_common.formats.outputs import staged_folder
from lockstep_common.formats.records import write_records
from lockstep_common.formats.tables import SNIFFED_LINES, Row, Table, read_table, split_off_path
from lockstep_common.ocr import records, sample
from lockstep_common.ocr.settings import (
    ALPHABET,
    HEIGHT,
    MAX_WIDTH,
    PIXELS_PER_FRAME,
    check_alphabet,
)
from lockstep_common.runs.seeds import generator

_TEXT_HEADERS = ("text", "label", "word", "words", "transcription", "identity", "gt")
_MJSYNTH_NAME = re.compile(r"\d+_(.+)_(\d+)\.\w+")


class LabelledImage(NamedTuple):
    line: int
    name: str
    """The image's path as the table spells it."""
    text: str


def read_labels(labels: Path, images: Path, bad: BadItems | None = None) -> Iterator[LabelledImage]:
    """Reads the head of the table at once, and the other rows as they are asked for."""
    bad = bad or BadItems()

    def is_file(cell: str) -> bool:
        return bool(cell) and os.path.isfile(images / cell)

    def path_column(cells: list[str]) -> int | None:
        by_name = (i for i, cell in enumerate(cells) if is_image_name(cell))
        by_file = (i for i, cell in enumerate(cells) if is_file(cell))
        return next(itertools.chain(by_name, by_file), None)

    def is_data(cells: list[str]) -> bool:
        place = path_column(cells)
        is_comment = cells[0].startswith("#") and (
            place == 0 or (cells[0] == "#" and len(cells) > 2)
        )
        return place is not None and (not is_comment or is_file(cells[0]))

    table = read_table(labels, is_data, "an image's path and its text", bad)
    header = _header(table)
    for row in table.preamble[:-1] if header else table.preamble:
        console.notice(f"{labels}, line {row.line}: names no image, so it is taken as a heading.")
    head, rows = list(itertools.islice(table.rows, SNIFFED_LINES)), table.rows
    if table.is_spaced and not (len(header) > 2 and len(head[0].cells) == len(header)):
        is_text_first = 2 * sum(is_image_name(row.cells[-1]) for row in head) > len(head)
        header, head = [], [_rejoined(row, is_text_first) for row in head]
        rows = (_rejoined(row, is_text_first) for row in table.rows)
    width = statistics.mode(max(len(row.cells), 2) for row in head)
    typical = next((row for row in head if len(row.cells) == width), head[0])
    name_column = path_column(typical.cells) or 0
    text_column = (
        None if _is_mjsynth(typical) else _text_column(header, typical, name_column, labels)
    )

    def labelled() -> Iterator[LabelledImage]:
        for row in itertools.chain(head, rows):
            if len(row.cells) > max(width, len(header)):
                bad.found(
                    f"{labels}, line {row.line}: {row.cells} has more fields than the other rows. "
                    "Put quotation marks round a text or path that holds the separator."
                )
                continue
            cells = dict(enumerate(row.cells))
            name = cells.get(name_column, "")
            text = _mjsynth_word(name) if text_column is None else cells.get(text_column, "")
            yield LabelledImage(row.line, name, unicodedata.normalize("NFC", text))

    return labelled()


def _rejoined(row: Row, is_text_first: bool) -> Row:
    """Joins a spaced row into two cells, although the path or the text holds spaces."""
    if is_text_first:
        return Row(row.line, [row.cells[0], " ".join(row.cells[1:])])
    path, rest = split_off_path(row.cells)
    return Row(row.line, [path, " ".join(rest)] if rest else [path])


def _mjsynth_word(name: str) -> str:
    match = _MJSYNTH_NAME.fullmatch(re.split(r"[/\\]", name)[-1])
    return match[1] if match else ""


def _is_mjsynth(row: Row) -> bool:
    """Returns whether this is one of MJSynth's annotation files.

    Its lines are `./2425/1/115_Lube_45484.jpg 45484`: the number is the word's in a lexicon.
    """
    match = _MJSYNTH_NAME.fullmatch(re.split(r"[/\\]", row.cells[0])[-1])
    return match is not None and row.cells[1:] in ([], [match[2]])


def _header(table: Table) -> list[str]:
    """Returns the names of the columns, if one of them is the text's."""
    names = [cell.casefold() for cell in table.preamble[-1].cells] if table.preamble else []
    return names if len(names) > 1 and set(names) & set(_TEXT_HEADERS) else []


def _text_column(header: list[str], first: Row, path_column: int, labels: Path) -> int:
    # A title such as "word list" can look like a header that puts the text on the path's column.
    named = [header.index(name) for name in _TEXT_HEADERS if name in header]
    if places := [place for place in named if place != path_column]:
        return places[0]
    others = [i for i, cell in enumerate(first.cells) if i != path_column and cell]
    if len(others) != 1:
        raise InputError(
            f"{labels}, line {first.line}: cannot tell which of {first.cells} is the text. "
            "Give two columns, path and text, or a header row with a column named text."
        )
    return others[0]


_RECORDS_PER_FILE = 10_000
_SAMPLE_SIZES = {"train": 2048, "test": 256}
_SHARDS = f"words-{'[0-9]' * 5}.tfrecord"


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
        shards = [f"{split}/{_SHARDS}" for split in _SAMPLE_SIZES]
        with staged_folder(output, force=options.force, outdates=shards) as staged:
            counts = {
                f"{split} records": _write(staged / split, _sample(size, split, options), options)
                for split, size in _SAMPLE_SIZES.items()
            }
            ((picture, _),) = sample.sample_words(1, options.alphabet, options.seed, "picture")
            picture.save(staged / "word.png")
        return Prepared(output, counts)
    labels = _labels_file(options)
    with staged_folder(output, force=options.force, outdates=[_SHARDS]) as staged:
        count = _write(staged, _labelled(labels, options, bad), options)
        if count == 0:
            raise InputError(f"No row of {labels} is usable. Fix the faults named above.")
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
