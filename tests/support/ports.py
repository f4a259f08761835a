"""Generated ports, used as their users do: where Lockstep cannot be imported."""

import subprocess
import sys

from ruff.__main__ import find_ruff_bin

from tests.support.forked import Forked, finished
from tests.support.old_scripts import clean_environment

_WITHOUT_LOCKSTEP = """
import gc, sys
gc.disable()  # The process is short, and most of it is imports.
sys.dont_write_bytecode = True
ours = ["converters", "legacy_tf1", "lockstep_common", "tf2"]
for name in [*ours, "matplotlib", "scipy", "sklearn", "tf_slim", *{blocked}]:
    sys.modules[name] = None
"""


def run_alone(folder, code, keras=2, start=Forked):
    blocked = ["tf_keras"] * (keras == 3)
    command = [sys.executable, "-c", _WITHOUT_LOCKSTEP.format(blocked=blocked) + code]
    environment = clean_environment() | {"PYTHONPATH": ""}
    return finished(start(command, environment, folder))


def run_its_tests(folder, keras=2, start=Forked):
    code = "import pytest; sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider']))"
    return run_alone(folder, code, keras, start)


def code_of(folder):
    return "".join((folder / name).read_text("utf-8") for name in ("model.py", "train.py"))


def ruff_complaints(folder):
    jobs = (
        ["check", "--select=E4,E7,E9,F,I,UP,ANN001,ANN201", "model.py", "train.py"],
        ["format", "--check"],
    )
    runs = (
        subprocess.run(
            [find_ruff_bin(), *job, "--no-cache"],
            cwd=folder,
            capture_output=True,
            text=True,
        )
        for job in jobs
    )
    return "".join(done.stdout + done.stderr for done in runs if done.returncode)
