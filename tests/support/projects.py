"""The whole TF1 projects of `tests/tf1_inputs/projects`, and runs of their migrated programs."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support.forked import Forked, finished
from tests.support.old_scripts import clean_environment

PROJECTS = Path(__file__).parents[1] / "tf1_inputs" / "projects"
_FRACTION = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")
_WITHOUT_LOCKSTEP = """
import runpy, sys
sys.argv[:] = sys.argv[1:]
sys.path[0] = sys.argv[0].rpartition("/")[0]
absent = ["converters", "legacy_tf1", "lockstep_common", "tf2", "tf_slim", "tensorflow_estimator"]
absent += ["tf_keras"] * ("tf-keras" not in open(sys.path[0] + "/requirements.txt").read())
sys.modules.update(dict.fromkeys(absent))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def case_of(name):
    return json.loads((PROJECTS / name / "case.json").read_text())


def working_folder(name, start, folder, with_code=True):
    ignored = shutil.ignore_patterns(*["*.py"] * (not with_code))
    shutil.copytree(PROJECTS / name / "project", folder, ignore=ignored)
    return shutil.copytree(PROJECTS / name / "start" / start, folder, dirs_exist_ok=True)


def start_new(program, command, folder=".", **variables):
    """Starts a command line with the scripts of a migrated program, where Lockstep is absent."""
    script, *words = shlex.split(command)
    line = ["python", "-c", _WITHOUT_LOCKSTEP, str(Path(program, script).resolve()), *words]
    return Forked(line, clean_environment() | variables, folder)


def run_new(program, command, folder="."):
    return finished(start_new(program, command, folder))


def assert_same_lines(found, expected):
    assert [_FRACTION.sub("#", line) for line in found] == [
        _FRACTION.sub("#", line) for line in expected
    ]
    numbers = (
        [float(n) for line in lines for n in _FRACTION.findall(line)] for lines in (found, expected)
    )
    assert next(numbers) == pytest.approx(next(numbers), rel=1e-3, abs=2e-5)


def logged_scalars(folder, tag):
    events = EventAccumulator(str(folder)).Reload()
    return sorted([event.step, event.value] for event in events.Scalars(tag))
