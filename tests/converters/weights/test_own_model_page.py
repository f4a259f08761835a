"""The walk through docs/own-model.md, as it is written there."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from converters.weights.map_file import read_map
from tests.support.own_models import lockstep

ROOT = Path(__file__).resolve().parents[3]
PAGE = (ROOT / "docs" / "own-model.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)


def run_line(line):
    program, *arguments = shlex.split(line)
    if program == "lockstep":
        return lockstep(*arguments).check(1 if line.endswith((":draft", ":summed_loss")) else 0).out
    assert program == "python"
    old_python = os.environ.get("LOCKSTEP_TF1_PYTHON") if "train_tf1.py" in line else None
    environment = {key: value for key, value in os.environ.items() if key != "TF2_BEHAVIOR"}
    command = [old_python or sys.executable, *arguments]
    return subprocess.check_output(command, env=environment | {"PYTHONPATH": str(ROOT)}, text=True)


@pytest.mark.slow
def test_the_commands_run_and_print_what_the_page_shows(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for language, block in BLOCKS:
        for line in block.splitlines():
            if language == "sh":
                output = run_line(line)
            elif language == "text":
                assert line in output
    assert output.splitlines()[-1].startswith("EQUAL")


def test_the_lines_that_write_a_trace_are_the_examples():
    (lines,) = (block for language, block in BLOCKS if language == "python")
    assert textwrap.indent(lines, " " * 8) in (ROOT / "examples/shapes/train_tf1.py").read_text()


def test_the_map_is_valid(tmp_path):
    (text,) = (block for language, block in BLOCKS if language == "json")
    (tmp_path / "map.json").write_text(text)
    assert read_map(tmp_path / "map.json", bool)["lstm/bias"].forget_bias == 1
