"""The HDF5 file of an image set, read and written a few images at a time."""

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import note_inputs
from lockstep_common.tensors import Array

TRAINING, QUERY, GALLERY = "bounding_box_train", "query", "bounding_box_test"
KEYS = ("image_data", "label", "pid", "cid", "id", "image_name")
_ADVICE = "Write it again with `lockstep prepare reid`."


class Entry(NamedTuple):
    name: str
    identity: int
    camera: int


class ImageSet:
    """Holds the small columns in memory and leaves the pixels on the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            if missing := [key for key in KEYS if not isinstance(file.get(key), h5py.Dataset)]:
                raise InputError(
                    f"{path} lacks the key {', '.join(missing)}; it has "
                    f"{listing(file, len(KEYS)) or 'none'}. {_ADVICE}"
                )
            pixels = file["image_data"]
            if pixels.ndim != 4 or pixels.shape[3] != 3 or pixels.dtype.kind not in "uif":
                raise InputError(
                    f"{path}: image_data is {pixels.dtype}{list(pixels.shape)}, but must be "
                    f"numbers of shape [images, height, width, 3]. {_ADVICE}"
                )
            if pixels.size == 0:
                raise InputError(f"{path} holds no images. {_ADVICE}")
            self._count: int = len(pixels)
            self.image_size: tuple[int, int] = pixels.shape[1:3]
            self.labels, self.identities, self.cameras = (
                self._whole_numbers(file, key) for key in ("label", "pid", "cid")
            )
            self.names = [_text(name) for name in self._column(file, "image_name")]

    def __len__(self) -> int:
        return self._count

    @property
    def num_classes(self) -> int:
        return int(self.labels.max() - self.labels.min() + 1)

    def read(self, batches: Iterable[Sequence[int] | Array]) -> Iterator[Array]:
        """Yields float32 RGB from 0 to 255 for each list of rows, in any order and with repeats."""
        with self._open() as file:
            pixels = file["image_data"]
            for rows in batches:
                yield np.stack([self._image(pixels, row) for row in rows], dtype=np.float32)

    def in_order(self, batch_size: int, rows: Array | None = None) -> Iterator[Array]:
        rows = np.arange(len(self)) if rows is None else rows
        return self.read(np.split(rows, range(batch_size, len(rows), batch_size)))

    def _open(self) -> h5py.File:
        if not self.path.is_file():
            others = sorted(other.name for other in self.path.parent.glob("*.h5"))
            hint = f"That folder holds {listing(others)}. " if others else ""
            raise InputError(
                f"There is no image set {self.path}. {hint}Check --dataset_dir, --set and "
                "--hd_data, or write it with `lockstep prepare reid`."
            )
        note_inputs(self.path)
        try:
            return h5py.File(self.path, "r")
        except OSError as error:
            raise InputError(
                f"{self.path} is not an HDF5 file, or is cut off ({error}). {_ADVICE}"
            ) from None

    def _column(self, file: h5py.File, key: str) -> Array:
        if file[key].shape not in ((len(self),), (len(self), 1)):
            raise InputError(
                f"{self.path}: {key} has shape {file[key].shape}, but there are {len(self)} "
                f"images and each needs one value. {_ADVICE}"
            )
        return np.ravel(file[key])

    def _whole_numbers(self, file: h5py.File, key: str) -> Array:
        values = self._column(file, key)
        if values.dtype.kind not in "uif" or not np.all(np.isfinite(values) & (values % 1 == 0)):
            raise InputError(f"{self.path}: {key} must hold whole numbers. {_ADVICE}")
        return values.astype(np.int64)

    def _image(self, pixels: h5py.Dataset, row: int) -> Array:
        try:
            image: Array = pixels[row]
        except OSError as error:
            raise InputError(f"{self.path}: image {row} is damaged ({error}). {_ADVICE}") from None
        if image.dtype.kind == "f" and not np.isfinite(image).all():
            raise InputError(f"{self.path}: image {row} holds NaN or infinity. {_ADVICE}")
        return image


def write_set(path: Path, size: tuple[int, int], images: Iterable[tuple[Entry, Array]]) -> int:
    """Streams uint8 images of this height and width to a file, and returns their number.

    The labels number the identities from 0.
    """
    entries: list[Entry] = []
    with _created(path) as file:
        shape = (*size, 3)
        pixels = file.create_dataset(
            "image_data", (0, *shape), np.uint8, maxshape=(None, *shape), chunks=(1, *shape)
        )
        for entry, image in images:
            entries.append(entry)
            pixels.resize(len(entries), axis=0)
            pixels[-1] = image
        identities = [entry.identity for entry in entries]
        columns: dict[str, Any] = {
            "label": np.unique(identities, return_inverse=True)[1],
            "pid": identities,
            "cid": [entry.camera for entry in entries],
            "id": range(len(entries)),
        }
        for key, values in columns.items():
            file[key] = np.array(values, np.int64).reshape(-1, 1)
        names = [entry.name.encode(errors="replace") for entry in entries]
        file["image_name"] = np.array(names, np.bytes_).reshape(-1, 1)
    return len(entries)


def replace_labels(path: Path, labels: Array) -> None:
    with h5py.File(path, "r+") as file:
        file["label"][:, 0] = labels


@contextlib.contextmanager
def _created(path: Path) -> Iterator[h5py.File]:
    """Creates an HDF5 file without write caches.

    A full disk raises `OSError`. With data left in its caches, HDF5 would crash instead.
    """
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_cache(0, 0, 0, 0)
    access.set_sieve_buf_size(0)
    file = h5py.File(h5py.h5f.create(os.fsencode(path), fapl=access))
    try:
        yield file
    except BaseException:
        with contextlib.suppress(OSError, RuntimeError):
            file.close()
        raise
    try:
        file.close()
    except RuntimeError as error:
        raise OSError(errno.ENOSPC, str(error)) from error


def _text(name: object) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)
