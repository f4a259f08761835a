"""The tutorials' MNIST reader. It reads the four files from a folder, and downloads nothing."""

import collections
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from lockstep_common.tensors import Array

Datasets = collections.namedtuple("Datasets", "train validation test")


class DataSet:
    def __init__(
        self,
        images: Array,
        labels: Array,
        one_hot: bool = False,
        dtype: Any = tf.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        # The reader reseeded NumPy, so scripts that seed TensorFlow got the same batches.
        np.random.seed(tf.get_seed(seed)[seed is not None])
        images = images.reshape(-1, images.shape[1] * images.shape[2]) if reshape else images
        is_float = tf.as_dtype(dtype) == tf.float32
        self._images = images.astype(np.float32) * (1 / 255) if is_float else images
        self._labels, self._num_examples = labels, len(images)
        self._epochs_completed = self._index_in_epoch = 0

    images = property(lambda self: self._images)
    labels = property(lambda self: self._labels)
    num_examples = property(lambda self: self._num_examples)
    epochs_completed = property(lambda self: self._epochs_completed)

    def next_batch(self, batch_size: int, shuffle: bool = True) -> tuple[Array, Array]:
        """Returns the next rows. A batch at the end of an epoch is filled from the next."""
        if shuffle and not self._epochs_completed and not self._index_in_epoch:
            self._shuffle()
        images, labels = self._take(batch_size)
        if len(images) == batch_size:
            return images, labels
        self._epochs_completed, self._index_in_epoch = self._epochs_completed + 1, 0
        if shuffle:
            self._shuffle()
        more_images, more_labels = self._take(batch_size - len(images))
        return np.concatenate([images, more_images]), np.concatenate([labels, more_labels])

    def _take(self, count: int) -> tuple[Array, Array]:
        rows = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch += count
        return self._images[rows], self._labels[rows]

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._images, self._labels = self._images[order], self._labels[order]


def read_data_sets(
    train_dir: str,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = tf.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str = "",
) -> Datasets:
    if fake_data:
        raise ValueError("read_data_sets(fake_data=True) is not supplied. Give it MNIST's files.")

    def read(part: str) -> tuple[Array, Array]:
        images = _read_idx(Path(train_dir, f"{part}-images-idx3-ubyte.gz"))[..., None]
        labels = _read_idx(Path(train_dir, f"{part}-labels-idx1-ubyte.gz"))
        return images, np.eye(10)[labels] if one_hot else labels

    (images, labels), test = read("train"), read("t10k")
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size must lie between 0 and {len(images)}.")
    train = images[validation_size:], labels[validation_size:]
    parts = (train, (images[:validation_size], labels[:validation_size]), test)
    return Datasets(*(DataSet(*part, one_hot, dtype, reshape, seed) for part in parts))


def _read_idx(path: Path) -> Array:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing. Put MNIST's four .gz files in that folder.")
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">i4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
