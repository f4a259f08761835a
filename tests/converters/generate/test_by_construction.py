"""What the batches of a proof would not show."""

import re
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.migrations import LINEAR, new_code, port_names, train_with

LOOP = "s = start()\nfor i in range(3): s.run(train, feed())\n"
DESCEND = "train = tf.train.GradientDescentOptimizer(1.).minimize(loss)\n"
BATCH = {"x": np.ones([2, 3]), "y": np.ones([2, 1])}


@pytest.mark.parametrize(
    "clipping",
    [
        """
        @tf.custom_gradient
        def clipped(v): return tf.identity(v), lambda g: tf.clip_by_value(g, -50., 50.)
        """,
        """
        tf.RegisterGradient("Clip")(lambda op, g: tf.clip_by_value(g, -50., 50.))
        def clipped(v):
            with tf.get_default_graph().gradient_override_map({"Identity": "Clip"}):
                return tf.identity(v)
        """,
    ],
    ids=["custom", "overridden"],
)
def test_a_clip_in_the_gradient_is_kept_although_no_batch_reached_it(ported, clipping):
    network = "bias = tf.Variable(0., name='bias'); loss = mse(clipped(bias))\n"
    ported(clipping, network, DESCEND, LOOP).check()
    with new_code() as train:
        (trainer := train.load()).train_step(y=[[1e4]])
        assert trainer.model.bias == 50


@pytest.mark.parametrize(
    "draw", ["tf.random_normal([3], seed=7)", "tf.nn.dropout(tf.ones([4, 3]), 0.5, seed=7)"]
)
def test_draws_that_share_a_seed_stay_together(ported, draw):
    script = f"loss = tf.reduce_sum(tf.square({draw} - {draw})) + 0 * tf.Variable(1.)\n"
    ported(script, DESCEND, LOOP).check()
    with new_code() as train:
        trainer = train.load()
        assert [float(trainer.train_step()["loss"]) for _ in range(10)] == [0] * 10


def test_a_safe_mean_over_nothing_is_0(ported):
    script = """
        kept = y[:, 0] > -9
        guess = tf.boolean_mask(tf.layers.dense(x, 1), kept)
        loss = tf.losses.mean_squared_error(tf.boolean_mask(y, kept), guess)
    """
    ported(script, DESCEND, LOOP).check()
    with new_code() as train:
        assert train.load().train_step(BATCH["x"], -10 * BATCH["y"])["loss"] == 0


def test_arithmetic_that_only_resembles_cross_entropy_is_not_taken_for_it(ported):
    script = """
        z = x * tf.Variable(0.001) + 5
        is_positive = z >= tf.zeros_like(z)
        soft = tf.log1p(tf.exp(tf.where(is_positive, -z, z)))
        loss = tf.reduce_mean(tf.where(is_positive, z, 100 * tf.ones_like(z)) - z * x + soft)
        train = tf.train.GradientDescentOptimizer(0.).minimize(loss)
    """
    ported(script, LOOP).check()
    with new_code() as train:
        loss = train.load().train_step([[-6000.0] * 3])["loss"]
    assert float(loss) == pytest.approx(-5899.7, abs=0.1)


