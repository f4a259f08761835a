"""Loading TF1 and TF2 checkpoints into variables."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from lockstep_common.checkpoints.matching import match_some
from lockstep_common.checkpoints.stored import StoredCheckpoint
from tf2.checkpoints.name_map import layout_of


def open_checkpoint(path: str | Path) -> StoredCheckpoint:
    """Opens a prefix, any one of its files, or its folder."""
    return StoredCheckpoint(path, tf.train.load_checkpoint)


def restore(checkpoint: StoredCheckpoint, variables: Mapping[str, tf.Variable]) -> None:
    """Fills all these variables. The checkpoint may hold more, such as optimizer state."""
    for name in match_some(checkpoint, layout_of(variables)):
        variables[name].assign(checkpoint[name])
