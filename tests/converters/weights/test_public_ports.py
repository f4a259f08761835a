"""Ports of strangers' networks, with no hand-written map."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.support.own_models import assert_close, lockstep, model_flag, public_checkpoint
from tests.support.zoo import both_keras, stack


def lenet(k):
    return stack(
        k,
        [32, 32, 3],
        k.layers.Conv2D(12, 5, activation="relu"),
        k.layers.MaxPooling2D(),
        k.layers.Conv2D(20, 5, activation="relu"),
        k.layers.MaxPooling2D(),
        k.layers.Flatten(),
        k.layers.Dense(150, "relu"),
        k.layers.Dropout(0.5),
        k.layers.Dense(120, "relu"),
        k.layers.Dropout(0.5),
        k.layers.Dense(43),
    )


def srcnn(k):
    sizes = [(64, 9, "relu"), (32, 1, "relu"), (1, 5, None)]
    return stack(k, [None, None, 1], *(k.layers.Conv2D(n, s, activation=a) for n, s, a in sizes))


def phasenet(k):
    def unit(x, size, stride=1, kind=k.layers.Conv2D, use_bias=False):
        x = kind(size, (7, 1), (stride, 1), "same", use_bias=use_bias)(x)
        return k.layers.ReLU()(k.layers.BatchNormalization()(x))

    x = unit(signal := k.Input([3000, 1, 3]), 8, use_bias=True)
    skips = []
    for size in (8, 16, 32, 64):
        skips.append(unit(x, size))
        x = unit(skips[-1], size, 4)
    x = unit(x, 128)
    for skip in reversed(skips):
        x = unit(x, skip.shape[-1], 4, k.layers.Conv2DTranspose)
        spare = x.shape[1] - skip.shape[1]
        x = k.layers.Cropping2D(((spare // 2, spare - spare // 2), (0, 0)))(x)
        x = unit(k.layers.Concatenate()([skip, x]), skip.shape[-1])
    return k.Model(signal, k.layers.Conv2D(3, 1)(x))


def ffn(k):
    def convolve(x, activation=None):
        return k.layers.Conv3D(32, 3, padding="same", activation=activation)(x)

    patches, seed = (k.Input([None, None, None, 1], name=name) for name in ("patches", "seed"))
    x = convolve(convolve(k.layers.Concatenate()([patches, seed]), "relu"))
    for _ in range(11):
        x = x + convolve(convolve(k.layers.ReLU()(x), "relu"))
    return k.Model([patches, seed], seed + k.layers.Conv3D(1, 1)(k.layers.ReLU()(x)))


def thai(k):
    class Segmenter(k.Model):
        def __init__(self):
            super().__init__()
            self.letters, self.head = k.layers.Embedding(178, 128), k.layers.Dense(2)
            gru = k.layers.GRU(128, return_sequences=True, reset_after=False)
            self.reader = k.layers.Bidirectional(gru)

        def call(self, inputs):
            mask = tf.sequence_mask(inputs[1], tf.shape(inputs[0])[1])
            return self.head(self.reader(self.letters(inputs[0]), mask=mask))

    (model := Segmenter())([tf.ones([1, 2], tf.int64), tf.constant([2])])
    return model


def chatbot(k):
    return stack(k, [80], k.layers.Dense(8), k.layers.Dense(8), k.layers.Dense(16, "softmax"))


def check_port(shared, name, port, k, keys, tmp_path):
    folder, expected = public_checkpoint(shared, name)
    lockstep("convert", folder, tmp_path / "port.weights.h5", model_flag(port, k)).check()
    (model := port(k)).load_weights(str(tmp_path / "port.weights.h5"))
    recorded = np.load(folder / "io.npz")
    inputs = [tf.constant(recorded[key]) for key in keys]
    assert_close(model(inputs if len(inputs) > 1 else inputs[0]), recorded["output"])
    feed = ",".join(f"{t}={folder}/io.npz:{key}" for t, key in expected["feeds"].items())
    flags = (f"--graph={folder}", f"--feed={feed}", "--report=")
    lockstep("compare", model_flag(port, k), *flags).check()


@both_keras
@pytest.mark.parametrize(
    ("name", "port", "key"), [("lenet-adam", lenet, "x"), ("srcnn-v1", srcnn, "images")]
)
def test_plain_stacks(shared, name, port, key, k, tmp_path):
    check_port(shared, name, port, k, [key], tmp_path)


@pytest.mark.slow
@both_keras
@pytest.mark.parametrize(
    ("name", "port", "keys"),
    [
        ("phasenet-bn", phasenet, ["X"]),
        ("ffn-conv3d", ffn, ["patches", "seed"]),
        ("thai-gru-savedmodel", thai, ["inputs", "lengths"]),
        ("tflearn-windows-path", chatbot, ["x"]),
    ],
)
def test_skips_residuals_and_a_shared_cell(shared, name, port, keys, k, tmp_path):
    check_port(shared, name, port, k, keys, tmp_path)


def test_a_part_of_a_graph_that_reads_from_queues(shared):
    def proposal_net(k):
        def unit(size):
            return k.layers.Conv2D(size, 3), k.layers.PReLU(shared_axes=[1, 2])

        pool = k.layers.MaxPooling2D(padding="same")
        return stack(k, [12, 12, 3], *unit(10), pool, *unit(16), *unit(32), k.layers.Conv2D(2, 1))

    folder, _ = public_checkpoint(shared, "mtcnn-stale-state")
    lockstep("compare", f"--graph={folder}", model_flag(proposal_net, keras), "--report=").check()


def test_unnamed_variables_and_cells_without_a_graph(shared, tmp_path):
    def activity(k):
        cells = k.layers.LSTM(64, return_sequences=True), k.layers.LSTM(64)
        return stack(k, [None, 3], k.layers.Dense(64, "relu"), *cells, k.layers.Dense(6))

    folder, _ = public_checkpoint(shared, "har-lstm")
    outcome = lockstep("convert", folder, tmp_path, model_flag(activity, tf_keras), "--json")
    sources = {row["variable"]: row["sources"][0] for row in outcome.json()["map"]}
    assert (sources["dense/bias"], sources["dense_1/bias"]) == ("Variable_2", "Variable_3")
    assert "cell_1" in sources["lstm_1/kernel"]
    assert "NaN" in outcome.err
