"""Small TF1 networks, each with a correct port that works in either Keras, `k`."""

import os
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from legacy_tf1.compat import tf as v1
from tests.support.own_models import noise

both_keras = pytest.mark.parametrize("k", [tf_keras, keras], ids=["tf_keras", "keras3"])
WORDS = np.random.default_rng(2).integers(0, 11, (3, 5)).astype(np.int32)


def rnn_cells():
    """Like `v1.layers`, they bind to a Keras on first use, and Keras 3 does not have them."""
    with mock.patch.dict(os.environ, TF_USE_LEGACY_KERAS="1"):
        _ = v1.nn.rnn_cell.LSTMCell
    return v1.nn.rnn_cell


def weight(*shape, name=None):
    return v1.Variable(tf.zeros(shape), name=name)


def stack(k, shape, *layers, dtype="float32"):
    return k.Sequential([k.Input(shape, dtype=dtype), *layers])


def unnamed(x):
    """`Variable` to `Variable_5`, made in another order than they are used."""
    last, middle, first = (weight(4, 4) for _ in range(3))
    for kernel in (first, middle, last):
        x = tf.tanh(x @ kernel + weight(4))
    return x


def unnamed_port(k):
    return stack(k, [4], *(k.layers.Dense(4, "tanh") for _ in range(3)))


def signal(x):
    x = v1.layers.conv1d(x, 4, 3, padding="same", dilation_rate=2, activation=tf.nn.relu)
    x = v1.layers.max_pooling1d(v1.layers.conv1d(x, 4, 3, strides=2), 2, 2)
    return v1.layers.dense(tf.reduce_mean(x, 1), 2)


def signal_port(k):
    return stack(
        k,
        [12, 4],
        k.layers.Conv1D(4, 3, padding="same", dilation_rate=2, activation="relu"),
        k.layers.Conv1D(4, 3, strides=2),
        k.layers.MaxPooling1D(),
        k.layers.GlobalAveragePooling1D(),
        k.layers.Dense(2),
    )


def image(x):
    """Its first two kernels have one shape, and only the graph shows which is transposed."""
    x = tf.nn.conv2d(x, weight(3, 3, 3, 3), 2, "SAME") + weight(3)
    x = tf.nn.conv2d_transpose(x, weight(3, 3, 3, 3), [tf.shape(x)[0], 8, 8, 3], 2) + weight(3)
    x = tf.nn.depthwise_conv2d(tf.nn.relu(x), weight(3, 3, 3, 2), [1, 1, 1, 1], "VALID")
    x = v1.layers.batch_normalization(x, epsilon=1e-4)
    return v1.layers.separable_conv2d(x, 5, 3)


def image_port(k):
    return stack(
        k,
        [8, 8, 3],
        k.layers.Conv2D(3, 3, 2, "same"),
        k.layers.Conv2DTranspose(3, 3, 2, "same", activation="relu"),
        k.layers.DepthwiseConv2D(3, depth_multiplier=2, use_bias=False),
        k.layers.BatchNormalization(epsilon=1e-4),
        k.layers.SeparableConv2D(5, 3),
    )


def volume(x):
    x = v1.layers.batch_normalization(v1.layers.conv3d(x, 3, 2), scale=False)
    return v1.layers.conv3d_transpose(tf.nn.elu(x), 2, 2, strides=2)


def volume_port(k):
    return stack(
        k,
        [4, 4, 4, 2],
        k.layers.Conv3D(3, 2),
        k.layers.BatchNormalization(scale=False),
        k.layers.ELU(),
        k.layers.Conv3DTranspose(2, 2, 2),
    )


def text(words):
    """With a hand-written layer norm, and a kernel that is stored transposed."""
    x = tf.nn.embedding_lookup(weight(11, 6), words)
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    x = weight(6) * (x - mean) / tf.sqrt(variance + 1e-6) + weight(6)
    return tf.matmul(tf.reduce_max(x, 1), weight(6, 6), transpose_b=True) + weight(6)


def text_port(k):
    return stack(
        k,
        [5],
        k.layers.Embedding(11, 6),
        k.layers.LayerNormalization(epsilon=1e-6),
        k.layers.GlobalMaxPooling1D(),
        k.layers.Dense(6),
        dtype="int32",
    )


def recurrent(words, forget_bias=0.5):
    x = tf.nn.embedding_lookup(v1.get_variable("embedding", [11, 6]), words)
    cells = rnn_cells()
    x, _ = v1.nn.dynamic_rnn(cells.LSTMCell(4, forget_bias=forget_bias), x, dtype=tf.float32)
    _, state = v1.nn.dynamic_rnn(cells.GRUCell(3), x, dtype=tf.float32)
    return v1.layers.dense(state, 2)


