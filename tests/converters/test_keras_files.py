"""`inspect`, `convert` and `port` on an HDF5 file of Keras 2."""

from pathlib import Path

import numpy as np
import pytest
import tf_keras as keras

from converters.implementations import open_checkpoint
from tests.support.commands import run_command

pytestmark = pytest.mark.usefixtures("own_folder")
X, Y = np.sin(np.arange(24, dtype="f")).reshape(8, 3), np.ones([8, 1], "f")
FACTORY = """
import tf_keras as keras
def build():
    layers = [keras.layers.Dense(4, "tanh", name="a", input_dim=3), keras.layers.Dense(1, name="b")]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.legacy.Adam(0.1), "mse")
    return model
"""


def saved(optimizer, *more):
    layers = [keras.layers.Dense(4, "tanh", name="a", input_dim=3), keras.layers.Dense(1, name="b")]
    model = keras.Sequential([*layers, *more])
    model.compile(optimizer, "mse")
    for _ in range(3):
        model.train_on_batch(X, Y)
    model.save("old.h5")
    return model


def test_adams_state_has_tensorflow_1s_names():
    model = saved(keras.optimizers.legacy.Adam(0.1))
    stored = open_checkpoint("old.h5")
    kernel = model.layers[1].kernel
    assert np.array_equal(stored["b/kernel"], kernel)
    assert np.array_equal(stored["b/kernel/Adam_1"], model.optimizer.get_slot(kernel, "v"))
    assert (stored["global_step"], stored["beta1_power"]) == (3, pytest.approx(0.9**4))
    assert "Adam" in run_command("lockstep", "inspect", "old.h5").check().out


def test_momentum_is_a_sum_of_gradients_and_an_unknown_state_keeps_its_names():
    model = saved(keras.optimizers.legacy.SGD(0.1, 0.5))
    step = model.optimizer.get_slot(model.layers[0].bias, "momentum")
    np.testing.assert_allclose(open_checkpoint("old.h5")["a/bias/Momentum"], step / -0.1)
    model = saved(keras.optimizers.legacy.Adamax())
    assert len(open_checkpoint("old.h5")) == len(model.weights) + len(model.optimizer.weights)


def test_it_converts_to_an_archive_and_into_a_model():
    model = saved(keras.optimizers.legacy.Adam(0.1))
    run_command("lockstep", "convert", "old.h5", "all.npz").check()
    assert np.array_equal(np.load("all.npz")["a/bias"], model.layers[0].bias)
    Path("port.py").write_text(FACTORY)
    done = run_command("lockstep", "convert", "old.h5", "new", "--model=port.py:build").check()
    assert "no state carried over" not in done.out


@pytest.mark.slow
def test_port_goes_on_with_the_optimizers_state():
    model = saved(keras.optimizers.legacy.Adam(0.1))
    found = run_command("lockstep", "port", "old.h5", "out", "--json").json()
    assert {"updates", "forward pass"} <= set(found["judged"])
    stored = open_checkpoint("out/checkpoints")
    slot = model.optimizer.get_slot(model.layers[0].kernel, "m")
    assert any(np.array_equal(stored[name], slot) for name in stored)


def test_what_port_cannot_build_is_refused():
    saved("sgd").save_weights("weights.h5")
    run_command("lockstep", "port", "weights.h5", "out").refused("only weights", "migrate")
    saved("sgd", keras.layers.Lambda(lambda x: 2 * x))
    run_command("lockstep", "port", "old.h5", "out").refused("Lambda")
    Path("cut.h5").write_bytes(Path("old.h5").read_bytes()[:2000])
    run_command("lockstep", "inspect", "cut.h5").refused("cut off")
