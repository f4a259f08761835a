"""Saves a ported trainer without replacing any of its checkpoints."""

import re
from pathlib import Path

import tensorflow as tf


def save_next(checkpoint: tf.train.Checkpoint, folder: str | Path) -> str:
    """Writes the checkpoint under the number after the folder's highest, and returns its prefix.

    TensorFlow would count on from the one that was loaded, and so write over those that follow it.
    """
    names = (re.fullmatch(r"ckpt-(\d+)", file.stem) for file in Path(folder).glob("*.index"))
    highest = max((int(name[1]) for name in names if name), default=0)
    return tf.train.CheckpointManager(checkpoint, str(folder), max_to_keep=None).save(highest + 1)
