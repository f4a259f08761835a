"""Ports of three of the small programs, as a user would write them."""

import keras
import tensorflow as tf
import tf_keras
from tf_keras import layers

from tf2 import faithful


class ConvNorm(layers.Layer):
    def __init__(self, filters, size, strides=1):
        super().__init__()
        self.conv = layers.Conv2D(filters, size, strides, "same", use_bias=False)
        self.norm = faithful.BatchNorm(0.9, 1e-5)

    def call(self, x, training):
        return self.norm(self.conv(x), training=training)


class Unit(layers.Layer):
    def __init__(self, filters, strides):
        super().__init__()
        self.shortcut = ConvNorm(filters, 1, strides) if strides > 1 else None
        self.conv1, self.conv2 = ConvNorm(filters, 3, strides), ConvNorm(filters, 3)

    def call(self, x, training):
        shortcut = self.shortcut(x, training) if self.shortcut else x
        return tf.nn.relu(shortcut + self.conv2(tf.nn.relu(self.conv1(x, training)), training))


class ResNet(tf_keras.Model):
    def __init__(self):
        super().__init__()
        self.stem = ConvNorm(8, 3)
        self.units = [Unit(8, 1), Unit(8, 1), Unit(8, 1), Unit(16, 2), Unit(16, 1), Unit(16, 1)]
        self.logits = layers.Dense(5)

    def call(self, x, training=False):
        x = tf.nn.max_pool2d(tf.nn.relu(self.stem(x, training)), 3, 2, "SAME")
        for unit in self.units:
            x = unit(x, training)
        return self.logits(tf.reduce_mean(x, [1, 2]))


def resnet_with_optimizer():
    rate = tf_keras.optimizers.schedules.PiecewiseConstantDecay([7], [0.02, 0.004])
    optimizer = faithful.Momentum(rate, 0.9, use_nesterov=True, clipnorm=1.0)
    return (
        ResNet(),
        optimizer,
        faithful.ExponentialMovingAverage(0.99, lambda: optimizer.iterations),
    )


def resnet_loss(model, batch):
    logits = model(batch["images"], training=True)
    targets = 0.9 * tf.one_hot(batch["labels"], 5) + 0.02
    kernels = [weight for weight in model.trainable_variables if weight.shape.rank == 4]
    penalty = 0.01 * tf.add_n([tf.nn.l2_loss(kernel) for kernel in kernels])
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits)) + penalty


def char_lstm():
    tokens = keras.Input([10], dtype="int32")
    x = keras.layers.Embedding(27, 16)(tokens)
    for units in (16, 8):
        x = keras.layers.Dropout(0.25)(keras.layers.LSTM(units, return_sequences=True)(x))
    return keras.Model(tokens, keras.layers.Dense(27)(x))


def char_lstm_with_optimizer():
    return char_lstm(), faithful.Adam(0.01, global_clipnorm=0.1)


def char_lstm_loss(model, batch):
    logits = model(batch["inputs"], training=True)
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(batch["targets"], logits))


class Gan(tf.Module):
    def __init__(self):
        def norm():
            return faithful.BatchNorm(0.9, 1e-5)

        def up(filters):
            return layers.Conv2DTranspose(filters, 5, 2, "same", use_bias=False)

        def down(filters):
            return layers.Conv2D(filters, 3, 2, "same", use_bias=False)

        start = [layers.Input([10]), layers.Dense(144), layers.Reshape([3, 3, 16])]
        rest = [
            norm(),
            layers.ReLU(),
            up(8),
            norm(),
            layers.ReLU(),
            up(3),
            layers.Activation("tanh"),
        ]
        self.generator = tf_keras.Sequential([*start, *rest])
        start = [layers.Input([12, 12, 3]), down(8), layers.LeakyReLU(0.2), down(16), norm()]
        rest = [layers.LeakyReLU(0.2), layers.Flatten(), layers.Dense(1)]
        self.discriminator = tf_keras.Sequential([*start, *rest])

    def __call__(self, z):
        return self.generator(z)


def _entropy(logits, target):
    targets = tf.fill(tf.shape(logits), target)
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits))


def discriminator_loss(gan, batch):
    fake = gan.generator(batch["z"], training=True)
    on_real = gan.discriminator(batch["real"], training=True)
    return _entropy(on_real, 0.9) + _entropy(gan.discriminator(fake, training=True), 0.0)


def gan_with_optimizer():
    return Gan(), faithful.Adam(2e-3, beta1=0.5)


@tf.function
def generator_step(gan, optimizer, batch):
    with tf.GradientTape() as tape:
        fake = gan.generator(batch["z"], training=True)
        loss = _entropy(gan.discriminator(fake, training=True), 1.0)
    weights = gan.generator.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    return loss
