"""Ports load with no map, and compute what the Session did."""

import pytest
import tensorflow as tf

from converters.weights.filling import load_into
from tests.support.checkpoints import load_tensors, save_tensors
from tests.support.own_models import assert_close, lockstep, model_flag, save_graph
from tests.support.zoo import ZOO, both_keras, recurrent_port


def outputs(model, inputs):
    tensors = [tf.constant(value) for value in inputs]
    return model(tensors if len(tensors) > 1 else tensors[0])


@both_keras
@pytest.mark.parametrize("name", ZOO)
def test_load_weights_takes_the_file(zoo, name, k, tmp_path):
    saved, port = zoo(name), ZOO[name][2]
    weights = tmp_path / "port.weights.h5"
    done = lockstep("convert", saved.prefix, weights, model_flag(port, k), "--json").json()
    assert done["unused"] == []
    model = port(k)
    outputs(model, saved.inputs)
    model.load_weights(str(weights))
    assert_close(outputs(model, saved.inputs), saved.output)


@both_keras
def test_a_folder_gets_a_checkpoint_that_the_model_reads(zoo, k, tmp_path):
    saved = zoo("recurrent")
    done = lockstep("convert", saved.prefix, tmp_path, model_flag(recurrent_port, k)).check()
    assert "lstm_bias, forget bias 0.5" in done.out
    model = recurrent_port(k)
    status = tf.train.Checkpoint(model=model).read(tf.train.latest_checkpoint(tmp_path))
    status.expect_partial().assert_existing_objects_matched()
    assert_close(model(saved.inputs[0]), saved.output)


@both_keras
def test_old_cell_names_without_a_graph(zoo, k, tmp_path):
    saved = zoo("recurrent")
    renamed = {
        name.replace("kernel", "weights").replace("bias", "biases"): value
        for name, value in load_tensors(saved.prefix).items()
    }
    old, model = save_tensors(tmp_path / "old.ckpt", renamed), model_flag(recurrent_port, k)
    assert "--forget_bias" in lockstep("convert", old, tmp_path / "assumed", model).check().err
    lockstep("convert", old, tmp_path / "a.weights.h5", model, "--forget_bias=0.5").check()
    (port := recurrent_port(k)).load_weights(str(tmp_path / "a.weights.h5"))
    assert_close(port(saved.inputs[0]), saved.output)


@both_keras
@pytest.mark.parametrize("name", ["signal", "volume", "residual"])
def test_numbered_names_need_no_graph(name, k, tmp_path):
    network, inputs, port = ZOO[name]
    saved = save_graph(tmp_path, network, *inputs, with_graph=False)
    outputs(model := port(k), inputs)
    load_into(model, saved.prefix)
    assert_close(outputs(model, inputs), saved.output)


class Affine(tf.Module):
    def __init__(self):
        self.w, self.b = tf.Variable(tf.zeros([4, 4])), tf.Variable(tf.zeros([4]))

    def __call__(self, x):
        return tf.tanh(x @ self.w + self.b)


class Chain(tf.Module):
    def __init__(self):
        self.steps = [Affine() for _ in range(3)]

    def __call__(self, x):
        for step in self.steps:
            x = step(x)
        return x


def test_a_module(zoo, tmp_path):
    saved = zoo("unnamed")
    lockstep("convert", saved.prefix, tmp_path, model_flag(Chain)).check()
    model = Chain()
    tf.train.Checkpoint(model=model).read(tf.train.latest_checkpoint(tmp_path)).assert_consumed()
    assert_close(model(saved.inputs[0]), saved.output)
