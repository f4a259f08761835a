"""Keras 2.2.4, where it differs from the tf.keras of its time."""

from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.api._v1 import keras
from tf_keras.src import optimizers
from tf_keras.src.engine import training_v1
from tf_keras.src.optimizers import optimizer_v1

from legacy_tf1.runtime.old_keras.separate_layers import restore_layers
from legacy_tf1.runtime.old_keras.separate_losses import restore_losses

VERSION = "2.2.4"
OPTIMIZERS = ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam")


def become_separate() -> None:
    """Its optimizers had other defaults, such as a rate of 1 for Adadelta, and other rules."""
    restore_layers()
    restore_losses()
    by_name = {name.lower(): getattr(optimizer_v1, name) for name in OPTIMIZERS}
    todays = optimizers.deserialize

    def deserialize(config: dict[str, Any], *more: Any, **options: Any) -> Any:
        kind = by_name.get(config["class_name"].lower())
        if kind is None or "learning_rate" in config["config"]:  # A later Keras saved it.
            return todays(config, *more, **options)
        return kind(**config["config"])

    optimizers.deserialize = deserialize
    optimizer_v1.Optimizer.get_gradients = _clipped_together
    names = training_v1.Model.metrics_names.fget
    training_v1.Model.metrics_names = property(lambda model: _Appended(names(model), model))
    training_v1.Model.metrics_tensors = property(lambda model: _AppendedTensors(model))


def _clipped_together(optimizer: Any, loss: Any, params: list[Any]) -> list[Any]:
    """`clipnorm` limited the norm of all gradients, and not that of each."""
    gradients = keras.backend.gradients(loss, params)
    if any(gradient is None for gradient in gradients):
        raise ValueError("An operation between a weight and the loss has no gradient.")
    if getattr(optimizer, "clipnorm", 0) > 0:
        gradients, _ = tf.clip_by_global_norm(gradients, optimizer.clipnorm)
    if (limit := getattr(optimizer, "clipvalue", 0)) > 0:
        gradients = [tf.clip_by_value(gradient, -limit, limit) for gradient in gradients]
    return list(gradients)


class _Appended(list[str]):
    """Scripts added a metric by appending its name here, and its tensor to `metrics_tensors`."""

    def __init__(self, names: list[str], model: Any) -> None:
        super().__init__(names)
        self._model = model

    def append(self, name: str) -> None:
        vars(self._model)["_appended_name"] = name


class _AppendedTensors:
    def __init__(self, model: Any) -> None:
        self._model = model

    def append(self, tensor: Any) -> None:
        name = vars(self._model).pop("_appended_name")
        self._model.add_metric(tensor, name=name, aggregation="mean")


def taking_later_names(kind: type) -> type:
    """Returns an optimizer that also takes `learning_rate`, as Keras 2.3's did."""

    def initialise(self: Any, *arguments: Any, **options: Any) -> None:
        if "learning_rate" in options:
            options["lr"] = options.pop("learning_rate")
        kind.__init__(self, *arguments, **options)  # type: ignore[misc]

    return type(kind.__name__, (kind,), {"__init__": initialise})


globals().update({name: taking_later_names(getattr(optimizer_v1, name)) for name in OPTIMIZERS})
