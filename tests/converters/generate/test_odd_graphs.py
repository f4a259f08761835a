"""Graphs that a generator might get wrong, or must refuse."""

import json

import numpy as np
import pytest
import tensorflow as tf

from converters.api import GenerateOptions, port
from converters.generate.emit import public_calls
from converters.generate.trainer_side import imported
from converters.implementations import open_checkpoint
from tests.support.commands import run_command
from tests.support.ports import code_of, ruff_complaints
from tests.support.random_graphs import saving, v1


def dense(x, units, name, **options):
    with v1.variable_scope(name, reuse=v1.AUTO_REUSE):
        kernel = v1.get_variable("w", [x.shape[-1], units], use_resource=False, **options)
        return tf.tanh(x @ kernel + v1.get_variable("b", [units], use_resource=False))


def inputs():
    return v1.placeholder(tf.float32, [None, 4], name="x")


def descend(y, optimizer=None):
    loss = tf.reduce_mean(tf.square(tf.identity(y, name="y") - 0.3))
    return (optimizer or v1.train.MomentumOptimizer(0.1, 0.9)).minimize(loss, name="train")


def ported(folder, source=None, **options):
    done = port(source or folder, folder / "port", GenerateOptions(steps=1, **options))
    assert done.comparison.equal, done.comparison.verdict()
    return done


def test_names_and_strings_stay_text(tmp_path):
    message = '"""\nraise SystemExit({0}) # \\'
    with saving(tmp_path):
        x = v1.placeholder(tf.float32, [None, 4], name="lambda")
        for name in ("class", "1st.one-x", "self", "call", "weights", "tf", "None"):
            x = dense(dense(x, 4, f"{name}/import"), 4, f"{name}/keras")
        descend(tf.debugging.check_numerics(x, message))
    done = ported(tmp_path)
    assert done.style == "layers and tapes"
    assert ruff_complaints(done.folder) == ""
    assert "raise SystemExit" in code_of(done.folder)


@pytest.mark.parametrize("kind", ["FtrlOptimizer", "ProximalAdagradOptimizer"])
def test_a_rate_that_runs_down_to_0_is_judged_as_far_as_the_optimizer_goes(tmp_path, kind):
    with saving(tmp_path):
        step = v1.train.create_global_step()
        optimizer = getattr(v1.train, kind)(v1.train.exponential_decay(0.1, step, 100, 0.5))
        optimizer.minimize(tf.reduce_mean(tf.square(dense(inputs(), 2, "head"))), step)
    found = ported(tmp_path).comparison
    assert "with global_step at 1000" in {finding.phase for finding in found.findings}
    assert "the rate with global_step at 100000 (the optimizer cannot" in found.verdict()


def test_a_float_mask_that_gives_an_index_is_not_nudged_off_its_whole_numbers(tmp_path):
    with saving(tmp_path):
        mask = v1.placeholder(tf.float32, [None, 1], name="mask")
        last = tf.cast(tf.reduce_sum(mask, 1), tf.int32) - 1
        descend(tf.gather(dense(inputs(), 2, "head"), last, batch_dims=1))
    np.savez(tmp_path / "feed.npz", x=np.linspace(-1, 1, 64).reshape(16, 4), mask=np.ones((16, 1)))
    assert "updates" in ported(tmp_path, feed=(str(tmp_path / "feed.npz"),)).comparison.judged


def test_a_py_func_before_the_weights_becomes_an_input(tmp_path):
    with saving(tmp_path):
        x = v1.py_func(np.sin, [inputs()], tf.float32, name="features")
        x.set_shape([None, 4])
        descend(dense(x, 2, "head"))
    folder = ported(tmp_path).folder
    assert json.loads((folder / "port.json").read_text())["steps"]["train"]["inputs"] == {
        "features:0": "features"
    }
    assert "Compute them yourself" in (folder / "README.md").read_text()


