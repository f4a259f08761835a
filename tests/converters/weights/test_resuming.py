"""Training that is resumed in TF2 follows the TF1 run."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from converters.weights.filling import load_into
from legacy_tf1.compat import tf as v1
from tests.support.own_models import assert_close, lockstep, model_flag, noise
from tests.support.zoo import WORDS, recurrent, recurrent_port, stack
from tf2 import faithful

OPTIMIZERS = {
    "Adam": {"learning_rate": 0.02, "beta1": 0.8},
    "Momentum": {"learning_rate": 0.1, "momentum": 0.9, "use_nesterov": True},
    "RMSProp": {"learning_rate": 0.02, "decay": 0.7, "momentum": 0.5},
    "Adagrad": {"learning_rate": 0.2},
}
STEPS = 5
TARGETS = noise(3, 2, seed=3)


def plain(words):
    x = tf.nn.embedding_lookup(v1.get_variable("embedding", [11, 3]), words)
    return v1.layers.dense(v1.layers.dense(v1.layers.flatten(x), 4, tf.tanh), 2)


def plain_port(k):
    layers = k.layers.Embedding(11, 3), k.layers.Flatten(), k.layers.Dense(4, "tanh")
    return stack(k, [5], *layers, k.layers.Dense(2), dtype="int32")


@pytest.fixture(scope="module")
def tf1_run(tmp_path_factory):
    @functools.cache
    def run(kind, network=plain):
        """A checkpoint from the middle of a run, and the losses of the steps after it."""
        with v1.Graph().as_default(), v1.Session() as session:
            v1.set_random_seed(0)
            words = v1.placeholder(tf.int32, [None, 5])
            loss = tf.reduce_mean(tf.square(network(words) - TARGETS))
            optimizer = getattr(v1.train, f"{kind}Optimizer")(**OPTIMIZERS[kind])
            train = optimizer.minimize(loss, v1.train.get_or_create_global_step())

            def steps():
                losses = []
                for _ in range(STEPS):
                    losses.append(session.run(loss, {words: WORDS}))
                    session.run(train, {words: WORDS})
                return losses

            session.run(v1.global_variables_initializer())
            steps()
            prefix = v1.train.Saver().save(session, str(tmp_path_factory.mktemp(kind) / "m.ckpt"))
            return prefix, steps()

    return run


def own_loop(model, optimizer):
    losses = []
    for _ in range(STEPS):
        with tf.GradientTape() as tape:
            losses.append(tf.reduce_mean(tf.square(model(WORDS) - TARGETS)))
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(losses[-1], weights), weights, strict=True))
    return losses


def fit(model, optimizer):
    model.compile(optimizer, "mse")
    return model.fit(WORDS, TARGETS, epochs=STEPS, shuffle=False, verbose=0).history["loss"]


def restored(prefix, folder, port, k, kind):
    done = lockstep("convert", prefix, folder, model_flag(port, k), "--json").json()
    assert done["optimizer"].startswith(f"tf2.faithful.{kind}(learning_rate=")
    model, optimizer = port(k), getattr(faithful, kind)(**OPTIMIZERS[kind])
    tf.train.Checkpoint(model=model, optimizer=optimizer).read(done["destination"])
    return model, optimizer


@pytest.mark.parametrize("kind", OPTIMIZERS)
@pytest.mark.parametrize(
    ("k", "train"),
    [(tf_keras, own_loop), (keras, own_loop), (tf_keras, fit)],
    ids=["tf_keras", "keras3", "fit"],
)
def test_resumes_from_the_converted_checkpoint(tf1_run, kind, k, train, tmp_path):
    prefix, losses = tf1_run(kind)
    model, optimizer = restored(prefix, tmp_path, plain_port, k, kind)
    assert_close(train(model, optimizer), losses)
    assert optimizer.iterations == 2 * STEPS


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_the_state_matters_and_load_into_fills_it(tf1_run, kind):
    prefix, losses = tf1_run(kind)
    filled, fresh = (getattr(faithful, kind)(**OPTIMIZERS[kind]) for _ in range(2))
    load_into(model := plain_port(tf_keras), prefix, filled)
    assert_close(own_loop(model, filled), losses)
    load_into(model, prefix)
    assert np.abs(np.subtract(own_loop(model, fresh), losses)).max() > 1e-3 * max(losses)


def test_the_slots_of_cells_are_rearranged_like_their_weights(tf1_run, tmp_path):
    prefix, losses = tf1_run("Adam", recurrent)
    assert_close(own_loop(*restored(prefix, tmp_path, recurrent_port, keras, "Adam")), losses)


def test_another_kind_of_optimizer_is_refused(tf1_run, tmp_path):
    model = model_flag(lambda: (plain_port(tf_keras), faithful.Adagrad(0.1)))
    lockstep("convert", tf1_run("Adam")[0], tmp_path / "out", model).refused("tf2.faithful.Adam")
    assert not (tmp_path / "out").exists()


def test_other_settings_than_the_graphs_are_pointed_out(tf1_run, tmp_path):
    model = model_flag(lambda: (plain_port(tf_keras), faithful.Adam(0.02)))
    done = lockstep("convert", tf1_run("Adam")[0], tmp_path, model).check()
    assert "beta1=0.8, and yours 0.9" in done.err
