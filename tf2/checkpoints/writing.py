"""Writing variables as a name-based or an object-based checkpoint."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from lockstep_common.checkpoints.names import NAME_MAP_EDGE
from lockstep_common.files import reporting_write_errors
from tf2.checkpoints.transposed import saveable


def write_tf1(prefix: Path, variables: Mapping[str, tf.Variable]) -> None:
    """A checkpoint that `tf.train.Saver` restores."""
    names = sorted(variables)
    with reporting_write_errors(tf.errors.OpError, prefix):
        tf.raw_ops.SaveV2(
            prefix=str(prefix),
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            tensors=[tf.convert_to_tensor(variables[name]) for name in names],
        )


def write_tf2(prefix: Path, variables: Mapping[str, tf.Variable], model: tf.Module | None) -> None:
    """A checkpoint that `tf.train.Checkpoint(model=model)` restores.

    The name map is attached first, so the keys follow the TF1 names and stay the same however
    the model's classes are rearranged.
    """
    root = tf.train.Checkpoint(**{NAME_MAP_EDGE: {n: saveable(v) for n, v in variables.items()}})
    if model is not None:
        root.model = model
    with reporting_write_errors(tf.errors.OpError, prefix):
        root.write(str(prefix))