def test_a_py_func_after_the_weights_is_refused_by_name(tmp_path):
    with saving(tmp_path):
        y = dense(inputs(), 2, "head")
        descend(y * tf.stop_gradient(v1.py_func(np.abs, [y], tf.float32, name="reward")))
    run_command("lockstep", "port", tmp_path, tmp_path / "port").refused("py_func reward")
    assert not (tmp_path / "port").exists()


def test_variables_that_swap_keep_their_old_values(tmp_path):
    with saving(tmp_path):
        first, second = (v1.Variable(v, use_resource=False) for v in ([1.0, 2.0], [3.0, 5.0]))
        old = [first + 0.5, second * 2]
        with tf.control_dependencies(old):
            tf.group(first.assign(old[1]), second.assign(old[0] + first), name="swap")
    done = ported(tmp_path, train_op=("swap",))
    with imported(done.folder) as train:
        (trainer := train.load()).train_step()
        assert [w.numpy().tolist() for w in trainer.model.weights] == [[6, 10], [2.5, 4.5]]


def test_towers_give_the_mean_loss_through_one_layer(tmp_path):
    with saving(tmp_path):
        optimizer, towers = v1.train.GradientDescentOptimizer(0.1), []
        for index, part in enumerate(tf.split(inputs(), 2)):
            with tf.name_scope(f"tower_{index}"):
                towers.append(
                    optimizer.compute_gradients(tf.reduce_mean(dense(part, 2, "head") ** 2))
                )
        means = [
            (tf.reduce_mean([g for g, _ in pairs], 0), pairs[0][1])
            for pairs in zip(*towers, strict=True)
        ]
        optimizer.apply_gradients(means, name="train")
    done = ported(tmp_path)
    assert "loss" in done.comparison.judged
    assert code_of(done.folder).count("keras.layers.Dense(") == 1


def test_a_partitioned_variable_goes_back_whole(tmp_path):
    with saving(tmp_path):
        table = v1.get_variable("table", [7, 4], partitioner=v1.fixed_size_partitioner(3))
        ids = v1.placeholder(tf.int32, [None], name="ids")
        descend(
            dense(v1.nn.embedding_lookup(table, ids), 2, "head"), v1.train.AdagradOptimizer(0.1)
        )
    run_command(
        "lockstep", "convert", ported(tmp_path).folder, tmp_path / "back", "--to=tf1"
    ).check()
    old, new = open_checkpoint(tmp_path), open_checkpoint(tmp_path / "back")
    assert set(old) == set(new)
    assert all(np.array_equal(old[name], new[name]) for name in old)


