"""Feeds and traces: flat `.npz` files that are read and written one tensor at a time."""

import contextlib
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from lockstep_common.errors import InputError
from lockstep_common.files import staged_file
from lockstep_common.tensors import Array
from lockstep_common.versioned import check_version

FORMAT_VERSION = 1
VERSION_KEY = "meta/format_version"
PROGRAM_KEY = "meta/program"

_READ_ERRORS = (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


class ArrayFile(Mapping[str, Array]):
    """An `.npz` file in the order it was written. Pickled objects are refused."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        try:
            self._archive = zipfile.ZipFile(self.path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        except zipfile.BadZipFile:
            raise InputError(f"{path} is cut off or not an .npz file. Write it again.") from None
        self._members = {name.removesuffix(".npy"): name for name in self._archive.namelist()}
        if VERSION_KEY in self:
            check_version(int(self[VERSION_KEY]), FORMAT_VERSION, self.path)

    def __getitem__(self, key: str) -> Array:
        try:
            with self._archive.open(self._members[key]) as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        except _READ_ERRORS as error:
            raise InputError(
                f"{self.path}: {key} is not a readable array ({error}). Write the file again."
            ) from error

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def group(self, prefix: str) -> dict[str, Array]:
        return {key.removeprefix(prefix): self[key] for key in self if key.startswith(prefix)}

    def close(self) -> None:
        self._archive.close()


@contextlib.contextmanager
def writing_trace(path: Path, program: str) -> Iterator[Callable[[str, Array], None]]:
    """Yields a function that adds one array. The file appears when the block has succeeded."""
    with staged_file(path) as staged, zipfile.ZipFile(staged, "w") as archive:

        def add(key: str, value: Array) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)

        add(VERSION_KEY, np.asarray(FORMAT_VERSION))
        add(PROGRAM_KEY, np.asarray(program))
        yield add
