"""What `compare --graph` takes for outputs, and what it says that it did not judge."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from legacy_tf1.compat import tf as v1
from tests.support.own_models import lockstep, model_flag, noise, save_graph
from tests.support.zoo import stack

X = noise(4, 6)


def compare(folder, network, port, *flags, inputs=X):
    saved = save_graph(folder, network, inputs)
    flags += (f"--graph={folder}", f"--feed={saved.feed}", f"--report={folder}/r.html", "--json")
    return lockstep("compare", model_flag(port), *flags)


def dense(x, size=4, name="out"):
    return v1.layers.dense(x, size, name=name)


def own_code(function, heads=("out",)):
    """A port whose dense layers all take the input, and whose own code joins their outputs."""

    class Port(keras.Model):
        def __init__(self):
            super().__init__()
            self.heads = [keras.layers.Dense(4, name=name) for name in heads]

        def call(self, x):
            return function(*(head(x) for head in self.heads))

    return Port


def labels():
    return v1.placeholder(tf.float32, [None, 4])


def trained(y, loss):
    v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(loss))
    return y


def topics(outcome):
    return [cause["topic"] for cause in outcome.json(1)["diagnosis"]["causes"]]


LAST_OPS = {
    "unit length": lambda y: tf.nn.l2_normalize(y, 1),
    "exp": tf.exp,
    "shift": lambda y: y - 3,
    "swish": lambda y: y * tf.sigmoid(y),
    "scaled sigmoid": lambda y: 2 * tf.sigmoid(y),
    "transpose": tf.transpose,
}


@pytest.mark.parametrize("has_loss", [False, True])
@pytest.mark.parametrize("last", LAST_OPS.values(), ids=LAST_OPS)
def test_a_port_needs_the_last_ops(last, has_loss, tmp_path):
    def network(x):
        y = last(dense(x))
        return trained(y, tf.square(y - labels())) if has_loss else y

    compare(tmp_path, network, own_code(last)).check()
    assert "rounding" not in topics(compare(tmp_path, network, own_code(lambda y: y)))


DECISIONS = {
    "softmax": tf.nn.softmax,
    "sigmoid": tf.sigmoid,
    "argmax": lambda y: tf.argmax(tf.nn.softmax(y), 1),
    "written out": lambda y: tf.exp(y) / tf.reduce_sum(tf.exp(y), 1, keepdims=True),
}


@pytest.mark.parametrize("decide", DECISIONS.values(), ids=DECISIONS)
def test_a_final_decision_may_be_left_out_unless_it_is_fetched(decide, tmp_path):
    def network(x):
        return tf.identity(decide(dense(x)), "y")

    outcome = compare(tmp_path, network, own_code(lambda y: y))
    assert "the graph goes on to y:0" in outcome.check().err
    assert any("y:0" in gap for gap in outcome.json()["not_judged"])
    compare(tmp_path, network, own_code(lambda y: y), "--fetch=y").check(1)


LOSSES = {
    "squares": lambda x, y: tf.square(y - x[:, :4]),
    "entropy": lambda x, y: -labels() * tf.math.log(tf.clip_by_value(tf.nn.softmax(y), 1e-9, 1)),
    "critic": lambda x, y: -y,
    "built in": lambda x, y: tf.nn.sigmoid_cross_entropy_with_logits(tf.ones_like(y), y),
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_losses_summaries_and_averages_are_no_outputs(loss, tmp_path):
    def network(x):
        y = dense(x)
        v1.summary.histogram("y", y)
        v1.train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())
        return trained(y, loss(x, y))

    found = compare(tmp_path, network, own_code(lambda y: y)).json()
    assert (found["judged"], found["not_judged"][0]) == (["forward pass"], "loss")


def two_heads(x):
    tf.identity(dense(x, name="a"), "mu")
    return tf.identity(dense(x, name="b"), "lv")


@pytest.mark.parametrize(
    ("returned", "flags", "topic"),
    [
        (lambda a, b: {"mu": b, "lv": a}, (), "swapped outputs"),
        (lambda a, b: [b, a], ("--fetch=mu,lv",), "swapped outputs"),
        (lambda a, b: a, (), "missing output"),
        (lambda a, b: [a, b, a * 7], (), "extra output"),
    ],
)
def test_swapped_missing_and_extra_outputs(returned, flags, topic, tmp_path):
    assert topics(compare(tmp_path, two_heads, own_code(returned, "ab"), *flags)) == [topic]


def test_a_missing_head_is_a_gap_everywhere_and_a_difference_if_fetched(tmp_path):
    port = own_code(lambda a: a, "a")
    found = compare(tmp_path, two_heads, port).json()
    (gap,) = (gap for gap in found["not_judged"] if "lv:0" in gap)
    assert gap in found["verdict"]
    assert "lv:0 (the model lacks their weights)" in (tmp_path / "r.html").read_text()
    compare(tmp_path, two_heads, port, "--fetch=mu,lv").check(1)


@pytest.mark.parametrize(
    ("in_graph", "in_model", "count"),
    [(tf.nn.relu6, tf.nn.relu, 1), (tf.nn.relu, tf.nn.relu6, 1), (tf.nn.relu6, tf.nn.relu6, 0)],
)
def test_a_limit_that_the_feed_never_reaches(in_graph, in_model, count, tmp_path):
    found = compare(tmp_path, lambda x: in_graph(dense(x)), own_code(in_model)).json()
    assert sum("values above 6" in gap for gap in found["not_judged"]) == count


def test_a_feed_without_rows(tmp_path):
    compare(tmp_path, dense, own_code(tf.tanh), inputs=X[:0]).refused("no rows")


def tanh_gelu(x):
    return x * (0.5 * (1 + tf.tanh(0.7978845608 * (x + 0.044715 * x**3))))


def between_layers(function):
    return lambda x: dense(function(dense(x, 16, "up")))


def activated(activation):
    return lambda: stack(keras, [6], keras.layers.Dense(16, activation), keras.layers.Dense(4))


@pytest.mark.parametrize(
    ("function", "activation"),
    [
        (lambda x: x * tf.sigmoid(x), "swish"),
        (lambda x: x * tf.tanh(tf.nn.softplus(x)), "mish"),
        (lambda x: tf.maximum(x, 0.2 * x), "leaky_relu"),
        (lambda x: tf.scatter_nd(tf.range(4)[:, None], x, [4, 16]), None),
        (lambda x: tf.raw_ops.Print(input=x, data=[], first_n=0), None),
        (lambda x: tf.identity(x, "image_grad/copy"), None),
    ],
)
def test_right_ports_of_fused_ops_and_of_data_ops(function, activation, tmp_path):
    compare(tmp_path, between_layers(function), activated(activation)).check()


def test_the_two_forms_of_gelu(tmp_path):
    found = compare(tmp_path, between_layers(tanh_gelu), activated("gelu"), "--tolerance=1e-5")
    assert "tanh approximation and the model exact gelu" in found.json(1)["verdict"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_graphs(dtype, tmp_path):
    def network(x):
        kernel = tf.cast(v1.get_variable("out/kernel", [6, 4]), dtype)
        return tf.tanh(tf.cast(x, dtype) @ kernel)

    def port(activation):
        return lambda: stack(keras, [6], keras.layers.Dense(4, activation, False, name="out"))

    assert "16 bits" in compare(tmp_path, network, port("tanh")).json()["verdict"]
    compare(tmp_path, network, port("softsign")).check(1)


def test_a_py_func_and_a_mutable_table(tmp_path):
    def network(words):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
        v1.get_default_session().run(table.insert(np.int64([10, 20]), np.int64([1, 2])))
        y = tf.gather(v1.get_variable("embedding", [3, 2]), table.lookup(words), name="y")
        tf.identity(v1.py_func(np.negative, [y], tf.float32), "z")
        return y

    saved = save_graph(tmp_path, network, np.int64([20, 10]))
    flags = (f"--graph={tmp_path}", f"--feed={saved.feed}", f"--output={tmp_path}/t.npz")
    lockstep("trace", *flags, "--fetch=y").check()
    np.testing.assert_array_equal(np.load(tmp_path / "t.npz")["y"], saved.output)
    lockstep("trace", *flags, "--fetch=z").refused("py_func", "Feed the tensor after it")
