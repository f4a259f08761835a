from pathlib import Path

import pytest

from converters.old_scripts import audit
from tests.support.commands import run_command
from tests.support.old_scripts import NAMES, PROGRAMS

OLD = """import tensorflow as tf
import scipy.misc
slim = tf.contrib.slim
open("ran", "w")
print "old"
net = slim.batch_norm(scipy.misc.imread("a.png"))
train = tf.train.AdamOptimizer().minimize(tf.contrib.tensor_forest.loss)
"""


@pytest.mark.slow
def test_each_finding_has_its_file_and_line_and_nothing_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.py").write_text(OLD)
    (tmp_path / "broken.py").write_text("\ndef (:")

    entries = run_command("lockstep", "audit", ".", "--json").json(1)

    found = {(e["file"], e["line"], e["kind"], e["name"].rpartition(".")[2]) for e in entries}
    assert found >= {
        ("broken.py", 2, "missing", "syntax"),
        ("old.py", 1, "supplied", "Python 2"),
        ("old.py", 6, "supplied", "imread"),
        ("old.py", 6, "trap", "batch_norm"),
        ("old.py", 7, "trap", "AdamOptimizer"),
        ("old.py", 7, "missing", "tensor_forest"),
    }
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_the_eight_programs_lack_nothing_and_each_has_a_trap(forked_runtime):
    entries = audit(PROGRAMS)
    assert [entry for entry in entries if entry.kind == "missing"] == []
    with_traps = {Path(e.file).relative_to(PROGRAMS).parts[0] for e in entries if e.kind == "trap"}
    assert with_traps == set(NAMES)


def test_a_folder_without_code_is_refused(tmp_path):
    run_command("lockstep", "audit", tmp_path).refused("no Python files")
