"""Where in the author's source each op of a captured graph was made."""

from pathlib import Path

import msgspec

from lockstep_common.formats.versioned import read_as, write_versioned

FILE, _VERSION = "origins.json", 1


class Frame(msgspec.Struct, frozen=True):
    place: str
    """A file and a line."""
    function: str


class Origin(msgspec.Struct, frozen=True):
    frames: tuple[Frame, ...]
    """The author's, from the outermost inwards."""
    library_call: str
    """The library's function that the innermost of them called."""

    @property
    def place(self) -> str:
        return self.frames[-1].place


class _Origins(msgspec.Struct):
    groups: list[tuple[Origin, list[str]]]


def write_origins(folder: Path, ops_by_origin: dict[Origin, list[str]]) -> None:
    content = _Origins(list(ops_by_origin.items()))
    write_versioned(folder / FILE, _VERSION, msgspec.to_builtins(content))


def read_origins(folder: Path) -> dict[str, Origin]:
    """Returns them by op. A capture of version 1 has none."""
    groups = read_as(_Origins, folder / FILE, _VERSION).groups if (folder / FILE).exists() else []
    return {op: origin for origin, ops in groups for op in ops}
