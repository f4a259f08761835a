"""Reads and writes a data folder's sentence vectors, cluster labels and class names."""

import contextlib
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from lockstep_common.errors import InputError, listing
from lockstep_common.formats.npz import Header, NpzFile, add_blocks
from lockstep_common.formats.versioned import read_versioned, write_versioned
from lockstep_common.motivation.settings import HEADS, Settings
from lockstep_common.tensors import Array, TensorInfo

FORMAT_VERSION = 1
FILE = "classes.json"


def write_class_names(folder: Path, names: Mapping[str, Sequence[str]]) -> None:
    """Writes each head's class names. A class that no row has gets an empty name."""
    write_versioned(folder / FILE, FORMAT_VERSION, {"program": "motivation", "names": names})


def read_class_names(folder: Path) -> dict[str, list[str]]:
    """Reads each head's class names. The original's data have none."""
    path = folder / FILE
    if not path.exists():
        return {}
    names = read_versioned(path, FORMAT_VERSION).get("names")
    if not isinstance(names, dict) or not all(isinstance(names.get(h), list) for h in HEADS):
        raise InputError(f"{path} lacks a head's class names. Prepare the data again.")
    return {head: [str(name) for name in names[head]] for head in HEADS}


def with_class_counts(settings: Settings) -> Settings:
    folder = Path(settings.data_dir)
    counts = {f"{head}_classes": len(names) for head, names in read_class_names(folder).items()}
    return settings.adopt(counts, str(folder / FILE))


_ROWS_PER_BLOCK = 512


class StoredVectors:
    """Indexing with row numbers reads those rows as float32. Opening it checks every row once."""

    def __init__(self, archive: NpzFile, key: str) -> None:
        header, offset = archive.header(key), archive.plain_offset(key)
        self.shape, self._dtype, self._offset = header.shape, header.dtype, offset or 0
        # Compressed rows cannot be read at random, so they are unpacked into a temporary file.
        self._file: IO[bytes]
        self._file = tempfile.TemporaryFile() if offset is None else open(archive.path, "rb")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        finite = []
        for block in archive.blocks(key):
            finite.append(np.isfinite(_as_float32(block)).all(axis=1))
            if offset is None:
                self._file.write(block.tobytes())
        self.is_finite: Array = np.concatenate(finite)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Array) -> Array:
        found = np.empty((len(rows), self.shape[1]), self._dtype)
        with self._lock:
            for vector, row in zip(found, rows, strict=True):
                self._file.seek(self._offset + int(row) * vector.nbytes)
                vector[:] = np.frombuffer(self._file.read(vector.nbytes), self._dtype)
        return _as_float32(found)


def blocks_of(vectors: StoredVectors | Array, rows: Array) -> Iterator[Array]:
    for first in range(0, len(rows), _ROWS_PER_BLOCK):
        yield vectors[rows[first : first + _ROWS_PER_BLOCK]]


def _as_float32(values: Array) -> Array:
    with np.errstate(over="ignore"):  # The infinity is reported with its row.
        return values.astype(np.float32, copy=False)


VECTORS_FILE = "skipthoughts.npz"
LABEL_FILES = {"sc": "clusters_100.npz", "ac": "clusters_100.npz", "mc": "clusters_256.npz"}
"""The names stay whatever the class counts are."""
VECTOR_KEYS = {"sc": "s", "ac": "a", "mc": "m"}


def read_vectors(path: Path) -> dict[str, StoredVectors]:
    """Returns each head's vectors, `[rows, width]`."""
    with _opened(path, *VECTOR_KEYS.values()) as archive:
        headers = {key: archive.header(key) for key in VECTOR_KEYS.values()}
        for key, header in headers.items():
            if len(header.shape) != 2 or 0 in header.shape or header.dtype.kind not in "fiu":
                raise InputError(
                    f"{path}: {key} is {_described(header)}. Store numbers as [rows, width]."
                )
        if len({header.shape for header in headers.values()}) > 1:
            shapes = ", ".join(f"{key} {list(header.shape)}" for key, header in headers.items())
            raise InputError(
                f"{path} has arrays of different shapes: {shapes}. Give all three one."
            )
        return {head: StoredVectors(archive, key) for head, key in VECTOR_KEYS.items()}


def check_finite(vectors: Mapping[str, StoredVectors], row: int, path: Path) -> None:
    for head, stored in vectors.items():
        if not stored.is_finite[row]:
            raise InputError(
                f"row {row} of {VECTOR_KEYS[head]} in {path} holds NaN or infinity. "
                "Compute that vector again."
            )


def read_labels(folder: Path, rows: int) -> dict[str, Array]:
    """Returns each head's labels as stored, `[rows]`.

    They may be floats, and are not checked yet.
    """
    labels = {}
    for head, name in LABEL_FILES.items():
        with _opened(folder / name, head) as archive:
            array = archive[head]
        if array.shape not in ((rows,), (rows, 1), (1, rows)) or array.dtype.kind not in "fiu":
            raise InputError(
                f"{folder / name}: {head} is {_described(array)}, but {VECTORS_FILE} has {rows} "
                "rows. Store one class number for each row."
            )
        labels[head] = array.reshape(rows)
    return labels


def write_vectors(folder: Path, vectors: Mapping[str, StoredVectors | Array], rows: Array) -> None:
    """Copies these rows."""
    with zipfile.ZipFile(folder / VECTORS_FILE, "w") as archive:
        for head, source in vectors.items():
            shape = (len(rows), source.shape[1])
            add_blocks(archive, VECTOR_KEYS[head], shape, blocks_of(source, rows))


def write_labels(folder: Path, labels: Mapping[str, Array]) -> None:
    files: dict[str, dict] = {}
    for head, name in LABEL_FILES.items():
        files.setdefault(name, {})[head] = labels[head]
    for name, content in files.items():
        np.savez(folder / name, **content)


@contextlib.contextmanager
def _opened(path: Path, *keys: str) -> Iterator[NpzFile]:
    if not path.exists():
        raise InputError(
            f"Cannot read {path}: No such file. Check the path; "
            "`lockstep prepare motivation` writes a folder for --data_dir."
        )
    with contextlib.closing(NpzFile(path)) as archive:
        for key in keys:
            if key not in archive:
                raise InputError(
                    f"{path} has no array named {key}, only {listing(archive) or 'nothing'}. "
                    f"Write it with numpy.savez(path, {key}=…)."
                )
        yield archive


def _described(array: Array | Header) -> TensorInfo:
    return TensorInfo(array.shape, array.dtype.name)
