"""Frozen graphs, joined checkpoints, NCHW, rare cells, BERT's state, exports and the way back."""

import keras
import pytest
import tensorflow as tf
import tf_keras
from keras import layers

from converters.implementations import open_checkpoint
from legacy_tf1.compat import tf as v1
from tests.support.own_models import (
    assert_close,
    lockstep,
    loss_flag,
    model_flag,
    noise,
    save_graph,
)
from tests.support.zoo import rnn_cells
from tf2 import faithful


def two_layers(x):
    return v1.layers.dense(v1.layers.dense(x, 3, v1.tanh, name="a"), 2, name="b")


def two_layer_port():
    return keras.Sequential([keras.Input([4]), layers.Dense(3, "tanh"), layers.Dense(2)])


def compare(graph, factory, *flags):
    return lockstep("compare", f"--graph={graph}", model_flag(factory), "--report=", *flags)


def restored(saved):
    session = v1.Session(graph=v1.Graph())
    with session.graph.as_default():
        v1.train.import_meta_graph(f"{saved.prefix}.meta").restore(session, str(saved.prefix))
    return session


@pytest.mark.parametrize("name", ["frozen.pb", "frozen.pbtxt"])
def test_a_frozen_graph_is_read_like_a_checkpoint(tmp_path, name):
    saved = save_graph(tmp_path / "old", two_layers, noise(2, 4))
    with restored(saved) as session:
        frozen = v1.graph_util.convert_variables_to_constants(
            session, session.graph_def, ["b/BiasAdd"]
        )
    v1.train.write_graph(frozen, str(tmp_path), name, as_text=name.endswith("txt"))

    assert "a/kernel" in lockstep("inspect", tmp_path / name).check().out
    compare(tmp_path / name, two_layer_port).check()


def test_several_checkpoints_fill_one_graph(tmp_path):
    saved = save_graph(tmp_path / "old", two_layers, noise(2, 4))
    with restored(saved) as session, session.graph.as_default():
        for scope in "ab":
            v1.train.Saver(v1.global_variables(scope)).save(session, str(tmp_path / scope / "m"))

    compare(tmp_path / "b", two_layer_port).check(2)
    compare(f"{tmp_path / 'a'},{tmp_path / 'b'}", two_layer_port).check()


def test_a_channels_first_graph_runs_and_its_flatten_is_named(tmp_path):
    with v1.Graph().as_default(), v1.Session() as session:
        x = v1.transpose(v1.placeholder(v1.float32, [None, 6, 6, 2], "x"), [0, 3, 1, 2])
        x = v1.layers.conv2d(x, 4, 3, data_format="channels_first")
        x = v1.layers.max_pooling2d(x, 2, 2, data_format="channels_first")
        v1.layers.dense(v1.reshape(x, [-1, 16]), 3)
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "old/model.ckpt"))

    def port(*permute):
        start = [keras.Input([6, 6, 2]), layers.Conv2D(4, 3), layers.MaxPool2D()]
        return keras.Sequential([*start, *permute, layers.Flatten(), layers.Dense(3)])

    assert "channels" in compare(tmp_path / "old", port).check(1).out
    compare(tmp_path / "old", lambda: port(layers.Permute([3, 1, 2]))).check()
    converted = lockstep("convert", tmp_path / "old", tmp_path / "new", model_flag(port))
    assert "flattens channels-first" in converted.check().err


def test_a_cudnn_compatible_gru_fills_kerass_default_one(tmp_path):
    def network(x):
        def dense(name, inputs, units):
            return v1.layers.dense(
                inputs, units, name=f"cudnn_compatible_gru_cell/{name}", reuse=v1.AUTO_REUSE
            )

        h = v1.zeros([2, 4])
        for step in v1.unstack(x, axis=1):
            reset, update = v1.split(v1.sigmoid(dense("gates", v1.concat([step, h], 1), 8)), 2, 1)
            candidate = dense("candidate/input_projection", step, 4)
            candidate += reset * dense("candidate/hidden_projection", h, 4)
            h = (1 - update) * v1.tanh(candidate) + update * h
        return h

    saved = save_graph(tmp_path / "old", network, noise(2, 5, 3), with_graph=False)
    model = keras.Sequential([keras.Input([5, 3]), layers.GRU(4)])

    lockstep("convert", saved.prefix, tmp_path / "new", model_flag(lambda: model)).check()

    assert_close(model(saved.inputs[0]), saved.output)


