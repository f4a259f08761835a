"""Writes a checkpoint's tensors to an `.npz` or `.h5` file, one at a time."""

import zipfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import numpy as np

from lockstep_common import console
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import listing
from lockstep_common.formats.npz import add_array
from lockstep_common.formats.outputs import require_room, staged_file
from lockstep_common.tensors import Array

FORMAT_VERSION = 1
SUFFIXES = (".npz", ".h5", ".hdf5")
H5_OVERHEAD = 8192
"""Bytes for each tensor's header and groups, generously."""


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
            add_array(archive, name, _plain(name, checkpoint[source]))


def _write_h5(path: Path, checkpoint: StoredCheckpoint, sources: Mapping[str, str]) -> None:
    import h5py

    infos = [checkpoint.layout[source] for source in sources.values()]
    require_room(path.parent, sum(info.size * _width(info.dtype) + H5_OVERHEAD for info in infos))
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        for name, source in _announced(checkpoint, sources):
            dataset = file.create_dataset(
                _h5_path(name, sources), data=_plain(name, checkpoint[source])
            )
            dataset.attrs["name"] = name


def _h5_path(name: str, names: Collection[str]) -> str:
    """Returns the HDF5 path for a tensor's name.

    A dataset has no members, so `x/kernel/Adam` lies beside `x/kernel` as `kernel%2FAdam`.
    """
    if name == ".":  # HDF5's name for the file's own group.
        return "%2E"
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


def _width(dtype: str) -> int:
    return np.dtype({"string": "S8", "bfloat16": "float32"}.get(dtype, dtype)).itemsize


def _plain(name: str, value: Array) -> Array:
    """Converts a value to a type that any reader knows without pickle."""
    if value.dtype != object:
        return value.astype(np.float32) if value.dtype.name == "bfloat16" else value
    if any(text.endswith(b"\0") for text in value.flat):
        console.warn(f"{name}: this format drops the zero bytes that end its strings.")
    return value.astype(bytes)
