"""Generated ports, used as their users do: where Lockstep cannot be imported."""

import subprocess
import sys

from tests.support.old_scripts import clean_environment

_WITHOUT_LOCKSTEP = """
import gc, sys
gc.disable()  # The process is short, and most of it is imports.
ours = ["converters", "legacy_tf1", "lockstep_common", "tf2"]
for name in [*ours, "matplotlib", "scipy", "sklearn", "tf_slim", *{blocked}]:
    sys.modules[name] = None
"""


def run_alone(folder, code, keras=2):
    blocked = ["tf_keras"] * (keras == 3)
    command = [sys.executable, "-B", "-c", _WITHOUT_LOCKSTEP.format(blocked=blocked) + code]
    environment = clean_environment() | {"PYTHONPATH": ""}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900
    )


def run_its_tests(folder, keras=2):
    return run_alone(
        folder, "import pytest; sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider']))", keras
    )


def code_of(folder):
    return "".join((folder / name).read_text("utf-8") for name in ("model.py", "train.py"))


def ruff_complaints(folder):
    jobs = (
        ["check", "--select=E4,E7,E9,F,I,UP,ANN001,ANN201", "model.py", "train.py"],
        ["format", "--check"],
    )
    runs = (
        subprocess.run(
            [sys.executable, "-m", "ruff", *job, "--no-cache"],
            cwd=folder,
            capture_output=True,
            text=True,
        )
        for job in jobs
    )
    return "".join(done.stdout + done.stderr for done in runs if done.returncode)
