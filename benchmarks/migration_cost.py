"""Gives `migrate`'s time and memory as the weights, the calls and a constant grow. It needs Linux.

Usage: python -m benchmarks.migration_cost [CASE...]

The memory is the peak of all its processes together, with shared pages counted once.
"""

import contextlib
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from lockstep_common import console

_SCRIPT = """
import numpy as np
import tensorflow as tf

random = np.random.RandomState(0)
ids = tf.placeholder(tf.int32, [None])
x = tf.gather(tf.constant(np.ones([{rows}, 256], "f").cumsum(1) / 256), ids)
for _ in range({layers}):
    x = tf.layers.dense(x, {width}, tf.tanh)
loss = tf.reduce_mean(tf.square(x - 0.1))
train = tf.train.AdamOptimizer(1e-4).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range({calls}):
        sess.run([train, loss], {{ids: random.randint({rows}, size=8)}})
    tf.train.Saver().save(sess, "./model")
"""


class Case(NamedTuple):
    width: int = 8
    layers: int = 2
    calls: int = 4
    rows: int = 8
    """Those of the constant, each of 1 KiB."""


CASES = {
    "tiny": Case(),
    "5M weights": Case(1000, 6),
    "50M weights": Case(1000, 51),
    "1,000 calls": Case(calls=1000),
    "10,000 calls": Case(calls=10_000),
    "256 MiB constant": Case(rows=2**18),
}


def _family(process: int) -> Iterator[int]:
    yield process
    for listing in Path(f"/proc/{process}/task").glob("*/children"):
        for child in listing.read_text().split():
            yield from _family(int(child))


def _mebibytes(process: int) -> float:
    with contextlib.suppress(OSError):  # One has just ended.
        texts = (Path(f"/proc/{own}/smaps_rollup").read_text() for own in _family(process))
        return sum(int(n) for text in texts for n in re.findall(r"(?m)^Pss: +(\d+)", text)) / 1024
    return 0


def measure(words: list[str], folder: Path) -> tuple[float, float, float]:
    """Returns the seconds, the processor's seconds and the MiB of one migration."""
    command = [sys.executable, "-m", "converters", "migrate", f"--output={folder}/new", *words]
    start, before, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN), 0.0
    with subprocess.Popen(command, cwd=folder / "old", stdout=2) as process:
        while process.poll() is None:
            peak = max(peak, _mebibytes(process.pid))
            time.sleep(0.5)  # Each look costs the processes time.
    if process.returncode:
        sys.exit("The migration is not EQUAL.")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2]), peak


def main(names: list[str]) -> None:
    if unknown := [name for name in names if name not in CASES]:
        sys.exit(f"There is no case {unknown[0]!r}. Choose from {[*CASES]}.")
    rows = []
    for name in console.progress(names or CASES, unit="case"):
        with tempfile.TemporaryDirectory() as scratch:
            (old := Path(scratch, "old")).mkdir()
            (old / "train.py").write_text(_SCRIPT.format(**CASES[name]._asdict()))
            figures = measure(["train.py"], old.parent)
            stored = Path(scratch, "new", "capture").glob("model.ckpt.data*")
            rows.append((name, sum(file.stat().st_size for file in stored) / 2**20, *figures))
    headers = ("case", "checkpoint, MiB", "seconds", "processor seconds", "peak, MiB")
    print(tabulate(rows, headers, floatfmt=".0f"))


if __name__ == "__main__":
    main(sys.argv[1:])
