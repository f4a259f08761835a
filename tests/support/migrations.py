"""Small TF1 scripts, ported or migrated in the test's own folder."""

import contextlib
import json
import textwrap
from pathlib import Path

from converters.generate.trainer_side import imported
from tests.support.commands import run_command

HEAD = """\
import numpy as np, tensorflow as tf
x, y = tf.placeholder(tf.float32, [None, 3], "x"), tf.placeholder(tf.float32, [None, 1], "y")
random = np.random.RandomState(0)
def feed(rows=4):
    return {x: random.randn(rows, 3), y: random.randn(rows, 1)}
def mse(out):
    return tf.reduce_mean(tf.square(out - y))
def start():
    session = tf.Session()
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    return session
"""
LINEAR = """\
out = tf.layers.dense(x, 1, name="head")
loss = mse(out)
train = tf.train.AdamOptimizer(0.01).minimize(loss, tf.train.get_or_create_global_step(), name="train")
"""


def write_script(*parts):
    Path("s.py").write_text(HEAD + "".join(textwrap.dedent(part).lstrip("\n") for part in parts))


def port_steps(*parts, flags=(), arguments=()):
    """Captures `HEAD` and these parts of a script, as `s.py`, and ports its steps to `out`."""
    write_script(*parts)
    recording = [flag for flag in flags if flag.startswith("--capture_")]
    words = [
        "--capture=out/capture",
        "--force",
        "--capture_calls=2",
        *recording,
        "s.py",
        *arguments,
    ]
    captured = run_command("lockstep", "run", *words)
    if captured.status:
        return captured
    porting = [flag for flag in flags if flag not in recording]
    return run_command("lockstep", "port", "out/capture", "out", "--force", *porting)


def migrate(*parts, flags=(), arguments=()):
    write_script(*parts)
    return run_command("lockstep", "migrate", "--output=out", *flags, "s.py", *arguments)


def line_of(text):
    """Returns the place in `s.py` of the last line that holds this text."""
    lines = Path("s.py").read_text().splitlines()
    return f"s.py:{max(number for number, line in enumerate(lines, 1) if text in line)}"


def port_names():
    return json.loads(Path("out/port.json").read_text())


def methods():
    return {entry["method"] for entry in port_names()["steps"].values()}


@contextlib.contextmanager
def new_code():
    with imported(Path("out").resolve()) as train:
        yield train


def train_with(train, *flags):
    train.main(train.faithful.training.parse_flags(["train.py", *flags]))
