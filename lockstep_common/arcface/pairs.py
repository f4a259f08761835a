"""Pairs of faces to verify, from a `.bin` file or from a list of image files."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lockstep_common.arcface.bin_file import read_bin
from lockstep_common.arcface.faces import encoded_face
from lockstep_common.arcface.settings import EvaluationOptions
from lockstep_common.arcface.verification import FOLDS
from lockstep_common.errors import InputError
from lockstep_common.tables import read_table
from lockstep_common.tensors import Array

_VERDICTS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "same"), True),
    **dict.fromkeys(("0", "0.0", "-1", "false", "no", "different"), False),
}
_ROW = "two image paths and 1 (same person) or 0, or a row of LFW's pairs.txt"


class Face(NamedTuple):
    source: Path | bytes
    origin: str


@dataclasses.dataclass(frozen=True)
class Pairs:
    faces: list[Face]
    """The two of a pair are adjacent."""
    same: Array
    resize: bool

    def batches(self, size: int) -> Iterator[list[bytes]]:
        for first in range(0, len(self.faces), size):
            faces = self.faces[first : first + size]
            yield [encoded_face(*face, resize=self.resize) for face in faces]


def read_pairs(options: EvaluationOptions) -> Pairs:
    """Reads every image once, so that a bad one is named before any is embedded."""
    path = Path(options.datasets)
    if path.suffix.lower() == ".bin":
        images, same = read_bin(path)
        faces = [Face(data, f"{path}, image {n}") for n, data in enumerate(images, start=1)]
    else:
        faces, same = _read_list(path, Path(options.images or path.parent))
    for face in faces:
        encoded_face(*face, resize=options.resize)
    if len(same) < FOLDS or len(set(same)) < 2:
        raise InputError(
            f"{path} has {sum(same)} pairs of one person and {len(same) - sum(same)} of two. "
            f"Verification needs both kinds, and at least {FOLDS} pairs in all."
        )
    return Pairs(faces, np.array(same, bool), options.resize)


def _read_list(path: Path, folder: Path) -> tuple[list[Face], list[bool]]:
    table = read_table(path, lambda cells: _parse(cells) is not None, _ROW)
    for row in table.preamble:
        # A first pair with a mistyped verdict would otherwise pass for a header.
        if any(_is_file(folder / cell) for cell in row.cells[:2]):
            raise InputError(
                f"{path}, line {row.line}: expected {_ROW}, found {row.cells}. Correct the line."
            )
    faces, same = [], []
    for row in table.rows:
        parsed = _parse(row.cells)
        assert parsed is not None
        for name in parsed[:2]:
            file = folder / name.replace("\\", "/")
            faces.append(Face(file, f"{file} ({path}, line {row.line})"))
        same.append(parsed[2])
    return faces, same


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # A title can be too long for a file name.
        return False


def _parse(cells: list[str]) -> tuple[str, str, bool] | None:
    if not cells or cells[0].startswith("#"):
        return None
    match [cell for cell in cells if cell]:
        case [name, first, second] if _are_numbers(first, second):
            return _lfw_path(name, first), _lfw_path(name, second), True
        case [name, first, other, second] if _are_numbers(first, second):
            return _lfw_path(name, first), _lfw_path(other, second), name == other
        case [first, second, verdict] if _is_pair(first, second, verdict):
            return first, second, _VERDICTS[verdict.lower()]
        case [verdict, first, second] if _is_pair(first, second, verdict):
            return first, second, _VERDICTS[verdict.lower()]
    return None


def _is_pair(first: str, second: str, verdict: str) -> bool:
    """`a,b,same` is a header: a path has a suffix."""
    return verdict.lower() in _VERDICTS and all(Path(name).suffix for name in (first, second))


def _are_numbers(*cells: str) -> bool:
    return all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in cells)


def _lfw_path(name: str, number: str) -> str:
    return f"{name}/{name}_{int(number):04}.jpg"
