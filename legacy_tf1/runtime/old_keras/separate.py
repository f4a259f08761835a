"""Keras 2.2.4, where it differs from the tf.keras of its time."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.api._v1 import keras
from tf_keras.src import backend, optimizers
from tf_keras.src.engine import training_v1
from tf_keras.src.optimizers import optimizer_v1

from legacy_tf1.runtime import internals
from legacy_tf1.runtime.old_keras import shared
from legacy_tf1.runtime.old_keras.keras1_arguments import accept_keras1_arguments
from legacy_tf1.runtime.old_keras.separate_losses import restore_losses

VERSION = "2.2.4"
OPTIMIZERS = ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam")
_ORDERINGS = {"channels_last": "tf", "channels_first": "th"}


def become_separate() -> None:
    """Its optimizers had other defaults, such as a rate of 1 for Adadelta, and other rules."""
    shared.is_separate = True
    accept_keras1_arguments()
    restore_losses()
    backend.resize_images = resize_images
    both_ways = keras.layers.Bidirectional
    both_ways.__init__ = _repeating_when_masked(both_ways.__init__)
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


def _repeating_when_masked(initialise: Callable[..., None]) -> Callable[..., None]:
    """A masked step gave the output before it, where today it gives zeros."""

    @functools.wraps(initialise)
    def initialise_layer(layer: Any, *arguments: Any, **options: Any) -> None:
        initialise(layer, *arguments, **options)
        layer.forward_layer.zero_output_for_mask = False
        layer.backward_layer.zero_output_for_mask = False

    return initialise_layer


def resize_images(
    x: Any, height_factor: int, width_factor: int, data_format: str, interpolation: str = "nearest"
) -> Any:
    """It sampled at the pixels' corners, as all of TF1 did, and not at their centres."""
    is_first = data_format == "channels_first"
    images = tf.transpose(x, [0, 2, 3, 1]) if is_first else x
    resize = {"nearest": tf.image.resize_nearest_neighbor, "bilinear": tf.image.resize_bilinear}
    factors = [height_factor, width_factor]
    resized = resize[interpolation](images, tf.shape(images)[1:3] * factors)
    known = zip(images.shape.as_list()[1:3], factors, strict=True)
    resized.set_shape([None, *(size and size * factor for size, factor in known), None])
    return tf.transpose(resized, [0, 3, 1, 2]) if is_first else resized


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


class BatchNormalization(keras.layers.BatchNormalization):
    """Its moving statistics were debiased, and its variance was corrected for the sample's size."""

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:
        shape = [
            size if axis in self.axis else 1 for axis, size in enumerate(inputs.shape.as_list())
        ]
        axes = [axis for axis in range(len(shape)) if axis not in self.axis]

        def normalised(mean: Any, variance: Any) -> Any:
            parts = (mean, variance, self.beta, self.gamma)
            shaped = [None if part is None else tf.reshape(part, shape) for part in parts]
            return tf.nn.batch_normalization(inputs, *shaped, self.epsilon)

        def by_moving_statistics() -> Any:
            return normalised(self.moving_mean, self.moving_variance)

        if not tf.is_tensor(training) and training in (0, False):
            return by_moving_statistics()
        mean, variance = tf.nn.moments(inputs, axes)
        by_batch = normalised(mean, variance)
        if axes == [0, 1, 2] and len(shape) == 4:  # This op's variance is corrected once already.
            gamma = tf.ones_like(mean) if self.gamma is None else self.gamma
            beta = tf.zeros_like(mean) if self.beta is None else self.beta
            by_batch, mean, variance = tf.nn.fused_batch_norm(
                inputs, gamma, beta, epsilon=self.epsilon
            )
        count = tf.cast(tf.size(inputs) // tf.size(mean), variance.dtype)
        corrected = variance * count / (count - 1 - self.epsilon)
        for moving, value in ((self.moving_mean, mean), (self.moving_variance, corrected)):
            self.add_update(self._moved(moving, value))
        return keras.backend.in_train_phase(by_batch, by_moving_statistics, training)

    def _moved(self, moving: Any, value: Any) -> Callable[[], Any]:
        with tf.init_scope():
            starts = (tf.zeros(moving.shape, moving.dtype), tf.zeros([], moving.dtype))
            biased, steps = (
                tf.Variable(start, trainable=False, use_resource=True) for start in starts
            )
        internals.initialise_with_keras([biased, steps])

        def move() -> Any:
            total = biased.assign_sub((biased - value) * (1 - self.momentum))
            return moving.assign(total / (1 - self.momentum ** steps.assign_add(1)))

        return move


def image_dim_ordering() -> str:
    return _ORDERINGS[keras.backend.image_data_format()]


def set_image_dim_ordering(dim_ordering: str) -> None:
    formats = {old: new for new, old in _ORDERINGS.items()}
    keras.backend.set_image_data_format(formats[dim_ordering])