def recurrent_port(k, lstm=None, gru=None):
    return stack(
        k,
        [5],
        k.layers.Embedding(11, 6),
        k.layers.LSTM(4, return_sequences=True, name="first", **(lstm or {})),
        k.layers.GRU(3, name="second", **({"reset_after": False} | (gru or {}))),
        k.layers.Dense(2),
        dtype="int32",
    )


def both_ways(x):
    cells = rnn_cells()
    pair, _ = v1.nn.bidirectional_dynamic_rnn(
        cells.BasicLSTMCell(3), cells.BasicLSTMCell(3), x, dtype=tf.float32
    )
    deep = cells.MultiRNNCell([cells.GRUCell(6), cells.GRUCell(6), cells.BasicRNNCell(2)])
    return v1.nn.dynamic_rnn(deep, tf.concat(pair, 2), dtype=tf.float32)[0]


def both_ways_port(k):
    return stack(
        k,
        [4, 2],
        k.layers.Bidirectional(k.layers.LSTM(3, return_sequences=True)),
        k.layers.GRU(6, return_sequences=True, reset_after=False),
        k.layers.GRU(6, return_sequences=True, reset_after=False),
        k.layers.SimpleRNN(2, return_sequences=True),
    )


def residual(x):
    for index in range(2):
        with v1.variable_scope(f"unit_{index}"):
            y = v1.layers.conv2d(x, 4, 3, padding="same", use_bias=False)
            y = tf.nn.relu(v1.layers.batch_normalization(y, epsilon=1e-5))
            x = tf.nn.relu(x + v1.layers.conv2d(y, 4, 3, padding="same"))
    return v1.layers.dense(v1.layers.flatten(x), 3, name="logits")


def residual_port(k, mistake=None):
    """Subclassed and nested, and without variables until it is called."""

    class Block(k.layers.Layer):
        def __init__(self, mistake=None):
            super().__init__()
            self.mistake = mistake
            self.widen = k.layers.Conv2D(4, 3, padding="same", use_bias=False)
            self.norm = k.layers.BatchNormalization(epsilon=0.1 if mistake == "epsilon" else 1e-5)
            self.narrow = k.layers.Conv2D(4, 3, padding="same")

        def call(self, x):
            y = self.narrow(tf.nn.relu(self.norm(self.widen(x))))
            if self.mistake == "early relu":
                return x + tf.nn.relu(y)
            return tf.nn.relu(y if self.mistake == "no shortcut" else x + y)

    class Network(k.Model):
        def __init__(self):
            super().__init__()
            self.blocks = [Block(), Block(mistake)]
            self.head = k.layers.Dense(3)

        def call(self, x):
            for block in self.blocks:
                x = block(x)
            x = tf.transpose(x, [0, 3, 1, 2]) if mistake == "flatten order" else x
            return self.head(tf.reshape(x, [-1, 100]))

    return Network()


def twins(left, right):
    def tower(x):
        with v1.variable_scope("tower", reuse=v1.AUTO_REUSE):
            return v1.layers.dense(v1.layers.dense(x, 5, tf.nn.relu, name="a"), 3, name="b")

    return v1.layers.dense(tf.concat([tower(left), tower(right)], 1), 2, tf.nn.softmax)


def twins_port(k, activation="relu", is_swapped=False):
    """A nested model that is applied twice."""
    hidden = k.layers.Dense(5, activation, name="hidden")
    tower = k.Sequential([k.Input([4]), hidden, k.layers.Dense(3)], name="tower")
    inputs = [k.Input([4]), k.Input([4])]
    towers = [tower(x) for x in inputs]
    joined = k.layers.Concatenate(name="join")(towers[::-1] if is_swapped else towers)
    return k.Model(inputs, k.layers.Dense(2, "softmax")(joined))


ZOO = {
    "unnamed": (unnamed, [noise(3, 4)], unnamed_port),
    "signal": (signal, [noise(3, 12, 4)], signal_port),
    "image": (image, [noise(2, 8, 8, 3)], image_port),
    "volume": (volume, [noise(2, 4, 4, 4, 2)], volume_port),
    "text": (text, [WORDS], text_port),
    "recurrent": (recurrent, [WORDS], recurrent_port),
    "both_ways": (both_ways, [noise(3, 4, 2)], both_ways_port),
    "residual": (residual, [noise(2, 5, 5, 4)], residual_port),
    "twins": (twins, [noise(3, 4), noise(3, 4, seed=5)], twins_port),
}
