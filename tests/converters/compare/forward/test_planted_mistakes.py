"""`compare` names the layer in which a mistake was planted, and its cause."""

import keras
import pytest
import tensorflow as tf
import tf_keras

from legacy_tf1.compat import tf as v1
from tests.support.own_models import lockstep, model_flag, noise, save_graph
from tests.support.zoo import ZOO, both_keras, recurrent_port, residual_port, twins_port


def segmenter(x):
    x = v1.layers.conv2d(x, 4, 3, strides=2, padding="same", activation=tf.nn.relu)
    x = tf.nn.leaky_relu(v1.layers.batch_normalization(v1.layers.conv2d(x, 6, 3), epsilon=1e-5))
    x = v1.layers.max_pooling2d(x, 2, 2)
    x = v1.image.resize_bilinear(x, [6, 6])
    x = v1.layers.conv2d(x, 5, 3, padding="same", dilation_rate=2, activation=tf.tanh)
    x = v1.layers.dropout(tf.reduce_mean(x, [1, 2]), training=False)
    return v1.layers.dense(x, 3)


def segmenter_port(k, changed="", change=None):
    class Resize(k.layers.Layer):
        def __init__(self, half_pixel_centers=False, **kwargs):
            super().__init__(**kwargs)
            self.centres = half_pixel_centers

        def call(self, x):
            return tf.raw_ops.ResizeBilinear(images=x, size=[6, 6], half_pixel_centers=self.centres)

    layers = k.layers
    same = {"kernel_size": 3, "padding": "same"}
    plan = {
        "stem": (layers.Conv2D, {"filters": 4, "strides": 2, "activation": "relu", **same}),
        "body": (layers.Conv2D, {"filters": 6, "kernel_size": 3}),
        "norm": (layers.BatchNormalization, {"epsilon": 1e-5}),
        "leak": (lambda slope, name: layers.LeakyReLU(slope, name=name), {"slope": 0.2}),
        "pool": (layers.MaxPooling2D, {"pool_size": 2}),
        "grow": (Resize, {}),
        "wide": (layers.Conv2D, {"filters": 5, "dilation_rate": 2, "activation": "tanh", **same}),
        "mean": (layers.GlobalAveragePooling2D, {}),
        "drop": (layers.Dropout, {"rate": 0.5}),
        "head": (layers.Dense, {"units": 3}),
    }

    class Segmenter(k.Model):
        def __init__(self):
            super().__init__()
            self.steps = []
            for name, (kind, settings) in plan.items():
                own = dict(change) if name == changed else {}
                kind = getattr(layers, own.pop("kind")) if "kind" in own else kind
                own.pop("training", None)
                self.steps.append(kind(name=name, **settings | own))

        def call(self, x):
            for step in self.steps:
                is_training = step.name == changed and "training" in change
                x = step(x, training=True) if is_training else step(x)
            return x

    return Segmenter()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_graph(tmp_path_factory.mktemp("segmenter"), segmenter, noise(3, 16, 16, 2))


def compare(saved, port, *arguments, flags=()):
    flags += (f"--graph={saved.prefix}", f"--feed={saved.feed}", "--report=", "--json")
    return lockstep("compare", model_flag(port, *arguments), *flags)


def blamed(outcome):
    found = outcome.json(1)["diagnosis"]
    return found["layer"], [cause["topic"] for cause in found["causes"]]


MISTAKES = [
    ("stem", {"padding": "valid"}, "padding"),
    ("stem", {"strides": 1}, "stride"),
    ("stem", {"activation": None}, "activation"),
    ("body", {"use_bias": False}, "bias"),
    ("norm", {"epsilon": 1e-3}, "epsilon"),
    ("norm", {"training": True}, "training mode"),
    ("leak", {"slope": 0.3}, "activation"),
    ("pool", {"kind": "AveragePooling2D"}, "pooling"),
    ("grow", {"half_pixel_centers": True}, "resize convention"),
    ("wide", {"dilation_rate": 1}, "dilation"),
    ("wide", {"activation": "sigmoid"}, "activation"),
    ("mean", {"kind": "GlobalMaxPooling2D"}, "pooling"),
    ("drop", {"training": True}, "training mode"),
    ("head", {"activation": "softmax"}, "activation"),
]


@both_keras
@pytest.mark.parametrize(("layer", "change", "cause"), MISTAKES, ids=str)
def test_a_wrong_setting(saved, layer, change, cause, k):
    assert blamed(compare(saved, segmenter_port, k, layer, change)) == (layer, [cause])


@both_keras
@pytest.mark.parametrize(
    ("name", "port", "arguments", "layer", "cause"),
    [
        ("recurrent", recurrent_port, [{"recurrent_activation": "relu"}], "first", "gate settings"),
        ("recurrent", recurrent_port, [{"go_backwards": True}], "first", "direction"),
        ("recurrent", recurrent_port, [{}, {"reset_after": True}], "second", "gate settings"),
        ("residual", residual_port, ["epsilon"], "blocks_1/norm", "epsilon"),
        ("residual", residual_port, ["no shortcut"], "blocks_1", "missing connection"),
        ("residual", residual_port, ["early relu"], "blocks_1", "code between layers"),
        ("residual", residual_port, ["flatten order"], "head", "layout"),
        ("twins", twins_port, ["elu"], "tower/hidden", "activation"),
        ("twins", twins_port, ["relu", True], "join", "input order"),
    ],
)
def test_cells_blocks_and_shared_layers(zoo, name, port, arguments, layer, cause, k):
    assert blamed(compare(zoo(name), port, k, *arguments)) == (layer, [cause])


@both_keras
def test_the_correct_port_passes(saved, k):
    rows = compare(saved, segmenter_port, k).json()["layers"]
    assert [row["status"] for row in rows] == ["equal"] * 10


@both_keras
@pytest.mark.parametrize("name", ZOO)
def test_the_correct_ports_of_the_zoo_pass(zoo, name, k):
    assert compare(zoo(name), ZOO[name][2], k).json()["diagnosis"] is None


def test_own_errors_are_told_from_inherited_ones(saved):
    rows = compare(saved, segmenter_port, keras, "leak", {"slope": 0.3}).json(1)["layers"]
    statuses = {row["layer"]: row["status"] for row in rows}
    assert [statuses[name] for name in ("norm", "leak", "wide", "head")] == [
        "equal",
        "own error",
        "inherited",
        "inherited",
    ]


def test_a_forget_bias_that_was_left_out(zoo):
    outcome = compare(zoo("recurrent"), recurrent_port, tf_keras, flags=("--forget_bias=0",))
    assert blamed(outcome) == ("first", ["gate settings"])
    assert "forget bias 0.5 and the model 0" in outcome.json(1)["verdict"]
