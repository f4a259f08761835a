"""Writes a checkpoint's tensors to an `.npz` or `.h5` file, one at a time."""

import zipfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from lockstep_common import console
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import listing
from lockstep_common.formats.npz import add_array
from lockstep_common.formats.outputs import staged_file
from lockstep_common.tensors import Array

FORMAT_VERSION = 1
SUFFIXES = (".npz", ".h5", ".hdf5")


def write_archive(path: Path, checkpoint: StoredCheckpoint, sources: Mapping[str, str]) -> None:
    """Writes an archive. `sources` maps each name to write to the checkpoint's tensor for it."""
    write = _write_npz if path.suffix.lower() == ".npz" else _write_h5
    with staged_file(path) as staged:
        write(staged, checkpoint, sources)


def _write_npz(path: Path, checkpoint: StoredCheckpoint, sources: Mapping[str, str]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        # Here and not in an entry, so that the keys are the tensors and nothing else.
        archive.comment = f"lockstep format_version {FORMAT_VERSION}".encode()
        for name, source in _announced(checkpoint, sources):
            add_array(archive, name, _plain(checkpoint[source]))


def _write_h5(path: Path, checkpoint: StoredCheckpoint, sources: Mapping[str, str]) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for name, source in _announced(checkpoint, sources):
            dataset = file.create_dataset(_h5_path(name, sources), data=_plain(checkpoint[source]))
            dataset.attrs["name"] = name


def _h5_path(name: str, names: Collection[str]) -> str:
    """Returns the HDF5 path for a tensor's name.

    A dataset has no members, so `x/kernel/Adam` lies beside `x/kernel` as `kernel%2FAdam`.
    """
    parts = name.split("/")
    for index, part in enumerate(parts):
        if part in ("", ".") or "/".join(parts[: index + 1]) in names:
            start = max(0, index - 1) if part in ("", ".") else index
            return "/".join([*parts[:start], "%2F".join(parts[start:])])
    return name


def _announced(
    checkpoint: StoredCheckpoint, sources: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    if narrow := [
        n for n, source in sources.items() if checkpoint.layout[source].dtype == "bfloat16"
    ]:
        console.notice(f"{listing(narrow)}: bfloat16 is written as float32, which loses nothing.")
    yield from console.progress(sources.items(), unit="tensor")


def _plain(value: Array) -> Array:
    """Converts a value to a type that any reader knows without pickle."""
    if value.dtype == object:
        return value.astype(bytes)
    return value.astype(np.float32) if value.dtype.name == "bfloat16" else value
