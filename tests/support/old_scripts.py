"""Old scripts under `lockstep run`, and the eight small programs with TensorFlow 1.15's figures."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np

from converters.implementations import open_checkpoint
from tests.support.commands import Outcome
from tests.support.real_tf1 import SCRIPTS

PROGRAMS = SCRIPTS / "programs"
NAMES = sorted(folder.name for folder in PROGRAMS.iterdir())
LOCKSTEP = [sys.executable, "-m", "converters"]


def clean_environment():
    dropped = ("TF2_BEHAVIOR", "TF_USE_LEGACY_KERAS")
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    return kept | {"PYTHONPATH": str(SCRIPTS.parents[1])}


def in_process_of_its_own(*words, cwd=None, stdin=""):
    """Runs `lockstep` as a user does."""
    done = subprocess.run(
        [*LOCKSTEP, *map(str, words)],
        cwd=cwd,
        input=stdin,
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=900,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def run_text(folder, source, *arguments, flags=(), stdin=""):
    (folder / "script.py").write_text(source)
    return in_process_of_its_own("run", *flags, "script.py", *arguments, cwd=folder, stdin=stdin)


def copy_of(name, folder):
    """Copies a program, with its checkpoint in `run`."""
    work = shutil.copytree(PROGRAMS / name, folder / name)
    (work / "start").rename(work / "run")
    return work


def recorded(name):
    with np.load(PROGRAMS / name / "figures.npz") as figures:
        return json.loads((PROGRAMS / name / "case.json").read_text()), dict(figures)


def feed_of(figures, call):
    prefix = f"step{call}/"
    return {key.removeprefix(prefix): v for key, v in figures.items() if key.startswith(prefix)}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_near(got, expected, tolerance, start=0.0, what=""):
    """Compares by norm, relative to how far `expected` lies from `start`."""
    assert np.shape(got) == np.shape(expected), what
    got, expected = np.asarray(got, np.float64), np.asarray(expected, np.float64)
    allowed = tolerance * np.linalg.norm(expected - start) + 1e-6 * np.linalg.norm(expected)
    assert np.linalg.norm(got - expected) <= allowed, what


def assert_ends_as_on_tf1(name, state):
    start, figures = open_checkpoint(PROGRAMS / name / "start"), recorded(name)[1]
    assert set(state) == set(start)
    for key in start:
        assert_near(state[key], figures[f"final/{key}"], 1e-2, start[key], key)
