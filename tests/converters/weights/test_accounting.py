"""Everything in a checkpoint is carried or listed, and only what cannot be right is refused."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from converters.api import ModelOptions, inspect, load_into
from legacy_tf1.compat import tf as v1
from tests.support.checkpoints import save_tensors
from tests.support.own_models import assert_close, lockstep, model_flag, noise, save_graph
from tests.support.zoo import both_keras, rnn_cells, stack
from tf2 import faithful

X = noise(3, 4)


def one_layer(k=keras):
    return stack(k, [4], k.layers.Dense(2))


def convert(folder, port=one_layer):
    return lockstep("convert", folder, folder / "new", model_flag(port), "--json")


def train_and_save(folder, make_step, skipped="nothing"):
    with v1.Graph().as_default(), v1.Session() as session:
        loss = tf.reduce_sum(v1.layers.dense(v1.placeholder_with_default(X, [None, 4]), 2) ** 2)
        step = make_step(loss)
        session.run(v1.global_variables_initializer())
        for _ in range(7):
            session.run(step)
        kept = [variable for variable in v1.global_variables() if skipped not in variable.name]
        v1.train.Saver(kept).save(session, str(folder / "m.ckpt"))
    return tf.train.load_checkpoint(str(folder))


@pytest.mark.parametrize(("kind", "more"), [("Adam", ()), ("Momentum", (0.9,))])
@pytest.mark.parametrize(
    "rate", [lambda: v1.placeholder_with_default(0.1, []), lambda: tf.sqrt(tf.constant(0.01))]
)
def test_a_rate_that_the_graph_does_not_show_stays_the_users(kind, more, rate, tmp_path):
    make = getattr(v1.train, f"{kind}Optimizer")
    train_and_save(tmp_path, lambda loss: make(rate(), *more).minimize(loss))
    done = convert(tmp_path).json()
    assert "learning_rate=…" in done["optimizer"]
    optimizer = getattr(faithful, kind)(1e-5, *more)
    tf.train.Checkpoint(model=one_layer(), optimizer=optimizer).read(done["destination"])
    assert optimizer.learning_rate.numpy() == np.float32(1e-5)


@both_keras
def test_averages_and_the_step_are_carried_and_the_rest_is_listed(k, tmp_path):
    def make_step(loss):
        v1.Variable(0.5, trainable=False, name="best_accuracy")
        train = v1.train.GradientDescentOptimizer(0.1).minimize(loss, v1.train.create_global_step())
        return train, v1.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())

    stored = train_and_save(tmp_path, make_step)
    done = convert(tmp_path, lambda: one_layer(k)).json()
    assert done["left_behind"] == ["best_accuracy"]
    state = {
        "model": one_layer(k),
        "optimizer": faithful.GradientDescent(0.1),
        "averages": faithful.ExponentialMovingAverage(0.9),
    }
    assert done["saved_as"] == [*state]
    tf.train.Checkpoint(**state).read(done["destination"]).expect_partial()
    state["averages"].build(state["model"].weights)
    average = state["averages"].average(state["model"].weights[0])
    assert_close(average, stored.get_tensor("dense/kernel/ExponentialMovingAverage"), 0)
    assert state["optimizer"].iterations == 7
    assert len(load_into(one_layer(), tmp_path).left_behind) == 4


def test_powers_without_slots(tmp_path):
    stored = train_and_save(tmp_path, lambda loss: v1.train.AdamOptimizer().minimize(loss), "Adam")
    for _ in ("with the graph", "without"):
        load_into(one_layer(), tmp_path, optimizer := faithful.Adam())
        assert optimizer.beta1_power.numpy() == stored.get_tensor("beta1_power")
        (tmp_path / "m.ckpt.meta").unlink(missing_ok=True)


def test_made_up_names_do_not_beat_the_order(tmp_path):
    def network(x):
        with v1.variable_scope("net"):
            return v1.layers.dense(v1.layers.dense(x, 4, tf.tanh), 4)

    class Net(keras.Model):
        def __init__(self):
            super().__init__(name="net")
            self.second, self.first = keras.layers.Dense(4), keras.layers.Dense(4, "tanh")

        def call(self, x):
            return self.second(self.first(x))

    class Outer(keras.Model):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def call(self, x):
            return self.net(x)

    saved = save_graph(tmp_path, network, X)
    keras.backend.clear_session(free_memory=False)
    (model := Outer())(X)
    load_into(model, tmp_path)
    assert_close(model(X), saved.output)


@pytest.mark.parametrize("option", [{"cell_clip": 0.1}, {"use_peepholes": True}], ids=str)
def test_cells_that_keras_lacks_are_refused(option, tmp_path):
    def network(x):
        return v1.nn.dynamic_rnn(rnn_cells().LSTMCell(4, **option), x, dtype=tf.float32)[0]

    save_graph(tmp_path, network, noise(2, 3, 4))
    convert(tmp_path, lambda: stack(keras, [3, 4], keras.layers.LSTM(4))).refused(*option)


def test_clipping_a_split_kernel_and_l2_are_pointed_out(tmp_path):
    def network(x):
        y = v1.nn.dynamic_rnn(rnn_cells().LSTMCell(4), x, dtype=tf.float32)[0]
        v1.add_to_collection("regularization_losses", tf.nn.l2_loss(v1.trainable_variables()[0]))
        tf.clip_by_norm(v1.gradients(y, v1.trainable_variables())[0], 1.0)
        return y

    save_graph(tmp_path, network, noise(2, 3, 4))
    warnings = convert(tmp_path, lambda: stack(keras, [3, 4], keras.layers.LSTM(4))).check().err
    assert "joint norm" in warnings and "tf2.faithful.L2" in warnings


def depthwise(x):
    kernel = v1.get_variable("conv/depthwise_weights", [3, 3, 2, 1])
    y = tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "VALID")
    return tf.nn.bias_add(y, v1.get_variable("conv/biases", [2]))


def with_slopes(name, shape):
    def network(x):
        y = v1.layers.conv2d(x, 3, 1, name="conv")
        return tf.nn.relu(y) - v1.get_variable(name, shape) * tf.nn.relu(-y)

    return network, lambda k: [k.layers.Conv2D(3, 1), k.layers.PReLU(shared_axes=[1, 2])]


def normalised_kernel(x):
    return x @ tf.nn.l2_normalize(v1.get_variable("head/embedding_weights", [2, 3]), 0)


def cosine_layer(k):
    class Cosine(k.layers.Layer):
        def build(self, shape):
            self.w = self.add_weight(name="embedding_weights", shape=[2, 3])

        def call(self, x):
            return x @ tf.nn.l2_normalize(self.w, 0)

    return [Cosine()]


@both_keras
@pytest.mark.parametrize("with_graph", [True, False])
@pytest.mark.parametrize(
    ("network", "layers"),
    [
        (depthwise, lambda k: [k.layers.DepthwiseConv2D(3)]),
        (normalised_kernel, cosine_layer),
        with_slopes("conv/alphas", [3]),
        with_slopes("prelu/gamma", [1, 1, 1, 3]),
        with_slopes("slope", [1, 1, 1, 3]),
    ],
)
def test_sound_models_are_not_refused(network, layers, with_graph, k, tmp_path):
    saved = save_graph(tmp_path, network, noise(2, 4, 4, 2), with_graph=with_graph)
    load_into(model := stack(k, [4, 4, 2], *layers(k)), tmp_path)
    assert_close(model(*saved.inputs), saved.output)


@pytest.mark.parametrize("entry", [{"from": "out/w", "as": "transpose"}, {"as": "keep"}], ids=str)
def test_one_entry_of_a_partial_map_settles_its_layer(entry, tmp_path):
    tensors = {"in/w": noise(4, 3), "in/b": noise(3), "out/w": noise(2, 3), "out/b": noise(2)}
    prefix = save_tensors(tmp_path / "m.ckpt", tensors)
    content = {"format_version": 1, "variables": {"head/kernel": entry}}
    (tmp_path / "map.json").write_text(json.dumps(content))
    model = stack(keras, [4], keras.layers.Dense(3), keras.layers.Dense(2, name="head"))
    load_into(model, prefix, options=ModelOptions(map=str(tmp_path / "map.json")))
    expected = tensors["out/b"] if "from" in entry else [0, 0]
    np.testing.assert_array_equal(model.layers[-1].bias, expected)


@pytest.mark.parametrize("with_graph", [True, False])
def test_trained_scalars_are_weights_whatever_their_names(with_graph, tmp_path):
    def network(x):
        return x * v1.Variable(1.0, name="step_size") * v1.Variable(1.0, name="beta_1")

    optimizer = v1.train.MomentumOptimizer(0.01, 0.9)
    save_graph(tmp_path, network, X, with_graph=with_graph, steps=2, optimizer=optimizer)
    found = inspect(tmp_path)
    assert [t.name for t in found.tensors if t.role == "weight"] == ["beta_1", "step_size"]
    assert found.step is None


def test_names_in_a_csv_stay_text_and_read_back(tmp_path):
    prefix = save_tensors(tmp_path / "m.ckpt", {"=1+1/kernel": noise(4, 2), "=1+1/bias": noise(2)})
    path, flag = tmp_path / "map.csv", model_flag(one_layer)
    lockstep("convert", prefix, tmp_path / "a", flag, f"--write_map={path}").check()
    assert ",'=1+1/kernel," in path.read_text()
    lockstep("convert", prefix, tmp_path / "b", flag, f"--map={path}").check()
