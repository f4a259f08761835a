"""Moving averages of weights, as TF1 kept them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf2.faithful.optimizer_base import Tf1Optimizer
from tf2.faithful.variables import tf_variable

_SUFFIX = "ExponentialMovingAverage"


class _Shadows(Tf1Optimizer):
    """Holds the averages as slots, which a checkpoint stores by the variable they belong to."""

    def __init__(self) -> None:
        super().__init__(_SUFFIX, float, {})  # A function as the rate makes no variable.

    def initial_slots(self) -> dict[str, float]:
        return {_SUFFIX: 0.0}

    def _create_all_weights(self, var_list: Sequence[tf.Variable]) -> None:
        for variable in var_list:
            self.add_slot(variable, _SUFFIX, lambda shape, dtype, v=variable: tf.identity(v))


class ExponentialMovingAverage(tf.Module):
    """`tf.train.ExponentialMovingAverage` for variables of either Keras, saved in checkpoints.

    TF1's averages started at the initial weights, so call `build` before the first training step.

    Args:
      decay: The share of an average that an update keeps.
      num_updates: The step, as a variable or a function without arguments. With it, the decay is
        at most `(1 + step) / (10 + step)`.
    """

    def __init__(self, decay: Any, num_updates: Any = None, name: str = _SUFFIX) -> None:
        super().__init__(name)
        # Behind functions, so that a checkpoint does not count the step as part of this object.
        self._decay = decay if callable(decay) else lambda: decay
        self._step = num_updates if callable(num_updates) else lambda: num_updates
        self.shadows = _Shadows()

    def build(self, var_list: Iterable[Any]) -> None:
        """Starts each average that is not there yet at its variable's value."""
        self.shadows.create_state(var_list)

    def apply(self, var_list: Iterable[Any]) -> None:
        """Moves the averages of these variables one step towards their values."""
        variables = [tf_variable(variable) for variable in var_list]
        self.build(variables)

        def update(strategy: tf.distribute.Strategy) -> None:
            decay = tf.cast(self._decay(), tf.float32)
            if (step := self._step()) is not None:
                step = tf.cast(step, tf.float32)
                decay = tf.minimum(decay, (1 + step) / (10 + step))
            for variable in variables:
                average = self.average(variable)
                average.assign_sub((average - variable) * tf.cast(1 - decay, variable.dtype))

        if replica := tf.distribute.get_replica_context():
            replica.merge_call(update)
        else:
            update(tf.distribute.get_strategy())

    def average(self, var: Any) -> tf.Variable:
        return self.shadows.get_slot(var, _SUFFIX)

    def name_map(self, variables: Mapping[str, Any]) -> dict[str, tf.Variable]:
        """Creates the averages of variables given by TF1 name, and returns them by TF1 name."""
        return self.shadows.name_map(variables)
