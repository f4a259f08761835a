"""A trainer's variables: saving them, and finding NaN and infinity in them."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from tf2.checkpoints.transposed import held
from tf2.checkpoints.writing import write_tf2
from tf2.training.trainer import Trainer

_SMALL = 2**16


class TrainerState:
    """Implements `lockstep_common.run.State`."""

    kind = "tf2"

    def __init__(self, trainer: Trainer[Any], strategy: tf.distribute.Strategy) -> None:
        self.variables = trainer.name_map()
        self._model = trainer.model
        # Reading one replica's copy needs no exchange between the workers.
        self._floats = {
            name: strategy.experimental_local_results(held(variable))[0]
            for name, variable in self.variables.items()
            if variable.dtype.is_floating
        }

    def save(self, prefix: Path) -> None:
        write_tf2(prefix, self.variables, self._model)

    def first_non_finite(self) -> str | None:
        bad = (n for n, v in self._floats.items() if not tf.reduce_all(tf.math.is_finite(v)))
        return next(bad, None)

    @tf.function(autograph=False)
    def looks_finite(self) -> tf.Tensor:
        """Cheap enough for every step, because it reads only the small variables.

        NaN in a layer's gradient reaches that layer's bias or batch norm in the same step.
        """
        small = [
            tf.reduce_sum(v) for v in self._floats.values() if v.shape.num_elements() <= _SMALL
        ]
        return tf.math.is_finite(tf.reduce_sum(small))
