"""Lets one piece of code work on the variables of either Keras."""

from typing import Any

import keras
import tensorflow as tf


def tf_variable(variable: Any) -> tf.Variable:
    """Unwraps the `tf.Variable` inside a Keras 3 variable."""
    return variable.value if isinstance(variable, keras.Variable) else variable


def variable_key(variable: Any) -> Any:
    """Returns a key that a distributed variable shares with its copy on each device."""
    variable = tf_variable(variable)
    return getattr(variable, "_distributed_container", lambda: variable)()._unique_id
