"""The original's three .npz files: the sentence vectors and their cluster labels."""

import contextlib
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from lockstep_common.errors import InputError, listing
from lockstep_common.motivation.vectors import StoredVectors, blocks_of
from lockstep_common.npz import Header, NpzFile, add_blocks
from lockstep_common.tensors import Array, TensorInfo

VECTORS_FILE = "skipthoughts.npz"
LABEL_FILES = {"sc": "clusters_100.npz", "ac": "clusters_100.npz", "mc": "clusters_256.npz"}
"""The names stay whatever the class counts are."""
VECTOR_KEYS = {"sc": "s", "ac": "a", "mc": "m"}


def read_vectors(path: Path) -> dict[str, StoredVectors]:
    """Each head's vectors, `[rows, width]`."""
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
    """Each head's labels as stored, `[rows]`. They may be floats, and are not checked yet."""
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
