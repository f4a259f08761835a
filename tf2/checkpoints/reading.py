"""Loads TF1 and TF2 checkpoints into variables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from lockstep_common.checkpoints.matching import match_some
from lockstep_common.checkpoints.stored import StoredCheckpoint
from tf2.checkpoints.name_map import layout_of


class _Reader:
    """TensorFlow's reader, which by itself refuses a partitioned variable in the V1 format."""

    def __init__(self, path: str) -> None:
        self._path, self._reader = path, tf.train.load_checkpoint(path)
        self.get_variable_to_shape_map = self._reader.get_variable_to_shape_map
        self.get_variable_to_dtype_map = self._reader.get_variable_to_dtype_map

    def get_tensor(self, key: str) -> Any:
        try:
            return self._reader.get_tensor(key)
        except tf.errors.UnimplementedError:
            dtype = self.get_variable_to_dtype_map()[key]
            return tf.raw_ops.RestoreV2(
                prefix=self._path, tensor_names=[key], shape_and_slices=[""], dtypes=[dtype]
            )[0].numpy()


def open_checkpoint(path: str | Path) -> StoredCheckpoint:
    """Opens a prefix, any one of its files, or its folder."""
    return StoredCheckpoint(path, _Reader)


def restore(checkpoint: StoredCheckpoint, variables: Mapping[str, tf.Variable]) -> None:
    """Fills all these variables. The checkpoint may hold more, such as optimizer state."""
    for name in match_some(checkpoint, layout_of(variables)):
        variables[name].assign(checkpoint[name])
