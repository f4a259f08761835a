"""`tf.train.ExponentialMovingAverage` with `num_updates`, for replicas too."""

import tensorflow as tf

from lockstep_common.reid.naming import shadow_name
from tf2.checkpoints.name_map import NameMap


class MovingAverages:
    def __init__(self, variables: NameMap, decay: float) -> None:
        self._variables, self._decay = variables, decay
        # Each replica averages its own copy, as the moving statistics differ between them.
        self._shadows = {
            name: tf.Variable(
                tf.convert_to_tensor(variable),
                trainable=False,
                synchronization=tf.VariableSynchronization.ON_READ,
                aggregation=tf.VariableAggregation.MEAN,
            )
            for name, variable in variables.items()
        }

    def update(self, num_updates: tf.Tensor) -> None:
        count = tf.cast(num_updates, tf.float32)
        share = 1.0 - tf.minimum(self._decay, (1.0 + count) / (10.0 + count))
        for name, shadow in self._shadows.items():
            shadow.assign_sub((shadow - self._variables[name]) * share)

    def name_map(self) -> NameMap:
        return {shadow_name(name): shadow for name, shadow in self._shadows.items()}
