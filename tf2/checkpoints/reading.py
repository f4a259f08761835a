"""Loads TF1 and TF2 checkpoints into variables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from lockstep_common.checkpoints.matching import match_some
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.tensors import Array
from tf2.checkpoints.name_map import layout_of
from tf2.checkpoints.slices import Slice, scattered, stored_slices


class _Reader:
    """TensorFlow's reader, which by itself refuses some partitioned variables."""

    def __init__(self, path: str) -> None:
        self._path, self._reader = path, tf.train.load_checkpoint(path)
        self.get_variable_to_shape_map = self._reader.get_variable_to_shape_map
        self.get_variable_to_dtype_map = self._reader.get_variable_to_dtype_map

    def get_tensor(self, key: str) -> Any:
        try:
            return self._reader.get_tensor(key)
        except tf.errors.UnimplementedError:
            return self._restore(key, "")
        except (tf.errors.OpError, ValueError):
            slices = stored_slices(self._path)
            if not (names := scattered(slices).get(key)):
                raise
            return self._gathered({name: slices[name][0] for name in names})

    def _gathered(self, slices: dict[str, Slice]) -> Array:
        """Joins a tensor whose slices lie under several names."""
        name = next(iter(slices))
        shape = self.get_variable_to_shape_map()[name]
        whole = np.zeros(shape, self.get_variable_to_dtype_map()[name].as_numpy_dtype)
        for name, piece in slices.items():
            extents = ":".join(f"{start},{length}" for start, length in piece)
            place = tuple(slice(start, start + length) for start, length in piece)
            whole[place] = self._restore(name, " ".join([*map(str, shape), extents]))
        return whole

    def _restore(self, key: str, slice_spec: str) -> Any:
        dtype = self.get_variable_to_dtype_map()[key]
        return tf.raw_ops.RestoreV2(
            prefix=self._path, tensor_names=[key], shape_and_slices=[slice_spec], dtypes=[dtype]
        )[0].numpy()


def open_checkpoint(path: str | Path) -> StoredCheckpoint:
    """Opens a prefix, any one of its files, or its folder."""
    return StoredCheckpoint(path, _Reader)


def restore(checkpoint: StoredCheckpoint, variables: Mapping[str, tf.Variable]) -> None:
    """Fills all these variables. The checkpoint may hold more, such as optimizer state."""
    for name in match_some(checkpoint, layout_of(variables)):
        variables[name].assign(checkpoint[name])
