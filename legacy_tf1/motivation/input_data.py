"""The original's batch reader."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lockstep_common.errors import InputError
from lockstep_common.motivation.arrays import with_class_counts
from lockstep_common.motivation.examples import read_examples
from lockstep_common.motivation.settings import Settings
from lockstep_common.tensors import Array

BATCH_ORDER = ("actions", "scenes", "motivations", "ac_labels", "sc_labels", "mc_labels")
"""The order of `input_data`'s arrays and of `placeholder_inputs`."""


def input_data(
    filename: str | Path,
    batch_size: int,
    start_pos: int = -1,
    shuffle: bool = False,
    data_dir: str | Path = ".",
    classes: Mapping[str, int] | None = None,
) -> tuple[Array, Array, Array, Array, Array, Array, int, list[str]]:
    """Returns actions, scenes, motivations, their labels in that order, the next start and the
    paths.

    With `shuffle` or a negative start, the batch is a fresh sample without replacement. Otherwise
    it is the lines from `start_pos` on, fewer at the list's end. The next start is -1 when there is
    none. The files are read once.
    """
    classes = classes or with_class_counts(Settings(data_dir=str(data_dir))).classes
    examples = read_examples(Path(filename), Path(data_dir), classes)
    total = len(examples)
    if shuffle or start_pos < 0:
        places, next_start = np.random.permutation(total)[:batch_size], -1
    elif start_pos < total:
        end = start_pos + batch_size
        places, next_start = np.arange(start_pos, min(end, total)), end if end < total else -1
    else:
        raise InputError(f"{filename} lists {total} examples. Give a start_pos below that.")
    batch = examples.take(places)
    actions, scenes, motivations, *labels = (batch[name] for name in BATCH_ORDER)
    paths = [examples.images[place] for place in places]
    return actions, scenes, motivations, labels[0], labels[1], labels[2], next_start, paths
