"""Writes tensors under plain names, which is what a TF1 checkpoint is."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from lockstep_common.formats.outputs import reporting_write_errors
from lockstep_common.tensors import Array


def save_tensors(prefix: str | Path, tensors: Mapping[str, Array | tf.Tensor]) -> None:
    names = list(tensors) or ["no_weights"]  # The op refuses an empty list.
    values = [tf.convert_to_tensor(tensors.get(name, False)) for name in names]
    with reporting_write_errors(tf.errors.OpError, Path(prefix).parent):
        tf.raw_ops.SaveV2(
            prefix=str(prefix),
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            tensors=values,
        )
