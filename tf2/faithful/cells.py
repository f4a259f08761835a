"""TF1's LSTM cell, with the peepholes, projection and clipping that Keras's lacks."""

import keras
import tf_keras

from tf2.faithful.cell_arithmetic import LstmArithmetic


@tf_keras.utils.register_keras_serializable("lockstep")
class LSTMCell(LstmArithmetic, tf_keras.layers.Layer):
    """A cell for `tf_keras.layers.RNN`."""


@keras.saving.register_keras_serializable("lockstep")
class Keras3LSTMCell(LstmArithmetic, keras.layers.Layer):
    """A cell for `keras.layers.RNN`."""
