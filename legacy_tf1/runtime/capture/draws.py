"""Sees what a call's random ops draw, also in branches and loops, where nothing can be fetched."""

import collections
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from lockstep_common.tensors import Array

_DUMP = re.compile(r".*_DebugIdentity_(\d+)(?:-(\d+))?")


def run_watching(
    run: Callable[[Any], list[Any]], draws: Sequence[Any]
) -> tuple[list[Any], dict[str, list[Array]]]:
    """Returns the results of `run(watches)`, and the values of each op in the order it drew."""
    if not draws:
        return run(None), {}
    with tempfile.TemporaryDirectory(prefix="lockstep-") as folder:
        watches = tf.RunOptions()
        for op in draws:
            watches.debug_options.debug_tensor_watch_opts.add(
                node_name=op.name, debug_ops=["DebugIdentity"], debug_urls=[f"file://{folder}"]
            )
        watches.debug_options.reset_disk_byte_usage = True
        results = run(watches)
        dumps = filter(None, (_DUMP.fullmatch(str(file)) for file in Path(folder).rglob("*")))
        drawn = collections.defaultdict(list)
        for dump in sorted(dumps, key=lambda dump: (int(dump[1]), int(dump[2] or 0))):
            if Path(dump.string).is_file():
                (value,) = tf.Event.FromString(Path(dump.string).read_bytes()).summary.value
                drawn[value.node_name.partition(":")[0]].append(tf.make_ndarray(value.tensor))
    return results, dict(drawn)
