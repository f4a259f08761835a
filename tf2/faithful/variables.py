"""Lets one piece of code work on the variables of either Keras."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf


def tf_variable(variable: Any) -> tf.Variable:
    """Unwraps the `tf.Variable` inside a Keras 3 variable."""
    return variable.value if isinstance(variable, keras.Variable) else variable


@contextlib.contextmanager
def keeping_values(variables: Sequence[tf.Variable]) -> Iterator[None]:
    """Restores these variables after the block, such as a batch norm's moving statistics."""
    before = [variable.numpy() for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, before, strict=True):
            variable.assign(value)


def variable_key(variable: Any) -> Any:
    """Returns a key that a distributed variable shares with its copy on each device."""
    variable = tf_variable(variable)
    return getattr(variable, "_distributed_container", lambda: variable)()._unique_id
