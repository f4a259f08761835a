"""The Keras port of `train_tf1.py`: the model and the loss, each also with one mistake."""

import keras
import shapes
import tensorflow as tf


def draft():
    return _classifier(keras.layers.LeakyReLU())


def build():
    return _classifier(keras.layers.LeakyReLU(0.2))


def _classifier(activation):
    return keras.Sequential(
        [
            keras.Input([shapes.SIZE, shapes.SIZE, 1]),
            keras.layers.Conv2D(8, 3, padding="same"),
            activation,
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(8, 3, strides=2, padding="same", activation="tanh"),
            keras.layers.Flatten(),
            keras.layers.Dense(shapes.CLASSES),
        ]
    )


def loss(model, batch):
    logits = model(batch["images"], training=True)
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(batch["labels"], logits))


def summed_loss(model, batch):
    return loss(model, batch) * len(batch["labels"])
