"""The layers and losses of Keras 2.2.4. A migrated program gets this module too."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.api._v1 import keras
from tf_keras.src import backend, losses
from tf_keras.src.engine import base_layer, base_layer_v1

from legacy_tf1.runtime.old_keras import shared
from legacy_tf1.runtime.old_keras.keras1_arguments import accept_keras1_arguments

_ORDERINGS = {"channels_last": "tf", "channels_first": "th"}


def restore_layers() -> None:
    shared.is_separate = True
    accept_keras1_arguments()
    backend.resize_images = resize_images
    both_ways = keras.layers.Bidirectional
    both_ways.__init__ = _repeating_when_masked(both_ways.__init__)
    losses._maybe_convert_labels = lambda labels: labels  # A hinge loss took 0 for 0, not for -1.
    # Probabilities were clipped, even where their logits were at hand.
    backend._get_logits = lambda output, from_logits, *_: (output, from_logits)
    backend.binary_crossentropy = binary_crossentropy
    for layer in (base_layer.Layer, base_layer_v1.Layer):
        layer._handle_activity_regularization = _summed(layer._handle_activity_regularization)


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
        for variable in (biased, steps):
            backend.track_variable(variable)  # Keras's session then initialises it.

        def move() -> Any:
            total = biased.assign_sub((biased - value) * (1 - self.momentum))
            return moving.assign(total / (1 - self.momentum ** steps.assign_add(1)))

        return move


def image_dim_ordering() -> str:
    return _ORDERINGS[keras.backend.image_data_format()]


def set_image_dim_ordering(dim_ordering: str) -> None:
    formats = {old: new for new, old in _ORDERINGS.items()}
    keras.backend.set_image_data_format(formats[dim_ordering])


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    logits = output
    if not from_logits:
        least = tf.cast(backend.epsilon(), output.dtype)
        probabilities = tf.clip_by_value(output, least, 1 - least)
        logits = tf.log(probabilities / (1 - probabilities))
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)


def _summed(regularise: Callable[..., None]) -> Callable[..., None]:
    """An activity regularizer's loss was not divided by the batch's size, unlike in `tf.layers`."""

    def handle(layer: Any, inputs: Any, outputs: Any) -> None:
        own = None if hasattr(layer, "_keras_style") else layer._activity_regularizer
        if own:
            layer._activity_regularizer = lambda x: own(x) * tf.cast(tf.shape(x)[0], x.dtype)
        try:
            regularise(layer, inputs, outputs)
        finally:
            if own:
                layer._activity_regularizer = own

    return handle