@pytest.mark.parametrize("keras", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_every_variable_starts_as_in_tf1(ported, keras):
    script = """
        wide = tf.layers.dense(x, 64, name="first")
        h = tf.layers.dense(wide, 64, kernel_initializer=tf.orthogonal_initializer(0.01), name="turn")
        ones, twos = tf.ones_initializer(), tf.constant_initializer(2.)
        h = tf.layers.batch_normalization(h, beta_initializer=ones, moving_variance_initializer=twos, name="norm")
        online = tf.get_variable("online", [64, 64])
        target = tf.Variable(online.initialized_value(), trainable=False, name="target")
        twin = tf.Variable(2 * target.initialized_value(), name="twin")
        row, eye = tf.get_variable("row", [1, 64]), tf.Variable(tf.eye(64), name="unit")
        roots = tf.Variable(tf.sqrt(tf.random_uniform([64, 64])), name="roots")
        seeded = [tf.Variable(tf.random_normal([64], seed=3), name=n) for n in ("left", "right")]
        h = (h @ online + row) @ eye - h @ target + h @ twin + h @ roots + sum(seeded)
        loss = tf.reduce_mean(tf.square(h))
        train = tf.train.GradientDescentOptimizer(1e-4).minimize(loss)
    """
    ported(script, LOOP, flags=[f"--keras={keras}"]).check()
    with new_code() as train:
        trainer = train.Trainer()
    codes = {name: entry["attribute"] for name, entry in port_names()["variables"].items()}
    new = {name: eval(code, {}, vars(trainer)).numpy() for name, code in codes.items()}
    np.testing.assert_allclose(
        new["turn/kernel"].T @ new["turn/kernel"], np.eye(64) / 1e4, atol=1e-9
    )
    assert (new["norm/beta"].mean(), new["norm/moving_variance"].mean()) == (1, 2)
    assert new["online"].std() == pytest.approx(0.125, rel=0.05)
    np.testing.assert_array_equal(new["target"], new["online"])
    np.testing.assert_array_equal(new["twin"], 2 * new["online"])
    np.testing.assert_array_equal(new["unit"], np.eye(64))
    assert 0.23 < np.abs(new["row"]).max() <= np.sqrt(6 / 65)
    assert new["roots"].mean() == pytest.approx(2 / 3, abs=0.02)
    np.testing.assert_array_equal(new["left"], new["right"])
    assert new["left"].std() > 0.5


def test_a_new_start_repeats_the_scripts_set_up_and_follows_the_seed(ported, capsys, monkeypatch):
    # Another test may have given Keras a generator of its own.
    monkeypatch.setattr("tf_keras.src.backend._SEED_GENERATOR", threading.local())
    script = """
        rate, table = tf.Variable(0., trainable=False, name="rate"), tf.get_variable("table", [3])
        loss = mse(tf.layers.dense(x * table, 1))
        train = tf.train.GradientDescentOptimizer(rate).minimize(loss)
        s = start()
        s.run(tf.assign(rate, 0.125))
        table.load([4, 5, 6], s)
        for i in range(3): s.run(train, feed())
    """
    ported(script).check()
    printed = []
    with new_code() as train:
        fresh = train.start_afresh()
        assert (fresh.rate, fresh.model.table.numpy().tolist()) == (0.125, [4, 5, 6])
        for seed in (1, 1, 2):
            train_with(train, "--data=out/batches.npz", "--from_scratch", f"--seed={seed}")
            printed.append(re.findall("loss (.*)", capsys.readouterr().out))
    assert printed[0] == printed[1] != printed[2]


@pytest.mark.slow
def test_a_start_that_cannot_be_repeated_is_refused(ported):
    script = """
        first = tf.py_func(lambda: np.ones(3, "f"), [], tf.float32); first.set_shape([3])
        loss = mse(x * tf.Variable(first, name="scale"))
    """
    ported(script, DESCEND, LOOP).check()
    with new_code() as train, pytest.raises(SystemExit, match="gave scale its first values"):
        train.start_afresh()


def test_one_optimizer_that_is_used_twice_is_one(ported):
    script = """
        inner = tf.layers.dense(x, 1, name="inner"); outer = tf.layers.dense(inner, 1, name="outer")
        adam = tf.train.AdamOptimizer()
        train = [adam.minimize(mse(v), var_list=tf.trainable_variables(v.name[:5])) for v in (inner, outer)]
        s = start()
        for op in train * 3: s.run(op, feed())
    """
    ported(script).check()
    assert Path("out/train.py").read_text().count("faithful.Adam(") == 1
    with new_code() as train:
        trainer = train.load()
        assert "beta1_power" in trainer.optimizer.name_map({"w": trainer.model.inner.kernel})


def test_strings_keep_their_last_zero_bytes(ported):
    script = r"""
        record = tf.placeholder(tf.string, [None], "record")
        pixels = tf.cast(tf.decode_raw(record, tf.uint8), tf.float32)
        loss = tf.reduce_mean(tf.reshape(pixels, [-1, 3]) * tf.Variable([1., 2., 3.]))
    """
    ported(script, DESCEND, r"start().run(train, {record: [b'\1\2\0', b'\4\5\6']})").check()
    with new_code() as train:
        (batch,) = train.faithful.batches.read_batches("out/batches.npz")
    assert batch["record"].tolist() == [b"\1\2\0", b"\4\5\6"]


@pytest.mark.slow
def test_a_large_constant_stays_out_of_the_graphs(ported):
    script = """
        table = tf.constant(np.arange(2 ** 18 * 3, dtype="f").reshape(-1, 3) / 2. ** 18)
        loss = mse(tf.layers.dense(tf.gather(table, tf.cast(abs(x[:, 0]) * 100, tf.int32)), 1))
    """
    ported(script, DESCEND, LOOP).check()
    with new_code() as train:
        graph = train.load().train_step.get_concrete_function().graph.as_graph_def()
    assert graph.ByteSize() < 2**18


@pytest.mark.slow
@pytest.mark.parametrize(("width", "choice"), [(3, "cpu_kernels.onednn_setting()"), (20, '"0"')])
def test_convolutions_get_kernels_that_suit_their_shape(ported, width, choice):
    script = f"loss = mse(tf.layers.conv1d(x[:, :, None], 1, {width}, padding='same')[:, 0])\n"
    ported(script, DESCEND, LOOP).check()
    assert re.search(rf"setdefault\(.*, {re.escape(choice)}\)", Path("out/train.py").read_text())


def test_a_port_without_convolutions_leaves_the_choice_to_tensorflow(ported):
    ported(LINEAR, LOOP).check()
    assert "ONEDNN" not in Path("out/train.py").read_text()


@pytest.mark.slow
def test_a_constant_that_the_script_named_stays_a_parameter(ported):
    script = """
        weight = tf.constant(1.)
        loss = weight * mse(tf.layers.dense(x, 1))
        train = tf.train.GradientDescentOptimizer(0.).minimize(loss)
    """
    ported(script, LOOP).check()
    code, losses = Path("out/model.py").read_text(), []
    for value in ("1.0", "3.0"):
        Path("out/model.py").write_text(code.replace("WEIGHT = 1.0", f"WEIGHT = {value}"))
        with new_code() as train:
            losses.append(float(train.load().train_step([[1, 2, 3]], [[9]])["loss"]))
    assert losses[1] == pytest.approx(3 * losses[0])


@pytest.mark.slow
def test_xla_compiles_a_step_that_replays_its_draws(ported):
    ported("loss = mse(tf.layers.dense(tf.nn.dropout(x, rate=.5), 1))\n", DESCEND, LOOP).check()
    batch, losses = (tf.ones([4, 3]), tf.zeros([4, 1])), []
    with new_code() as train:
        for is_compiled in (False, True):
            replay, trainer = train.faithful.noise.Replay(), train.load()
            replay.load([("normal", np.zeros([4, 3], "f")), ("uniform", np.eye(4, 3, dtype="f"))])
            step = tf.function(trainer.train_step.python_function, jit_compile=is_compiled)
            with train.faithful.noise.replaying(replay.instead_of):
                losses.append(float(step(*batch)["loss"]))
            assert (replay.unused(), replay.unmatched()) == ([0], [])
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
