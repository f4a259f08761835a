"""The original's three .npz files: the sentence vectors and their cluster labels."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Array, TensorInfo

VECTORS_FILE = "skipthoughts.npz"
LABEL_FILES = {"sc": "clusters_100.npz", "ac": "clusters_100.npz", "mc": "clusters_256.npz"}
"""The names stay whatever the class counts are."""
VECTOR_KEYS = {"sc": "s", "ac": "a", "mc": "m"}

_READ_ERRORS = (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


def read_vectors(path: Path) -> dict[str, Array]:
    """Each head's vectors, float32 `[rows, width]`."""
    vectors = {}
    for head, key in VECTOR_KEYS.items():
        array = _read_array(path, key)
        if array.ndim != 2 or 0 in array.shape or array.dtype.kind not in "fiu":
            raise InputError(
                f"{path}: {key} is {_described(array)}. Store numbers as [rows, width]."
            )
        with np.errstate(over="ignore"):  # The infinity is reported with its row.
            vectors[head] = array.astype(np.float32, copy=False)
    if len({array.shape for array in vectors.values()}) > 1:
        shapes = ", ".join(f"{VECTOR_KEYS[h]} {list(array.shape)}" for h, array in vectors.items())
        raise InputError(f"{path} has arrays of different shapes: {shapes}. Give all three one.")
    return vectors


def check_finite(vectors: Mapping[str, Array], row: int, path: Path) -> None:
    for head, array in vectors.items():
        if not np.isfinite(array[row]).all():
            raise InputError(
                f"row {row} of {VECTOR_KEYS[head]} in {path} holds NaN or infinity. "
                "Compute that vector again."
            )


def read_labels(folder: Path, rows: int) -> dict[str, Array]:
    """Each head's labels as stored, `[rows]`. They may be floats, and are not checked yet."""
    labels = {}
    for head, name in LABEL_FILES.items():
        array = _read_array(folder / name, head)
        if array.shape not in ((rows,), (rows, 1), (1, rows)) or array.dtype.kind not in "fiu":
            raise InputError(
                f"{folder / name}: {head} is {_described(array)}, but {VECTORS_FILE} has {rows} "
                "rows. Store one class number for each row."
            )
        labels[head] = array.reshape(rows)
    return labels


def write_arrays(folder: Path, vectors: Mapping[str, Array], labels: Mapping[str, Array]) -> None:
    files: dict[str, dict] = {VECTORS_FILE: {VECTOR_KEYS[h]: v for h, v in vectors.items()}}
    for head, name in LABEL_FILES.items():
        files.setdefault(name, {})[head] = labels[head]
    for name, content in files.items():
        np.savez(folder / name, **content)


def _read_array(path: Path, key: str) -> Array:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            keys = list(archive)
            array = np.asarray(archive[key]) if key in keys else None
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path; "
            "`lockstep prepare motivation` writes a folder for --data_dir."
        ) from error
    except _READ_ERRORS as error:
        raise InputError(
            f"{path} is cut off or not an .npz file of numbers ({error}). Copy or write it again."
        ) from error
    if array is None:
        raise InputError(
            f"{path} has no array named {key}, only {listing(keys) or 'nothing'}. "
            f"Write it with numpy.savez(path, {key}=…)."
        )
    return array


def _described(array: Array) -> TensorInfo:
    return TensorInfo(array.shape, array.dtype.name)
