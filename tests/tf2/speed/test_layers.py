"""Each quicker way against Keras's own layer in float64."""

import functools
import importlib

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from lockstep_common.errors import InputError
from tf2.speed import choice, layers
from tf2.speed.functions import Dense, joined, leaky_relu

# The class, kernel, strides and input, and the op that shows that the quicker way was taken.
CASES = [
    ("Conv2D", 3, 1, (2, 8, 8), "BatchMatMulV2"),
    ("Conv2D", 3, 1, (3, 7, 9), "BatchMatMulV2"),
    ("Conv2D", 4, 2, (2, 10, 22), "BatchMatMulV2"),
    ("Conv2DTranspose", 4, 2, (2, 5, 3), "BatchMatMulV2"),
    ("Conv2D", 4, 2, (2, 8, 8), "MatMul"),
    ("Conv2D", 4, 2, (2, 5, 3), "MatMul"),
    ("Conv2D", 4, (1, 3), (2, 7, 8), "MatMul"),
    ("Conv2D", 1, 1, (2, 2, 4), "MatMul"),
    ("Conv2D", 3, 1, (2, 7, 7), "MatMul"),
    ("Conv2D", (2, 3), (2, 1), (2, 2, 5), "MatMul"),
    ("Conv2D", (1, 7), 1, (2, 1, 2), "MatMul"),
    ("Conv2D", 3, 1, (2, 2, 1), "MatMul"),
    ("Conv2D", 3, (2, 1), (2, 1, 4), "MatMul"),
    ("Conv2D", 4, 2, (2, 15, 14), "Conv2DBackpropFilter"),
]


def with_gradients(layer, x, **options):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x, **options)
        total = tf.reduce_sum(tf.sin(y))
    return [y, *tape.gradient(total, [x, *layer.weights])]


@pytest.mark.parametrize(("kind", "size", "strides", "shape", "op"), CASES)
def test_outputs_and_gradients_are_those_of_keras(kind, size, strides, shape, op):
    x = np.random.default_rng(0).normal(size=(*shape, 128))
    arguments = {"strides": strides, "padding": "same", "use_bias": kind == "Conv2D"}
    arguments["kernel_initializer"] = tf_keras.initializers.GlorotUniform(seed=3)
    plain = getattr(tf_keras.layers, kind)(136, size, dtype="float64", **arguments)
    expected = with_gradients(plain, tf.constant(x))
    quick = getattr(layers, kind)(136, size, **arguments)
    quick.build(x.shape)
    quick.set_weights(plain.get_weights())
    unknown_widths = [None] if size != 4 else []
    for width in (shape[2], *unknown_widths):
        step = tf.function(functools.partial(with_gradients, quick, training=True), autograph=False)
        step = step.get_concrete_function(tf.TensorSpec([None, shape[1], width, 128]))
        assert op in {operation.type for operation in step.graph.get_operations()}
        for found, wanted in zip(step(tf.constant(x, tf.float32)), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize(("kind", "size", "strides", "shape", "op"), CASES)
def test_switched_off_a_convolution_is_tensorflows_own(kind, size, strides, shape, op, monkeypatch):
    monkeypatch.setenv(choice.VARIABLE, "winograd,flat_maps")
    layer = getattr(layers, kind)(136, size, strides, padding="same", use_bias=False)
    step = tf.function(functools.partial(with_gradients, layer, training=True), autograph=False)
    graph = step.get_concrete_function(tf.TensorSpec([*shape, 128])).graph
    types = {operation.type for operation in graph.get_operations()}
    assert "Conv2DBackpropFilter" in types
    assert types.isdisjoint({"MatMul", "BatchMatMulV2"})


def test_a_misspelt_fast_path_is_refused(monkeypatch):
    monkeypatch.setenv(choice.VARIABLE, "vinograd")
    with pytest.raises(InputError, match=r"names vinograd.*winograd"):
        choice.is_on("flat_maps")


@pytest.mark.parametrize("off", ["", "thin_products"])
def test_the_dense_layer_is_that_of_keras(off, monkeypatch):
    monkeypatch.setenv(choice.VARIABLE, off)
    x = np.random.default_rng(0).normal(size=(3, 20))
    plain = tf_keras.layers.Dense(7, bias_initializer="glorot_uniform", dtype="float64")
    expected = with_gradients(plain, tf.constant(x))
    quick = Dense(7)
    quick.build(x.shape)
    quick.set_weights(plain.get_weights())
    found = with_gradients(quick, tf.constant(x, tf.float32))
    for values, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(values, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


def test_exact_zeros_leaves_an_untouched_weight_without_any_gradient():
    x = np.zeros((2, 8, 8, 128), np.float32)
    x[:, 0] = 1  # The kernel's last row never meets the first row of pixels.
    layer = layers.Conv2D(128, 3, padding="same", exact_zeros=True)
    d_kernel = with_gradients(layer, tf.constant(x), training=True)[2].numpy()
    assert d_kernel[1].all()
    assert not d_kernel[2].any()


@pytest.mark.parametrize(("lanes", "sizes"), [(None, [3] * 4), (1, [12]), (2, [6, 6])])
def test_joined_batches_come_back_in_their_order(lanes, sizes):
    batches, seen = list(np.arange(12).reshape(4, 3)), []

    def double(x):
        seen.append(len(x))
        return 2 * x

    np.testing.assert_array_equal(joined(double, batches, lanes), 2 * np.array(batches))
    assert seen == sizes


def test_leaky_relu_has_tensorflows_gradient_at_zero_too():
    x = tf.constant([-2.0, 0.0, 3.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = leaky_relu(x, 0.25, training=True)
    assert (y.numpy().tolist(), tape.gradient(y, x).numpy().tolist()) == (
        [-0.5, 0, 3],
        [0.25, 0.25, 1],
    )


@pytest.mark.parametrize("name", ["Conv2D", "Conv2DTranspose"])
def test_an_activation_is_applied(name):
    settings = {"padding": "same", "activation": "relu", "use_bias": False}
    layer = getattr(importlib.import_module("tf2.speed.layers"), name)(128, 4, 2, **settings)
    assert np.min(layer(tf.random.normal([2, 4, 4, 128]), training=True)) == 0
