"""Mistakes in a training step, each planted alone in a port that is otherwise right."""

import functools

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras import layers

from legacy_tf1.compat import tf as v1
from tests.support.own_models import lockstep, loss_flag, model_flag, noise, plain_session
from tf2 import faithful

RIGHT = {
    "l2": 1e-2, "l1": 0.0, "penalised": 2, "reduce": tf.reduce_mean, "scale": 1.0, "smoothing": 0.1,
    "dropout": 0.25, "training": None, "norm": 0.9, "frozen": None, "rate": 1.0, "schedule": True,
    "clip": {"global_clipnorm": 0.2}, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8,
    "kind": faithful.Adam, "decay": 0.9,
}  # fmt: skip
MISTAKES = {
    "doubled penalty": ({"l2": 2e-2}, "penalty"),
    "no penalty": ({"l2": 0.0}, "penalty"),
    "one kernel unpenalised": ({"penalised": 1}, "penalty"),
    "an L1 penalty too": ({"l1": 1e-3}, "penalty"),
    "a sum": ({"reduce": tf.reduce_sum}, "sum for a mean"),
    "a scaled loss": ({"scale": 1.5}, "loss scale"),
    "no label smoothing": ({"smoothing": 0.0}, None),
    "no dropout": ({"dropout": 0.0}, "randomness"),
    "another dropout rate": ({"dropout": 0.3}, None),
    "batch norm in inference mode": ({"training": False}, "training mode"),
    "Keras's batch-norm momentum": ({"norm": 0.99}, "batch-norm momentum"),
    "a frozen layer": ({"frozen": "logits"}, "frozen variable"),
    "a thawed layer": ({"frozen": ""}, "frozen variable"),
    "no clipping": ({"clip": {}}, "clipping"),
    "clipping by tensor": ({"clip": {"clipnorm": 0.2}}, "clipping"),
    "another clipping norm": ({"clip": {"global_clipnorm": 0.25}}, "clipping"),
    "a doubled rate": ({"rate": 2.0}, "learning rate"),
    "a lost schedule": ({"schedule": False}, "learning rate"),
    "another beta1": ({"beta1": 0.5}, "momentum"),
    "another beta2": ({"beta2": 0.99}, "beta2"),
    "Keras's epsilon": ({"epsilon": 1e-7}, "epsilon"),
    "Nadam": ({"kind": faithful.Nadam}, "optimizer"),
    "another decay of the averages": ({"decay": 0.99}, "average's decay"),
}


def save(folder, rate):
    with v1.Graph().as_default(), plain_session() as session:
        v1.set_random_seed(0)
        x, y = v1.placeholder(v1.float32, [None, 5], "x"), v1.placeholder(v1.int32, [None], "y")
        h = v1.layers.dense(x, 5, v1.tanh, name="fixed", trainable=False)
        h = v1.layers.dense(h, 7, use_bias=False, name="hidden")
        h = v1.tanh(v1.layers.batch_normalization(h, momentum=0.9, training=True, name="norm"))
        logits = v1.layers.dense(v1.nn.dropout(h, rate=0.25), 3, name="logits")
        kernels = [v for v in v1.trainable_variables() if "kernel" in v.name]
        loss = v1.losses.softmax_cross_entropy(v1.one_hot(y, 3), logits, label_smoothing=0.1)
        loss += 1e-2 * v1.add_n([v1.nn.l2_loss(kernel) for kernel in kernels])
        step, weights = v1.train.create_global_step(), v1.trainable_variables()
        optimizer = v1.train.AdamOptimizer(
            v1.train.piecewise_constant(step, [5000], [rate, rate / 10])
        )
        gradients = v1.clip_by_global_norm(v1.gradients(loss, weights), 0.2)[0]
        update = optimizer.apply_gradients(zip(gradients, weights, strict=True), step)
        with v1.control_dependencies([update, *v1.get_collection("update_ops")]):
            train = v1.group(v1.train.ExponentialMovingAverage(0.9).apply(weights), name="train")
        session.run(v1.global_variables_initializer())
        for weight in weights:
            weight.load(session.run(weight) + 0.1 * noise(*weight.shape), session)
        np.savez(folder / "feed.npz", x=noise(8, 5), y=np.arange(8) % 3)
        for _ in range(2):
            session.run(train, {x: noise(8, 5, seed=2), y: np.arange(8) % 3})
        v1.train.Saver().save(session, str(folder / "model.ckpt"))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    @functools.cache
    def saved(rate):
        save(folder := tmp_path_factory.mktemp("old"), rate)
        return folder

    return saved


def build(rate, choices):
    x = layers.Input([5])
    h = layers.Dense(5, "tanh", name="fixed", trainable=choices["frozen"] == "")(x)
    h = layers.Dense(7, use_bias=False, name="hidden")(h)
    h = faithful.BatchNorm(choices["norm"], name="norm")(h, training=choices["training"])
    h = layers.Dropout(choices["dropout"])(tf.tanh(h))
    logits = layers.Dense(3, name="logits", trainable=choices["frozen"] != "logits")
    model = tf_keras.Model(x, logits(h))
    model.choices = lambda: choices
    rate *= choices["rate"]
    if choices["schedule"]:
        rate = tf_keras.optimizers.schedules.PiecewiseConstantDecay([5000], [rate, rate / 10])
    if choices["kind"] is tf_keras.optimizers.Adam:
        return model, tf_keras.optimizers.Adam(rate, epsilon=1e-8, **choices["clip"])
    settings = {name: choices[name] for name in ("beta1", "beta2", "epsilon")}
    optimizer = choices["kind"](rate, **settings, **choices["clip"])
    return model, optimizer, faithful.ExponentialMovingAverage(choices["decay"])


def loss(model, batch):
    choices = model.choices()
    targets = tf.one_hot(batch["y"], 3) * (1 - choices["smoothing"]) + choices["smoothing"] / 3
    errors = tf.nn.softmax_cross_entropy_with_logits(targets, model(batch["x"], training=True))
    kernels = [
        model.get_layer(name).kernel for name in ("hidden", "logits")[: choices["penalised"]]
    ]
    penalty = sum(choices["l2"] * tf.nn.l2_loss(k) + choices["l1"] * tf.norm(k, 1) for k in kernels)
    return choices["scale"] * choices["reduce"](errors) + penalty


def compare(folder, rate, changes, steps=1):
    flags = model_flag(build, rate, RIGHT | changes), f"--steps={steps}", "--report=", "--json"
    feed, function = f"--feed={folder / 'feed.npz'}", loss_flag(loss)
    return lockstep("compare", f"--graph={folder}", feed, function, *flags)


RATES = [1e-2, pytest.param(1e-6, marks=pytest.mark.slow)]


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("kind", [faithful.Adam, tf_keras.optimizers.Adam])
def test_the_right_port_is_equal(old, rate, kind):
    found = compare(old(rate), rate, {"kind": kind}, steps=3).json()

    assert {"loss", "gradients", "optimizer settings", "optimizer state"} <= set(found["judged"])
    assert ("has no counterpart" in found["verdict"]) == (kind is not faithful.Adam)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.slow
def test_a_mistake_is_different_and_has_its_cause(old, rate, mistake):
    changes, topic = MISTAKES[mistake]

    found = compare(old(rate), rate, changes).json(1)

    assert [cause["topic"] for cause in found["causes"]] == [topic] * bool(topic), found["verdict"]