def test_state_that_the_checkpoint_lacks_starts_as_in_tf1(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        descend(dense(inputs(), 2, "head"), v1.train.RMSPropOptimizer(0.1))
        session.run(v1.global_variables_initializer())
        v1.train.Saver(v1.trainable_variables()).save(session, str(tmp_path / "model.ckpt"))
    folder = ported(tmp_path).folder
    assert "The old checkpoint lacks head/w/RMSProp" in (folder / "README.md").read_text()
    with imported(folder) as train:
        trainer = train.load()
        assert np.all(trainer.optimizer.get_slot(trainer.model.head.kernel, "RMSProp") == 1)


@pytest.mark.parametrize("keras", [2, 3])
def test_new_variables_start_as_in_tf1(tmp_path, keras):
    starts = {
        "a": v1.truncated_normal_initializer(0.5, 0.1),
        "b": v1.variance_scaling_initializer(2.0),
        "c": v1.random_uniform_initializer(-0.2, 0.6),
        "d": v1.constant_initializer(np.linspace(-0.1, 0.3, 6400)),
        "e": v1.orthogonal_initializer(),
        "f": v1.random_normal_initializer(stddev=0.03),
        "g": v1.random_normal_initializer(stddev=0.03),
    }
    with saving(tmp_path):
        x = dense(inputs(), 80, "first")
        for name, initializer in starts.items():
            x = dense(x, 80, name, initializer=initializer)
        descend(x)
    old = open_checkpoint(tmp_path)
    with imported(ported(tmp_path, keras=keras).folder) as train:
        model = train.Trainer().model
    for name in starts:
        new, expected = getattr(model, name).kernel.numpy(), old[f"{name}/w"]
        assert abs(new.mean() - expected.mean()) < 0.1 * expected.std(), name
        assert new.std() == pytest.approx(expected.std(), rel=0.06), name
    assert not np.allclose(model.f.kernel.numpy(), model.g.kernel.numpy())


def test_a_frozen_graph_gives_a_trainable_model(tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        tf.identity(dense(dense(inputs(), 3, "hidden"), 2, "head"), name="y")
        session.run(v1.global_variables_initializer())
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
    (tmp_path / "frozen.pb").write_bytes(frozen.SerializeToString())
    with imported(ported(tmp_path, tmp_path / "frozen.pb").folder) as train:
        trainer = train.load()
        with tf.GradientTape() as tape:
            y = trainer.predict(x=np.ones([2, 4]))["y"]
        gradients = tape.gradient(y, trainer.model.trainable_variables)
    assert [bool(np.any(gradient)) for gradient in gradients] == [True] * 4


def test_a_gradient_of_the_authors_own_is_kept(tmp_path):
    with saving(tmp_path):
        x = dense(inputs(), 3, "hidden")
        with v1.get_default_graph().gradient_override_map({"Sign": "Identity"}):
            x = tf.sign(x)
        descend(dense(x, 2, "head"))
    assert "gradients" in ported(tmp_path).comparison.judged


def test_channels_first_images_port(tmp_path):
    with saving(tmp_path):
        x = v1.placeholder(tf.float32, [None, 2, 5, 5], name="x")
        y = tf.nn.conv2d(x, v1.get_variable("k", [3, 3, 2, 4]), 1, "SAME", "NCHW")
        y = tf.nn.bias_add(y, v1.get_variable("b", [4]), "NCHW")
        descend(tf.nn.max_pool2d(y, 2, 2, "VALID", "NCHW"))
    done = ported(tmp_path)
    assert "gradients" in done.comparison.judged
    assert code_of(done.folder).count("tf.transpose(") == 2


def test_a_new_batch_size_is_not_traced_again(tmp_path):
    with saving(tmp_path):
        descend(dense(inputs(), 2, "head"))
    with imported(ported(tmp_path).folder) as train:
        trainer = train.load()
        for rows in (1, 2, 3):
            trainer.train_step(x=np.ones([rows, 4]))
        assert trainer.train_step.experimental_get_tracing_count() == 1


def test_a_feed_of_another_batch_size_frees_that_size(tmp_path):
    with saving(tmp_path):
        descend(dense(v1.placeholder(tf.float32, [5, 4], name="x"), 2, "head"))
    np.savez(tmp_path / "feed.npz", x=np.arange(8).reshape(2, 4) / 8)
    done = ported(tmp_path, feed=(f"{tmp_path}/feed.npz",), train_op=("none",))
    assert "TensorSpec([None, 4])" in code_of(done.folder)


def test_momentum_on_a_lookup_in_a_loop_is_refused_although_all_rows_occur(tmp_path):
    with saving(tmp_path):
        table = v1.get_variable("table", [2, 4], use_resource=False)
        ids = v1.placeholder(tf.int32, [3, None], name="ids")
        descend(tf.map_fn(lambda row: tf.tanh(tf.gather(table, row)), ids, tf.float32))
    run_command("lockstep", "port", tmp_path, tmp_path / "port").refused("spared the rows of table")


def test_code_that_differs_in_every_style_is_not_called_equal(tmp_path, monkeypatch):
    with saving(tmp_path):
        descend(dense(inputs(), 2, "head"))
    monkeypatch.setattr("converters.generate.emit.ops.SAME_NAME", public_calls.SAME_NAME - {"Tanh"})
    monkeypatch.setitem(public_calls.CALLS, "Tanh", ("tf.sigmoid({0})", {}))
    done = run_command("lockstep", "port", tmp_path, tmp_path / "port", "--steps=1").check(1)
    assert "DIFFERENT" in done.out
    assert "Train on" not in done.out
    assert (
        "does not compute what the old graph did" in (tmp_path / "port" / "README.md").read_text()
    )
