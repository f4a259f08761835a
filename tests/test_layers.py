"""The rules on what may import what, and on when TensorFlow is imported."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from converters.cli import COMMANDS

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("legacy_tf1", "tf2")
    for path in (ROOT / package).glob("*/*.py")
    if "cli.launch(" in path.read_text() and path.stem != "dataset"
)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def tf1_names_in(source):
    """Looks at attributes and at every form of import."""
    fields = ("attr", "module", "name")
    spelled = [getattr(n, f, None) or "" for n in ast.walk(ast.parse(source)) for f in fields]
    return {"compat", "Session", "placeholder"} & {p for name in spelled for p in name.split(".")}


@pytest.mark.parametrize(
    "source",
    [
        "import tensorflow.compat.v1 as tf",
        "from tensorflow.compat import v1",
        "from tensorflow import compat as c",
        "tf.compat.v1.layers",
    ],
)
def test_the_search_for_tf1_finds_every_spelling(source):
    assert tf1_names_in(source) == {"compat"}


def test_tf2_uses_no_tf1_api():
    assert [path for path in (ROOT / "tf2").rglob("*.py") if tf1_names_in(path.read_text())] == []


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
