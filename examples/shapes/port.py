"""The Keras port of `train_tf1.network`: a first draft with one mistake, and the fixed model."""

import keras
import shapes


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
