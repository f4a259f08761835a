"""Times a training step and start-up under `lockstep run`, beside a bare `compat.v1` session.

Usage: python benchmarks/old_script.py [ROUNDS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

_BARE = "import tf_keras\nimport tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()\n"
_OLD = "import tensorflow as tf\n"
_TRAINING = """
import time
import numpy as np
x = images = tf.placeholder(tf.float32, [32, 32, 32, 3])
for filters in (16, 32, 64):
    x = tf.layers.conv2d(x, filters, 3, 2, activation=tf.nn.relu)
train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.layers.dense(x, 10) ** 2))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    feed, times = {images: np.ones([32, 32, 32, 3], "f")}, []
    for _ in range(1000):
        start = time.perf_counter()
        session.run(train, feed)
        times.append(time.perf_counter() - start)
print(np.median(times))
"""


def measure(command: list[str], header: str) -> tuple[float, float]:
    """Returns the seconds of start-up, and those of one step."""
    environment = os.environ | {"TF_USE_LEGACY_KERAS": "1", "TF_ENABLE_ONEDNN_OPTS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")

        def run(text: str) -> bytes:
            script.write_text(text)
            done = subprocess.run([*command, script], env=environment, capture_output=True)
            done.check_returncode()
            return done.stdout

        start = time.perf_counter()
        run(header)
        return time.perf_counter() - start, float(run(header + _TRAINING))


def main(rounds: int) -> None:
    variants = {
        "bare compat.v1": ([sys.executable], _BARE),
        "lockstep run": ([sys.executable, "-m", "converters", "run"], _OLD),
    }
    found = [[measure(*variant) for variant in variants.values()] for _ in range(rounds)]
    rows = [
        (name, *(statistics.median(round_[index][part] for round_ in found) for part in (0, 1)))
        for index, name in enumerate(variants)
    ]
    print(tabulate(rows, ("", "start-up, s", "step, s"), floatfmt=".4g"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
