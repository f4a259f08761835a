"""Programs with queues, hooks, Estimators, Keras or several workers migrate, and stay live."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from converters.rewrite import program
from tests.support.commands import run_command
from tests.support.forked import finished
from tests.support.projects import assert_same_lines, run_new, start_new

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_folder")]
INPUTS = Path(__file__).parents[2] / "tf1_inputs"
SETTINGS = "--width=3 --rate=0.02 --mode=b"
SHARES = """
x = tf.placeholder(tf.float32, [None, 3])
start = tf.constant_initializer(1 + rank)  # The first worker's must win.
loss = tf.reduce_mean(tf.square(dense(dense(x, args.width), 1, bias_initializer=start) - 3))
step = tf.train.get_or_create_global_step()
train = optimizer.minimize(loss, step)
class Show(tf.train.SessionRunHook):
    def end(self, session):
        print(" ".join("%.6f" % w.sum() for w in session.run(tf.trainable_variables())))
hooks += [Show(), tf.train.StopAtStepHook(last_step=4)]
with tf.train.MonitoredTrainingSession(master, rank == 0, hooks=hooks) as sess:
    while not sess.should_stop():
        sess.run(train, {x: rs.randn(8, 3)[rank::size]})
"""
HOROVOD = """
import horovod.tensorflow as hvd
hvd.init()
rank, size, master, hooks = hvd.rank(), hvd.size(), "", [hvd.BroadcastGlobalVariablesHook(0)]
optimizer = hvd.DistributedOptimizer(tf.train.AdamOptimizer(args.rate))
"""
SERVERS = """
rank, workers = int(os.environ.get("RANK", 0)), os.environ.get("WORKERS", "localhost:1").split()
cluster = tf.train.ClusterSpec({"ps": ["localhost:2"], "worker": workers})
server = tf.train.Server(cluster, job_name="worker", task_index=rank)
size, master, hooks, optimizer = len(workers), server.target, [], tf.train.AdamOptimizer(args.rate)
with tf.device(tf.train.replica_device_setter(cluster=cluster)):
    tf.train.get_or_create_global_step()
"""


def migrate(text):
    Path("s.py").write_text((INPUTS / "styles" / "head.txt").read_text() + text)
    return run_command("lockstep", "migrate", "--output=out", "s.py")


def script(name):
    return (INPUTS / "frameworks" / f"{name}.py").read_text()


@pytest.mark.parametrize("name", sorted(f.stem for f in (INPUTS / "frameworks").glob("*.py")))
def test_it_prints_what_the_old_one_does_at_other_settings(name):
    verdict = migrate(script(name)).check().out
    assert "random in the old program" not in verdict
    old = run_command("lockstep", "run", "s.py", *SETTINGS.split()).check().out
    new = run_new("out", f"s.py {SETTINGS}", "out")
    assert new.returncode == 0, new.stderr
    assert_same_lines(new.stdout.splitlines(), old.splitlines())

    for folder in Path("out").glob("first/export/final/*"):
        served = tf.saved_model.load(str(folder)).signatures["serving_default"]
        assert served(x=tf.zeros([5, 3]))["out"].shape == (5, 1)


def test_a_shuffled_pipeline_that_gives_other_examples_is_different(monkeypatch):
    rewrite = program.rewrite

    def with_a_fault(*arguments):
        rewritten = rewrite(*arguments)
        rewritten.files["s.py"] = rewritten.files["s.py"].replace("2 * image", "3 * image")
        return rewritten

    monkeypatch.setattr(program, "rewrite", with_a_fault)
    monkeypatch.setattr("converters.migration._Migration._with_steps", lambda _, found, __: found)
    assert "input batch" in migrate(script("shuffled_queues_with_paired_draws")).check(1).out


def test_a_long_run_of_a_framework_is_shortened():
    text = """
def model_fn(features, mode):
    loss = tf.reduce_mean(tf.square(dense(features, 1)))
    train = tf.train.GradientDescentOptimizer(.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)
estimator = tf.estimator.Estimator(model_fn, "log").train(lambda: tf.ones([2, 3]))
print(sorted(estimator.evaluate(lambda: tf.ones([2, 3]), 1)))
"""
    Path("s.py").write_text((INPUTS / "styles" / "head.txt").read_text() + text)
    run_command("lockstep", "migrate", "--output=out", "--capture_seconds=0.2", "s.py").check()


def free_address():
    with socket.socket() as probe:
        probe.bind(("localhost", 0))
        return f"localhost:{probe.getsockname()[1]}"


@pytest.mark.parametrize("head", [HOROVOD, SERVERS], ids=["horovod", "parameter servers"])
def test_two_workers_match_one(head):
    verdict = migrate(head + SHARES).check().out
    assert ("asynchronous training, which is not reproduced" in verdict) == (head is SERVERS)
    alone = run_new("out", "s.py").stdout
    addresses = [free_address(), free_address()]
    workers = []
    for rank in range(2):
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": rank}}
        variables = {"RANK": str(rank), "WORKERS": " ".join(addresses)}
        variables |= {"TF_CONFIG": json.dumps(config)} if head is HOROVOD else {}
        workers.append(start_new("out", "s.py", **variables))
    for done in map(finished, workers):
        assert done.returncode == 0, done.stderr
        np.testing.assert_allclose(
            *(np.array(t.split(), float) for t in (done.stdout, alone)), 1e-4
        )
    assert len(alone.split()) == 4
