"""What old programs import beside TensorFlow's core, and the forms that they come in."""

import json
import os
import subprocess

import pytest

from tests.support.commands import run_command
from tests.support.old_scripts import LOCKSTEP, clean_environment, in_process_of_its_own, run_text

pytestmark = pytest.mark.slow


def test_a_missing_import_fails_only_where_it_is_used(tmp_path):
    source = """from tensorflow.contrib import predictor
import tensorflow.contrib.graph_editor as graph_editor
try:
    from tensorflow.contrib import tensor_forest
except ImportError:
    print("optional")
graph_editor.copy()
"""
    done = run_text(tmp_path, source).check(1)

    assert done.out == "optional\n"
    assert "line 7" in done.err
    assert "graph_editor" in done.err


def test_an_old_installed_package_is_told_by_its_error(tmp_path):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "aged.py").write_text("from fractions import gcd\n")
    (tmp_path / "script.py").write_text("import aged\nprint(aged.gcd(4, 6))\n")
    environment = clean_environment()
    environment["PYTHONPATH"] += f"{os.pathsep}{packages}"

    def run(*flags):
        words = [*LOCKSTEP, "run", *flags, tmp_path / "script.py"]
        return subprocess.run(words, env=environment, capture_output=True, text=True, timeout=300)

    assert "--packages=aged" in run().stderr
    assert run("--packages=aged").stdout == "2\n"


def test_a_notebook_is_run_and_audited(tmp_path):
    cells = [
        {"cell_type": "markdown", "source": ["A title"]},
        {"cell_type": "code", "source": ["%matplotlib inline\n", "import tensorflow as tf\n"]},
        {"cell_type": "code", "source": ["print(tf.__version__)\n", "tf.contrib.tensor_forest.a"]},
    ]
    notebook = tmp_path / "old.ipynb"
    notebook.write_text(json.dumps({"nbformat": 4, "metadata": {}, "cells": cells}))

    assert in_process_of_its_own("run", notebook).check(1).out == "1.15.5\n"
    assert "tensor_forest" in run_command("lockstep", "audit", notebook).check(1).out


def test_horovod_is_one_process_and_a_computed_tensor_may_be_fed(tmp_path):
    source = """import horovod.tensorflow as hvd, numpy as np, tensorflow as tf
hvd.init()
picture = tf.image.random_saturation(tf.placeholder(tf.float32, [4, 6, 6, 3]), 0.8, 1.2)
loss = tf.reduce_mean(tf.layers.conv2d(picture, 2, 3) ** 2)
train = hvd.DistributedOptimizer(tf.train.MomentumOptimizer(0.01, 0.9)).minimize(loss)
with tf.train.MonitoredTrainingSession(hooks=[hvd.BroadcastGlobalVariablesHook(0)]) as session:
    losses = [session.run([loss, train], {picture: np.ones([4, 6, 6, 3])})[0] for _ in range(3)]
print(hvd.rank(), hvd.size(), losses[2] < losses[0])
"""
    assert run_text(tmp_path, source).check().out == "0 1 True\n"


def test_a_gan_in_keras_2_freezes_its_critic_only_in_the_combined_model(tmp_path):
    source = """import numpy as np
from keras.layers import Dense, Flatten, Input, Reshape
from keras.layers.advanced_activations import LeakyReLU
from keras.layers.convolutional import Convolution2D, UpSampling2D
from keras.layers.normalization import BatchNormalization
from keras.models import Model, Sequential
from keras.optimizers import Adam
optimizer = Adam(0.01, 0.5)
critic = Sequential([Convolution2D(2, 3, 3, border_mode="same", input_shape=(4, 4, 1)),
                     LeakyReLU(), Flatten(), Dense(1, activation="sigmoid")])
critic.compile(optimizer, "binary_crossentropy", ["accuracy"])
generator = Sequential([Dense(4, input_dim=3), BatchNormalization(momentum=0.8),
                        Reshape((2, 2, 1)), UpSampling2D()])
critic.trainable = False
noise = Input((3,))
combined = Model(noise, critic(generator(noise)))
combined.compile(optimizer, "binary_crossentropy")
def moved(train):
    before = [model.get_weights()[0] for model in (critic, generator)]
    train()
    return [bool((m.get_weights()[0] != b).any()) for m, b in zip((critic, generator), before)]
z = np.random.randn(5, 3)
print(critic.layers[0].output_shape)
print(moved(lambda: critic.train_on_batch(generator.predict(z), np.zeros(5))))
print(moved(lambda: combined.train_on_batch(z, np.ones(5))))
"""
    printed = run_text(tmp_path, source).check().out
    assert printed.splitlines() == ["(None, 4, 4, 2)", "[True, False]", "[False, True]"]


def test_a_keras_2_model_trains_on_losses_and_metrics_added_by_hand(tmp_path):
    source = """import keras, keras.backend as K, keras.engine as KE, keras.layers as KL
import numpy as np, tensorflow as tf
class Doubled(KE.Layer):
    def call(self, inputs):
        return inputs * 2
    def compute_output_shape(self, input_shape):
        return input_shape
x = KL.Input([2])
y = Doubled()(KL.Dense(1, kernel_initializer="ones", use_bias=False)(x))
model = keras.models.Model([x], [KL.Lambda(lambda y: K.mean(y ** 2), name="cost")(y)])
model._losses, model._per_input_losses = [], {}
loss = tf.reduce_mean(model.get_layer("cost").output, keepdims=True)
model.add_loss(loss)
model.add_loss(tf.add_n([keras.regularizers.l2(0.5)(w) for w in model.trainable_weights]))
model.compile(keras.optimizers.SGD(lr=0.1, momentum=0.9, clipnorm=5.0), loss=[None])
model.metrics_names.append("cost")
model.metrics_tensors.append(loss)
def batches():
    while True:
        yield [np.ones([3, 2])], []
history = model.fit_generator(batches(), steps_per_epoch=1, epochs=2, verbose=0, workers=0).history
print(sorted(history), ["%.3f" % figure for figure in history["loss"]])
"""
    assert run_text(tmp_path, source).check().out == "['cost', 'loss'] ['17.000', '7.104']\n"


def test_utilities_from_keras_2_leave_the_rules_of_tf_keras(tmp_path):
    source = """import keras, tensorflow as tf
from keras.utils import np_utils
print(keras.utils.to_categorical([1]), tf.keras.layers.Conv2D(1, 3, 2).strides)
print(keras.layers.Conv2D(1, 3, 2).kernel_size)
"""
    assert run_text(tmp_path, source).check().out == "[[0. 1.]] (2, 2)\n(3, 2)\n"
