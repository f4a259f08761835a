"""Weight penalties as in TF1."""

from typing import Any

import keras
import tensorflow as tf
import tf_keras


@keras.saving.register_keras_serializable("lockstep")
@tf_keras.utils.register_keras_serializable("lockstep")
class L2(tf_keras.regularizers.Regularizer, keras.regularizers.Regularizer):
    """slim's `l2_regularizer`: `scale * sum(w²) / 2`, which is half of Keras's `L2(scale)`."""

    def __init__(self, scale: float) -> None:
        if scale < 0:
            raise ValueError(f"scale must be 0 or more, not {scale}.")
        self.scale = float(scale)

    def __call__(self, weights: Any) -> tf.Tensor:
        return self.scale * tf.nn.l2_loss(weights)

    def get_config(self) -> dict[str, Any]:
        return {"scale": self.scale}
