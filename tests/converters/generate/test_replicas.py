"""A port's `--strategy=mirrored` on two devices, against the same port on one."""

import json

import numpy as np
import pytest
import tensorflow as tf

from converters.api import GenerateOptions, port
from converters.generate.trainer_side import imported
from tests.support.checkpoints import load_tensors
from tests.support.old_scripts import PROGRAMS, assert_near, feed_of, recorded
from tests.support.own_models import noise
from tests.support.random_graphs import saving, v1

MIRRORED = ("--strategy=mirrored", "--replicas=2")


def penalty():
    return 0.1 * tf.add_n([tf.nn.l2_loss(weight) for weight in v1.trainable_variables()])


LOSSES = {
    "mean": lambda errors: tf.reduce_mean(errors) + penalty(),
    "sum": tf.reduce_sum,
    "sum and penalty": lambda errors: tf.reduce_sum(errors) + penalty(),
}


def ported(folder, loss="mean", rows=None, keras=2, inside=lambda x: x):
    """An embedding, clipping by the global norm, a schedule, Adam and moving averages."""
    with saving(folder):
        ids, y = v1.placeholder(tf.int32, [rows], "ids"), v1.placeholder(tf.float32, [rows], "y")
        x = inside(tf.gather(v1.get_variable("table", [9, 4]), ids))
        errors = tf.square((x @ v1.get_variable("head", [4, 1]))[:, 0] - y)
        weights, step = v1.trainable_variables(), v1.train.create_global_step()
        clipped, _ = tf.clip_by_global_norm(tf.gradients(LOSSES[loss](errors), weights), 1.0)
        optimizer = v1.train.AdamOptimizer(v1.train.exponential_decay(0.05, step, 2, 0.5))
        update = optimizer.apply_gradients(zip(clipped, weights, strict=True), step)
        with tf.control_dependencies([update]):
            tf.group(v1.train.ExponentialMovingAverage(0.9).apply(weights), name="train")
    done = port(folder, folder / "port", GenerateOptions(steps=1, keras=keras))
    assert done.comparison.equal
    return done.folder


def trained(folder, *flags, sizes=(1, 5, 8)):
    batches = {f"step{n}/ids": np.arange(size) * 2 % 3 for n, size in enumerate(sizes)}
    batches |= {f"step{n}/y": 3 * noise(size) for n, size in enumerate(sizes)}
    return trained_on(folder, batches, *flags)


def trained_on(folder, batches, *flags):
    """Returns the state afterwards, and lets the next run start where this one did."""
    np.savez(folder / "data.npz", **batches)
    with imported(folder) as train:
        train.main(train.faithful.training.parse_flags(["", f"--data={folder}/data.npz", *flags]))
        state = load_tensors(folder / "checkpoints" / "ckpt-2")
        tf.compat.v1.train.update_checkpoint_state(folder / "checkpoints", "ckpt-1")
    return {name: value for name, value in state.items() if np.asarray(value).dtype.kind in "fi"}


def losses_in(printed):
    return [float(line.split()[3]) for line in printed.splitlines() if " loss " in line]


@pytest.mark.parametrize(("loss", "keras"), [("mean", 2), ("sum", 3)])
def test_two_devices_match_one_also_with_unequal_shares(tmp_path, capsys, loss, keras):
    folder = ported(tmp_path, loss, keras=keras)
    one, first = trained(folder), capsys.readouterr()
    two, second = trained(folder, *MIRRORED), capsys.readouterr()
    assert one.keys() == two.keys()
    for name, value in one.items():
        np.testing.assert_allclose(two[name], value, rtol=1e-4, atol=1e-7, err_msg=name)
    assert len(losses_in(first.out)) == 3
    np.testing.assert_allclose(losses_in(second.out), losses_in(first.out), rtol=1e-5)
    assert "towers" not in second.err


@pytest.mark.parametrize("name", ["pinn", "actor_critic"])
@pytest.mark.slow
def test_two_devices_match_one_on_a_program(tmp_path, name):
    """`pinn`'s arguments have different numbers of rows, and `actor_critic` has several steps."""
    port(PROGRAMS / name / "start", tmp_path / "port", GenerateOptions(steps=1))
    _, figures = recorded(name)
    names = json.loads((tmp_path / "port" / "port.json").read_text())
    fed = {t: value for call in (2, 1, 0) for t, value in feed_of(figures, call).items()}
    inputs = {t: key for step in names["steps"].values() for t, key in step["inputs"].items()}
    batch = {key: fed[tensor] for tensor, key in inputs.items() if tensor in fed}
    order = "--schedule=" + ",".join(step["method"] for step in names["steps"].values())
    one, two = (trained_on(tmp_path / "port", batch, order, *flags) for flags in ((), MIRRORED))
    for key, value in one.items():
        assert_near(two[key], value, 1e-4, what=key)


@pytest.mark.slow
def test_dropout_does_not_hide_how_the_loss_pools(tmp_path, capsys):
    trained(ported(tmp_path, "sum", inside=lambda x: tf.nn.dropout(x, 0.5)), *MIRRORED)
    assert "towers" not in capsys.readouterr().err


@pytest.mark.slow
def test_batch_norm_trains_as_towers_did_and_says_so(tmp_path, capsys):
    folder = ported(
        tmp_path,
        inside=lambda x: tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), None, None, 1e-3),
    )
    state = trained(folder, *MIRRORED, sizes=(8, 8))
    assert "train as 2 towers did" in capsys.readouterr().err
    assert state["global_step/.ATTRIBUTES/VARIABLE_VALUE"] == 2


@pytest.mark.slow
def test_a_sum_with_a_penalty_is_refused_because_the_penalty_would_double(tmp_path):
    folder = ported(tmp_path, "sum and penalty")
    with pytest.raises(SystemExit, match="neither a mean nor a sum"):
        trained(folder, *MIRRORED, sizes=(8,))
    assert not list(folder.glob("checkpoints/ckpt-2*"))


@pytest.mark.slow
def test_a_fixed_batch_size_needs_a_batch_for_each_device_and_the_pool(tmp_path):
    folder = ported(tmp_path, rows=4)
    with pytest.raises(SystemExit, match="2 devices need 2 times"):
        trained(folder, *MIRRORED, sizes=(4,))
    with pytest.raises(SystemExit, match="--pool"):
        trained(folder, *MIRRORED, sizes=(8,))
    state = trained(folder, *MIRRORED, "--pool=mean", sizes=(8,))
    assert state["global_step/.ATTRIBUTES/VARIABLE_VALUE"] == 1


@pytest.mark.slow
def test_a_step_that_lost_its_pooling_is_refused(tmp_path):
    folder = ported(tmp_path)
    text = (folder / "train.py").read_text()
    (folder / "train.py").write_text(text.replace("faithful.all_reduce_gradients(", "("))
    with pytest.raises(SystemExit, match="each device its own"):
        trained(folder, *MIRRORED)
