"""Keras's optimizers as the separate Keras 2.2 had them, and other pieces that have changed."""

import itertools
import random
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from tf2.faithful.program import summary
from tf2.faithful.program.context import start_afresh, store


def _of_keras_2_2(kind: Any, order: str, **defaults: Any) -> Any:
    """`order` names the positional parameters."""

    def initialise(self: Any, *arguments: Any, **options: Any) -> None:
        given = dict(zip(order.split(), arguments, strict=False)) | options
        renamed = {"lr": "learning_rate", "clipnorm": "global_clipnorm"}
        settings = {renamed.get(name, name): own for name, own in given.items() if own is not None}
        kind.__init__(self, **defaults | settings)

    def apply_gradients(self: Any, grads_and_vars: Any, **options: Any) -> Any:
        """All rows of an embedding take a step, also those without a gradient."""
        dense = [(tf.convert_to_tensor(gradient), weight) for gradient, weight in grads_and_vars]
        return kind.apply_gradients(self, dense, **options)

    def set_weights(self: Any, weights: list[Any]) -> None:
        """Its files may lack the count of steps, or have slots that nothing uses."""
        counted = weights if np.ndim(weights[0]) == 0 else [np.array(0), *weights]
        if kind.__name__ == "Nadam" and np.ndim(counted[1]):
            counted = [counted[0], np.array(1.0), *counted[1:]]
        kind.set_weights(self, counted[: len(self.weights)])

    members = {"__init__": initialise, "apply_gradients": apply_gradients}
    return type(kind.__name__, (kind,), members | {"set_weights": set_weights})


_legacy = keras.optimizers.legacy
SGD = _of_keras_2_2(_legacy.SGD, "lr momentum decay nesterov")
RMSprop = _of_keras_2_2(_legacy.RMSprop, "lr rho epsilon decay")
Adagrad = _of_keras_2_2(
    _legacy.Adagrad, "lr epsilon decay", learning_rate=0.01, initial_accumulator_value=0.0
)
Adadelta = _of_keras_2_2(_legacy.Adadelta, "lr rho epsilon decay", learning_rate=1.0)
Adam = _of_keras_2_2(_legacy.Adam, "lr beta_1 beta_2 epsilon decay amsgrad")
Adamax = _of_keras_2_2(_legacy.Adamax, "lr beta_1 beta_2 epsilon decay", learning_rate=0.002)
Nadam = _of_keras_2_2(_legacy.Nadam, "lr beta_1 beta_2 epsilon schedule_decay", learning_rate=0.002)
OPTIMIZERS = SGD, RMSprop, Adagrad, Adadelta, Adam, Adamax, Nadam


class TensorBoard(keras.callbacks.Callback):
    """Logs each epoch's figures in the folder itself, under their old tags."""

    def __init__(self, log_dir: Any = "./logs", *_: Any, **__: Any) -> None:
        super().__init__()
        self.log_dir = log_dir

    def set_model(self, model: Any) -> None:
        self.model, self.writer = model, summary.writer_for(self.log_dir)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        figures = {f"epoch_{name}": float(value) for name, value in (logs or {}).items()}
        self.writer.add_summary(summary.of_numbers(figures), epoch)
        self.writer.flush()


class Seeds:
    """Seeds Keras's draws from TensorFlow's seed or else NumPy's, and takes from no generator."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def randint(self, low: int, high: float) -> int:
        seed = store().scratch.seed
        start = np.random.get_state()[1][:4].tolist() if seed is None else seed  # type: ignore[index]
        return random.Random(f"{start} {next(self._numbers)}").randint(low, int(high))


def clear_session() -> None:
    keras.backend.clear_session()
    start_afresh()
