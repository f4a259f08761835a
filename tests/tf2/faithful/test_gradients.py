"""Against the derivatives that TensorFlow 1.15.5 recorded with `tests/tf1_inputs/api_calls.py`."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.api_records import read_record
from tests.support.real_tf1 import SCRIPTS
from tf2.faithful import gradients

TIES = [[1, 1, 0, -1], [0, 0, 2.5, 2.5], [-0.5, 6, -0.5, 1.5]]
DEFINITE = [[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]]


def weighted_sum(x):
    weights = tf.cos(tf.range(float(tf.size(x))))
    return tf.reduce_sum(tf.sin(x + 1) * tf.reshape(weights, x.shape))


@pytest.mark.parametrize(
    ("function", "call", "name", "values"),
    [
        (gradients.elu, "tf.nn.elu", "ties", TIES),
        (gradients.selu, "tf.nn.selu", "ties", TIES),
        (gradients.determinant, "tf.linalg.det", "definite", DEFINITE),
        (gradients.inverse, "tf.linalg.inv", "definite", DEFINITE),
    ],
)
def test_both_derivatives_are_tf1s(function, call, name, values):
    x = tf.Variable(values, dtype=tf.float32)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            total = weighted_sum(function(tf.identity(x)))
        first = inner.gradient(total, x)
        total = weighted_sum(first)
    second = outer.gradient(total, x)

    recorded = read_record(SCRIPTS / "api_calls.npz")[f"{call}({name})"]
    for order, found in (("first", first), ("second", second)):
        expected = recorded[f"{order} derivative {name}"][2]
        np.testing.assert_allclose(np.ravel(found), expected, rtol=1e-4, atol=1e-4)


def test_xlogy_has_no_gradient_for_a_zero():
    x = tf.Variable([0.0, 1.0])
    with tf.GradientTape() as tape:
        product = gradients.xlogy(x, 0.5)
    np.testing.assert_allclose(tape.gradient(product, x), [0, np.log(0.5)], rtol=1e-6)