@pytest.mark.parametrize(
    ("api", "cell"), [(tf_keras, faithful.LSTMCell), (keras, faithful.Keras3LSTMCell)]
)
def test_peepholes_a_projection_and_clipping(tmp_path, api, cell):
    options = {"use_peepholes": True, "num_proj": 3, "cell_clip": 0.3, "proj_clip": 0.1}

    def network(x):
        return v1.nn.dynamic_rnn(rnn_cells().LSTMCell(5, **options), x, dtype=v1.float32)[0]

    saved = save_graph(tmp_path / "old", network, noise(2, 6, 4))
    model = api.Sequential(
        [api.Input([6, 4]), api.layers.RNN(cell(5, **options), return_sequences=True)]
    )

    lockstep("convert", saved.prefix, tmp_path / "new", model_flag(lambda: model)).check()

    assert_close(model(saved.inputs[0]), saved.output)


def test_parallel_branches_are_paired_by_order_on_request(tmp_path):
    def network(x):
        q, k, v = (v1.layers.dense(x, 4, name=name) for name in ("query", "key", "value"))
        return v1.nn.softmax(q - 2 * k) * v

    def port():
        x = keras.Input([4])
        q, k, v = (layers.Dense(4)(x) for _ in range(3))
        return keras.Model(x, keras.ops.softmax(q - 2 * k) * v)

    saved = save_graph(tmp_path / "old", network, noise(2, 4))

    compare(saved.prefix, port).refused("--by_order")
    compare(saved.prefix, port, "--by_order").check()


def test_a_keras_file_and_a_saved_model_compute_what_the_graph_did(tmp_path):
    saved = save_graph(tmp_path / "old", two_layers, noise(2, 4))
    flag = model_flag(two_layer_port)

    lockstep("convert", saved.prefix, tmp_path / "new.keras", flag).check()
    lockstep("convert", saved.prefix, tmp_path / "served", flag, "--to=saved_model").check()

    assert_close(keras.saving.load_model(tmp_path / "new.keras")(saved.inputs[0]), saved.output)
    assert_close(tf.saved_model.load(str(tmp_path / "served"))(saved.inputs[0]), saved.output)
    lockstep("convert", saved.prefix, tmp_path / "x", "--to=saved_model").refused("--model")


def test_a_model_that_trained_on_returns_to_where_tf1_would_be(tmp_path):
    def network(x):
        outputs = v1.nn.dynamic_rnn(rnn_cells().BasicLSTMCell(5), x, dtype=v1.float32)[0]
        return v1.layers.dense(outputs[:, -1], 2)

    def port():
        return keras.Sequential([keras.Input([6, 4]), layers.LSTM(5), layers.Dense(2)])

    x = noise(3, 6, 4)
    old, later = (save_graph(tmp_path / str(n), network, x, steps=n).prefix for n in (2, 4))
    lockstep("convert", old, tmp_path / "new", model_flag(port)).check()
    model, optimizer = port(), faithful.Adam(0.01)
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    checkpoint.read(str(tmp_path / "new/model.ckpt"))
    for _ in range(2):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - 1))
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    trained = checkpoint.save(str(tmp_path / "new/trained"))

    lockstep("convert", trained, tmp_path / "back", "--to=tf1", model_flag(port)).check()

    back, expected = open_checkpoint(tmp_path / "back"), open_checkpoint(later)
    assert back.layout == expected.layout
    for name in expected:
        assert_close(back[name], expected[name], 1e-4)


class BertOptimizer:
    def minimize(self, loss):
        weights, assigns = v1.trainable_variables(), []
        for gradient, weight in zip(v1.gradients(loss, weights), weights, strict=True):
            m, v = (
                v1.Variable(v1.zeros(weight.shape), False, name=f"{weight.op.name}/adam_{n}")
                for n in "mv"
            )
            next_m, next_v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * v1.square(gradient)
            move = next_m / (v1.sqrt(next_v) + 1e-6)
            move = move + 0.01 * weight if "kernel" in weight.name else move
            assigns += [weight.assign(weight - 0.02 * move), m.assign(next_m), v.assign(next_v)]
        return v1.group(*assigns)


def test_berts_optimizer_goes_on_from_its_state(tmp_path):
    saved = save_graph(
        tmp_path / "old", two_layers, noise(5, 4), steps=2, optimizer=BertOptimizer()
    )

    def step(model, optimizer, batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(batch["x0"]) - 1))
        weights = model.trainable_variables
        pairs = zip(tape.gradient(loss, weights), weights, strict=True)
        optimizer.apply_gradients(pairs, decay_var_list=weights[::2])
        return loss

    def port():
        return two_layer_port(), faithful.AdamWeightDecay(0.02, 0.01)

    found = compare(saved.prefix, port, loss_flag(step, "step"), f"--feed={saved.feed}", "--json")
    done = lockstep("convert", saved.prefix, tmp_path / "new", model_flag(two_layer_port), "--json")

    assert "optimizer state" in found.json()["judged"]
    assert done.json()["optimizer"].startswith("tf2.faithful.AdamWeightDecay(")
    assert done.json()["left_behind"] == []
