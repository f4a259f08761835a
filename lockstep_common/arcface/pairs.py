"""Pairs of faces to verify, from a `.bin` file or from a list of image files."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lockstep_common import console
from lockstep_common.arcface.bin_file import Spooled, read_bin
from lockstep_common.arcface.records import encoded_face
from lockstep_common.arcface.settings import EvaluationOptions
from lockstep_common.arcface.verification import FOLDS
from lockstep_common.errors import InputError
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.guard import note_inputs
from lockstep_common.formats.image_names import ImageFolder, is_image_name
from lockstep_common.formats.tables import Table, number_in, read_table, split_off_path
from lockstep_common.tensors import Array

_VERDICTS = {
    **dict.fromkeys((1.0, "true", "yes", "same"), True),
    **dict.fromkeys((0.0, -1.0, "false", "no", "different"), False),
}
_VERDICT_HEADING = re.compile(r"(is[ _]?)?(same|match)([ _]person)?|label|target", re.IGNORECASE)
_ROW = "two image paths and 1 (same person) or 0, or a row of LFW's pairs.txt"


class Face(NamedTuple):
    source: Path | bytes | Spooled
    origin: str

    def encoded(self, resize: bool) -> bytes:
        source = self.source if isinstance(self.source, Path) else bytes(self.source)
        return encoded_face(source, self.origin, resize=resize)


@dataclasses.dataclass(frozen=True)
class Pairs:
    faces: list[Face]
    """The two of a pair are adjacent."""
    same: Array
    resize: bool

    def batches(self, size: int) -> Iterator[list[bytes]]:
        for first in range(0, len(self.faces), size):
            faces = self.faces[first : first + size]
            yield [face.encoded(self.resize) for face in faces]


_Pair = tuple[Face, Face, bool]


def read_pairs(options: EvaluationOptions) -> Pairs:
    """Reads every image once, so that a bad one is named before any is embedded."""
    path, bad = Path(options.datasets), BadItems(options.skip_bad)
    note_inputs(path)
    is_bin = path.suffix.lower() == ".bin"
    listed = _read_bin(path) if is_bin else _read_list(path, options.images, bad)
    faces, same = [], []
    for first, second, verdict in listed:
        with bad.guard():
            for face in (first, second):
                face.encoded(options.resize)
            faces += [first, second]
            same.append(verdict)
    bad.conclude(len(same), path)
    if len(same) < FOLDS or len(set(same)) < 2:
        raise InputError(
            f"{path} has {sum(same)} pairs of one person and {len(same) - sum(same)} of two. "
            f"Verification needs both kinds, and at least {FOLDS} pairs in all."
        )
    return Pairs(faces, np.array(same, bool), options.resize)


def _read_bin(path: Path) -> Iterator[_Pair]:
    images, same = read_bin(path)
    faces = [Face(data, f"{path}, image {n}") for n, data in enumerate(images, start=1)]
    return zip(faces[::2], faces[1::2], same, strict=True)


def _read_list(path: Path, images: str, bad: BadItems) -> Iterator[_Pair]:
    table = read_table(path, _is_data, _ROW, bad)
    folder = ImageFolder(Path(images or path.parent), any_suffix=True)
    for line, cells in table.preamble:
        if len(cells) > 2 and any(map(_are_numbers, cells)):
            console.notice(f"{path}, line {line}: is not a pair, so it is taken as a heading.")
    for line, cells in table.rows:
        with bad.guard(f"{path}, line {line}"):
            *names, verdict = _plain(cells) or _among_other_cells(cells, table)
            first, second = (folder.find(str(name)) for name in names)
            note_inputs(first, second)
            place = f"({path}, line {line})"
            yield Face(first, f"{first} {place}"), Face(second, f"{second} {place}"), bool(verdict)


def _is_data(cells: list[str]) -> bool:
    if cells[0].startswith("#"):
        return False
    has_verdict = any(_verdict(cell) is not None for cell in cells)
    return _plain(cells) is not None or (sum(map(is_image_name, cells)) == 2 and has_verdict)


def _plain(cells: list[str]) -> tuple[str, str, bool] | None:
    match [cell for cell in cells if cell]:
        case [name, first, second] if _are_numbers(first, second) and not is_image_name(name):
            return _lfw_path(name, first), _lfw_path(name, second), True
        case [name, first, other, second] if _are_numbers(first, second):
            if not (is_image_name(name) or is_image_name(other)):
                return _lfw_path(name, first), _lfw_path(other, second), name == other
        case [first, second, last] if _are_paths(first, second) and _verdict(last) is not None:
            return first, second, bool(_verdict(last))
        case [lead, first, second] if _are_paths(first, second) and _verdict(lead) is not None:
            return first, second, bool(_verdict(lead))
    return None


def _among_other_cells(cells: list[str], table: Table) -> tuple[str, str, bool]:
    """Reads a row that has further columns, or whose paths hold unquoted spaces."""
    header = table.preamble[-1].cells if table.preamble else []
    first, second = filter(is_image_name, cells)
    named = [c for c, name in zip(cells, header, strict=False) if _VERDICT_HEADING.fullmatch(name)]
    if table.is_spaced and not (named and len(cells) == len(header)):
        is_last = not is_image_name(cells[-1])
        first, rest = split_off_path(cells if is_last else cells[1:])
        second, rest = split_off_path(rest)
        named = rest if is_last else cells[:1]
    verdicts = [found for cell in named or cells if (found := _verdict(cell)) is not None]
    if len(verdicts) != 1:
        raise InputError(
            f"cannot tell which of {cells} says whether they show one person. Give three columns, "
            "or a header row with a column named same."
        )
    return first, second, verdicts[0]


def _verdict(cell: str) -> bool | None:
    number = number_in(cell)
    return _VERDICTS.get(cell.lower() if number is None else number)


def _are_paths(*cells: str) -> bool:
    """Returns whether each cell has a file suffix, which a header such as `a,b,same` lacks."""
    return all(Path(cell).suffix for cell in cells)


def _are_numbers(*cells: str) -> bool:
    return all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in cells)


def _lfw_path(name: str, number: str) -> str:
    return f"{name}/{name}_{int(number):04}.jpg"
