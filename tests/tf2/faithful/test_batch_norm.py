import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.own_models import noise
from tests.support.zoo import both_keras, stack
from tf2 import faithful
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
    layer = BatchNorm(trainable=False)
    assert abs(np.mean(layer(tf.constant([[5.0], [7.0]]), training=True))) < 1e-6
    assert layer.moving_mean.numpy() == 0


def test_recalibration_weighs_batches_by_size():
    model = tf.Module()
    model.norm = BatchNorm()
    batches = [tf.constant([[0.0], [2.0]] * 3), tf.constant([[3.0], [7.0]])]
    assert recalibrate(model, lambda x: model.norm(x, training=True), batches) == 2
    assert model.norm.moving_mean.numpy() == pytest.approx(0.75 * 1 + 0.25 * 5)
    assert model.norm.moving_variance.numpy() == pytest.approx(0.75 * 1 + 0.25 * 4)


def subclassed(k):
    class Net(k.Model):
        def __init__(self):
            super().__init__()
            self.norms = [BatchNorm(0.5)]

        def call(self, x, training=False):
            return self.norms[0](x, training=training)

    (model := Net())(tf.zeros([1, 3]))
    return model


def functional(k):
    return k.Model(x := k.Input([3]), BatchNorm(0.5)(x))


@both_keras
@pytest.mark.parametrize("build", [subclassed, functional])
def test_either_keras_trains_saves_and_recalibrates_it(build, k, tmp_path):
    model, again, x = build(k), build(k), noise(8, 3) + 2
    assert (len(model.trainable_weights), len(model.weights)) == (2, 4)
    model.compile("sgd", "mse")
    model.train_on_batch(x, x)
    assert all(
        np.all(a != b) for a, b in zip(model.get_weights(), again.get_weights(), strict=True)
    )
    model.save_weights(str(tmp_path / "m.weights.h5"))
    again.load_weights(str(tmp_path / "m.weights.h5"))
    np.testing.assert_array_equal(again(x), model(x))
    recalibrate(model, lambda batch: model(batch, training=True), [x])
    np.testing.assert_allclose(model(x), model(x, training=True), atol=1e-5)


@both_keras
def test_a_whole_model_with_it_loads(k, tmp_path):
    layers = k.layers.Dense(3, kernel_regularizer=faithful.L2(0.1)), BatchNorm(center=False)
    (model := stack(k, [3], *layers)).save(path := str(tmp_path / "m.keras"))
    np.testing.assert_array_equal(k.models.load_model(path)(noise(2, 3)), model(noise(2, 3)))


def test_keras_3_refuses_one_that_it_could_not_track():
    (layer := BatchNorm())(noise(2, 3))
    with pytest.raises(TypeError, match="Keras3BatchNorm"):
        keras.Sequential([layer])


def test_a_tensor_as_training():
    layer, x = BatchNorm(0.0), noise(8, 3) + 5
    run = tf.function(lambda training: layer(x, training=training))
    assert np.mean(run(tf.constant(False))) > 4
    assert abs(np.mean(run(tf.constant(True)))) < 1e-5
    np.testing.assert_allclose(layer.moving_mean, x.mean(0), rtol=1e-5)
