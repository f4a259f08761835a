"""Measures by how much each fast path of `tf2.speed` shortens each program's training step.

Usage: python -m benchmarks.fast_paths [PROGRAM...]

The step is traced once with all paths and once without each, and those traces take turns.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmarks.workloads import WORKLOADS, settings_of, write_data
from lockstep_common import console
from lockstep_common.checkpoints.record import Position
from tf2.training.entry import trainer_class

_TURNS = 9


def gains(name: str, folder: Path) -> Iterator[tuple[str, str, float, float, str]]:
    trainer_type = trainer_class(name)
    import tensorflow as tf

    from tf2.speed.choice import VARIABLE
    from tf2.training.distribution import distribute

    write_data(name, folder / "data")
    settings = settings_of(name, folder / "data", folder / "run", {})
    trainer = trainer_type.create(trainer_type.program.settings_with_data(settings))
    trainer.name_map()
    batch, steps = next(trainer.batches(Position())), {}
    for off in ("", *WORKLOADS[name].fast_paths):
        steps[off] = distribute(
            tf.distribute.get_strategy(), lambda b: trainer.step(b).outputs, trainer.batch_spec()
        )
        with mock.patch.dict(os.environ, {VARIABLE: off}):
            steps[off](batch)
    seconds: dict[str, list[float]] = {off: [] for off in steps}
    for off in [*steps] * _TURNS:
        start = time.perf_counter()
        steps[off](batch)
        seconds[off].append(time.perf_counter() - start)
    on = statistics.median(seconds.pop(""))
    for path, without in ((path, statistics.median(found)) for path, found in seconds.items()):
        yield name, path, on, without, f"{without / on - 1:.0%}"


if __name__ == "__main__":
    rows = []
    for program in sys.argv[1:] or WORKLOADS:
        with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
            rows += gains(program, Path(scratch))
    console.say(console.table(rows, ("program", "fast path", "on, s", "off, s", "gain")))
