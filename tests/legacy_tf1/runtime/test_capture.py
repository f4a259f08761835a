import json

import numpy as np
import pytest

from converters.implementations import open_checkpoint
from tests.support import old_scripts
from tests.support.commands import run_command
from tests.support.old_scripts import copy_of, files_in, in_process_of_its_own, run_text

SAVES_WEIGHTS_ONLY = """
import tensorflow as tf
x = tf.data.Dataset.range(9).map(tf.to_float).make_one_shot_iterator().get_next()
w = tf.Variable(1.0, name="w")
train = tf.train.AdamOptimizer(0.1).minimize(tf.square(w - x), name="train")
saver = tf.train.Saver([w], max_to_keep=1)
saver.set_last_checkpoints_with_time([("own/model-0", 0)])
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(9):
        session.run(train)
        saver.save(session, "own/model", step)
print("to the end")
"""


def test_the_whole_state_and_real_inputs_are_recorded_and_own_files_spared(tmp_path):
    (tmp_path / "own").mkdir()
    for name in ("model-0.index", "model-0.meta", "checkpoint"):
        (tmp_path / "own" / name).write_text("the user's")
    before, capture = files_in(tmp_path / "own"), tmp_path / "cap"

    done = run_text(tmp_path, SAVES_WEIGHTS_ONLY, flags=["--capture=cap"]).check()

    assert done.out == "to the end\n"
    assert files_in(tmp_path / "own") == before
    description = json.loads((capture / "capture.json").read_text())
    assert description["format_version"] == 2
    assert [call["targets"] for call in description["calls"]] == [["train"]] * 4
    with np.load(capture / "calls.npz") as calls:
        assert [calls[f"step{k}/IteratorGetNext:0"] for k in range(4)] == [0, 1, 2, 3]
    state = open_checkpoint(capture)
    assert set(state) == {"w", "w/Adam", "w/Adam_1", "beta1_power", "beta2_power"}
    assert state["w"] == 1
    assert "Adam" in run_command("lockstep", "inspect", capture).check().out
    run_command("lockstep", "convert", capture, tmp_path / "converted").check()
    run_command("lockstep", "run", f"--capture={capture}", tmp_path / "script.py").refused(
        "--force"
    )


@pytest.mark.slow
def test_a_queues_batches_and_the_end_state_are_tf1s(tmp_path):
    work = copy_of("queue_convnet", tmp_path)
    before = files_in(work / "run")

    in_process_of_its_own("run", "--capture=cap", "train.py", "--train_dir=run", cwd=work).check()

    figures = old_scripts.recorded("queue_convnet")[1]
    with np.load(work / "cap/calls.npz") as calls:
        for key in (key for key in figures if key.startswith("step")):
            np.testing.assert_allclose(calls[key], figures[key], atol=1e-6)
    old_scripts.assert_ends_as_on_tf1("queue_convnet", open_checkpoint(work / "cap/after"))
    assert all(path.read_bytes() == content for path, content in before.items())


def test_a_script_that_never_trains_is_told_so(tmp_path):
    run_text(tmp_path, "print(1)", flags=["--capture=cap"]).refused("nothing was captured")

    assert not (tmp_path / "cap").exists()
