"""Lets one piece of code work on the variables of either Keras."""

from typing import Any

import keras
import tensorflow as tf


def tf_variable(variable: Any) -> tf.Variable:
    """Unwraps the `tf.Variable` inside a Keras 3 variable."""
    return variable.value if isinstance(variable, keras.Variable) else variable
