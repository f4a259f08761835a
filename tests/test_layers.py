"""The rules on what may import what, and on when TensorFlow is imported."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from converters.cli import COMMANDS

ROOT = Path(__file__).resolve().parents[1]
FORBIDDEN = {
    "lockstep_common": {"converters", "legacy_tf1", "tf2", "tensorflow", "tf_keras", "keras"},
    "legacy_tf1": {"converters", "tf2"},
    "tf2": {"converters", "legacy_tf1"},
    "converters": {"legacy_tf1"},  # Loaded by name, on demand, so that a user can delete it.
}
SCRIPTS = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("legacy_tf1", "tf2")
    for path in (ROOT / package).glob("*/*.py")
    if "cli.launch(" in path.read_text() and path.stem != "dataset"
)


def nodes(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            yield path, node


def python(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_run_one_way(package):
    imported = set()
    for _, node in nodes(package):
        if isinstance(node, ast.Import):
            imported |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add((node.module or "").split(".")[0])
    assert "lockstep_common" in imported
    assert not imported & FORBIDDEN[package]


def test_tf2_uses_no_tf1_api():
    banned = {"compat", "Session", "placeholder"}
    used = [
        (p, n.attr) for p, n in nodes("tf2") if isinstance(n, ast.Attribute) and n.attr in banned
    ]
    assert used == []


def test_help_and_flag_errors_do_not_import_tensorflow():
    assert "tf2.ocr.train" in SCRIPTS
    calls = [("lockstep", command) for command in COMMANDS] + [(script,) for script in SCRIPTS]
    python(f"""
import sys
from tests.support.commands import run_command
for call in {calls!r}:
    assert "Flags:" in run_command(*call, "--help").check().out, call
    run_command(*call, "--no_such_flag").refused("no_such_flag")
    assert "tensorflow" not in sys.modules, call
""")


@pytest.mark.slow
def test_legacy_starts_quietly_and_leaves_the_process_as_it_was():
    done = python("""
import os
for name in ("TF_CPP_MIN_LOG_LEVEL", "TF_USE_LEGACY_KERAS"):
    os.environ.pop(name, None)
from legacy_tf1.ocr.graph import Graph, Settings
Graph(Settings()).close()
import tensorflow as tf
assert tf.executing_eagerly()
assert "TF_USE_LEGACY_KERAS" not in os.environ
assert not tf.compat.v1.get_default_graph().get_operations()
""")
    assert done.stderr == ""
