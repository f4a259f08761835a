"""Asking real TensorFlow 1.15.5."""

import os
import subprocess
from pathlib import Path

from tests.support.own_models import tf1_python

SCRIPTS = Path(__file__).parents[1] / "tf1_inputs"


def run_in_tf1(script, *arguments, cwd=None):
    """Runs one of `tests/tf1_inputs` there, or skips the test."""
    dropped = ("TF2_BEHAVIOR", "TF_USE_LEGACY_KERAS", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    command = [tf1_python(), SCRIPTS / script, *arguments]
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
