"""Reads what a script calls a tensor from the line that made it."""

import linecache
import re
from typing import Any

from legacy_tf1.runtime.importing import is_library

_TARGETS = re.compile(r"""\s*(?:([\w.]+(?:\s*,\s*[\w.]+)*)\s*=(?!=)|["'](\w+)["']\s*:)""")


def name_in_source(tensor: Any) -> str | None:
    """Returns `labels` for `self.labels = tf.placeholder(…)`, or for `x, labels = get_next()`."""
    frames = [frame for frame in tensor.op.traceback if not is_library(frame.filename)]
    found = (
        _TARGETS.match(linecache.getline(frames[-1].filename, frames[-1].lineno))
        if frames
        else None
    )
    targets = (found[1] or found[2]).split(",") if found else []
    is_clear = len(targets) == len(tensor.op.outputs)
    return targets[tensor.value_index].strip().rpartition(".")[2] if is_clear else None
