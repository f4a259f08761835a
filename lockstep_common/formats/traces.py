"""Feeds and traces: flat `.npz` files that are read and written one tensor at a time."""

import contextlib
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_output_file, holding
from lockstep_common.formats.npz import NpzFile, add_array
from lockstep_common.formats.outputs import staged_file
from lockstep_common.formats.versioned import check_version
from lockstep_common.tensors import Array

FORMAT_VERSION = 1
VERSION_KEY = "meta/format_version"
PROGRAM_KEY = "meta/program"


class ArrayFile(NpzFile):
    """A feed or a trace, in a format that this release knows."""

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        if VERSION_KEY in self:
            version = self[VERSION_KEY]
            if version.shape or version.dtype.kind not in "iu":
                raise InputError(f"{path}: {VERSION_KEY} is not a number. Write the file again.")
            check_version(int(version), FORMAT_VERSION, self.path)

    def group(self, prefix: str) -> dict[str, Array]:
        return {key.removeprefix(prefix): self[key] for key in self if key.startswith(prefix)}


@contextlib.contextmanager
def writing_trace(path: Path, program: str) -> Iterator[Callable[[str, Array], None]]:
    """Yields a function that adds one array. The file appears when the block has succeeded."""
    with staged_file(path) as staged, zipfile.ZipFile(staged, "w") as archive:

        def add(key: str, value: Array) -> None:
            add_array(archive, key, np.asarray(value))

        add(VERSION_KEY, np.asarray(FORMAT_VERSION))
        add(PROGRAM_KEY, np.asarray(program))
        yield add


def check_trace_path(path: Path, force: bool) -> None:
    """Raises if a trace would replace an input or, without `force`, anything but a trace."""
    check_output_file(path, force, holding(PROGRAM_KEY.encode()))
