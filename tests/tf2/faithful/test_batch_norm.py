import numpy as np
import pytest
import tensorflow as tf

from tf2.faithful import BatchNorm, recalibrate

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("shape", "fused", "bessel"),
    [
        ((2, 2, 2, 3), None, True),
        ((8, 3), None, False),
        ((8, 3), True, True),
        ((2, 2, 2, 3), False, False),
    ],
)
def test_outputs_and_moving_statistics(shape, fused, bessel):
    x = RANDOM.normal(1, 2, shape).astype(np.float32)
    rows, layer = x.reshape(8, 3), BatchNorm(momentum=0.9, fused=fused)
    expected = (x - rows.mean(0)) / np.sqrt(rows.var(0) + 1e-3)
    np.testing.assert_allclose(layer(x, training=True), expected, atol=1e-5)
    mean, variance = 0.1 * rows.mean(0), 0.9 + 0.1 * rows.var(0, ddof=int(bessel))
    np.testing.assert_allclose(layer.moving_mean, mean, atol=1e-6)
    np.testing.assert_allclose(layer.moving_variance, variance, rtol=1e-5)
    np.testing.assert_allclose(layer(x), (x - mean) / np.sqrt(variance + 1e-3), atol=1e-5)


def test_fused_epsilon_has_tf1s_floor():
    x = RANDOM.normal(0, 1e-3, (4, 2, 2, 1)).astype(np.float32)
    expected = (x - x.mean()) / np.sqrt(x.var() + 1.001e-5)
    np.testing.assert_allclose(BatchNorm(epsilon=1e-8)(x, training=True), expected, atol=1e-5)


def test_frozen_layer_still_uses_the_batch():
    layer = BatchNorm(trainable=False, update_statistics=False)
    assert abs(np.mean(layer(tf.constant([[5.0], [7.0]]), training=True))) < 1e-6
    assert layer.moving_mean.numpy() == 0


def test_recalibration_weighs_batches_by_size():
    model = tf.Module()
    model.norm = BatchNorm()
    batches = [tf.constant([[0.0], [2.0]] * 3), tf.constant([[3.0], [7.0]])]
    assert recalibrate(model, lambda x: model.norm(x, training=True), batches) == 2
    assert model.norm.moving_mean.numpy() == pytest.approx(0.75 * 1 + 0.25 * 5)
    assert model.norm.moving_variance.numpy() == pytest.approx(0.75 * 1 + 0.25 * 4)
