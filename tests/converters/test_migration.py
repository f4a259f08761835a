"""`lockstep migrate`, from an old script to code that passes its own test without Lockstep."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.commands import run_command
from tests.support.old_scripts import NAMES, copy_of, files_in
from tests.support.ports import run_its_tests

# `test_manual` migrates with real processes.
pytestmark = pytest.mark.usefixtures("forked_runtime")
SCRIPT = """
import sys
import tensorflow as tf
points = tf.placeholder(tf.float32, [None, 2])
y = tf.layers.dense(points, 1)
often, seldom = (tf.train.AdamOptimizer().minimize(tf.reduce_mean(y ** n), name=name)
                 for n, name in ((2, 'often'), (4, 'seldom')))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(int(sys.argv[1])):
        print('step', session.run(seldom if step == 50 else often, {points: [[1, step]]}))
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_eight_programs_migrate(name, tmp_path, monkeypatch):
    work, keras = copy_of(name, tmp_path), 2 + NAMES.index(name) % 2
    monkeypatch.chdir(work)
    # `test_audit` reads all eight in one process, and the next test has an audit in its report.
    monkeypatch.setattr("converters.migration.audit", lambda *_: [])
    before = files_in(work / "run")
    flags = f"--output={tmp_path}/out", f"--keras={keras}", "--json", "--capture_calls=3"
    done = run_command(
        "lockstep", "migrate", *flags, "train.py", "--train_dir=run", "--steps=4"
    ).json()
    assert done["equal"]
    assert done["subject"]["batches"].startswith("the captured batches")
    assert {"loss", "gradients", "updates"} <= set(done["judged"])
    assert any(finding["phase"].startswith("the script's") for finding in done["findings"])
    assert files_in(work / "run") == before
    assert (tmp_path / "out" / "old_flags.py").exists() == (name != "pinn")
    tested = run_its_tests(tmp_path / "out", keras)
    assert tested.returncode == 0, tested.stdout


@pytest.mark.slow
def test_a_failed_stage_keeps_the_capture_and_says_how_to_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a <b>.py").write_text(SCRIPT)
    failed = run_command(
        "lockstep", "migrate", "--output=out", "--fetch=nothing", "a <b>.py", "100"
    )
    command = failed.refused("nothing", "The capture is kept").err.rpartition("from it: ")[2]
    assert sorted(path.name for path in Path("out").iterdir()) == ["capture"]

    Path("a <b>.py").write_text(f"raise SystemExit(1)\n{SCRIPT}")
    done = run_command(*(word for word in shlex.split(command) if "nothing" not in word)).check()
    assert "Train on: python out/train.py --data=out/batches.npz" in done.out
    steps = json.loads(Path("out/port.json").read_text())["steps"]
    assert {name: step["inputs"] for name, step in steps.items()} == {
        "often": {"Placeholder:0": "points"},
        "seldom": {"Placeholder:0": "points"},
    }
    run_command(*shlex.split(command)).refused("already holds the code")
    assert Path("out/README.md").read_text().startswith("# a ?b?.py in TensorFlow 2")
    report = Path("out/report.html").read_text()
    for text in (
        "The training recipe",
        "Old names and new",
        "a &lt;b&gt;.py",
        "Loss in TF1",
        "tensorflow.train.AdamOptimizer",
    ):
        assert text in report


@pytest.mark.slow
def test_a_script_that_never_trains_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(SCRIPT)
    run_command("lockstep", "migrate", "--output=out", "train.py", "0").refused(
        "ended without training"
    )
    run_command("lockstep", "migrate", "train.py").refused("--output")
    run_command("lockstep", "migrate", "--output=out", "--resume", "train.py").refused("no capture")
    assert not Path("out").exists()
