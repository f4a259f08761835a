import pytest

from tests.support.commands import run_command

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


def test_a_folder_without_code_is_refused(tmp_path):
    run_command("lockstep", "audit", tmp_path).refused("no Python files")
