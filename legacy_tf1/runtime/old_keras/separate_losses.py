"""How Keras 2.2.4 computed and weighted a loss."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src import backend, losses
from tf_keras.src.engine import base_layer_v1, functional, training_v1


def restore_losses() -> None:
    losses._maybe_convert_labels = lambda labels: labels  # A hinge loss took 0 for 0, not for -1.
    # Probabilities were clipped, even where their logits were at hand.
    backend._get_logits = lambda output, from_logits, *_: (output, from_logits)
    backend.binary_crossentropy = binary_crossentropy
    model, layer = training_v1.Model, base_layer_v1.Layer
    model._prepare_total_loss = _over_weighted_samples(model._prepare_total_loss)
    layer._handle_activity_regularization = _summed(layer._handle_activity_regularization)
    # A model's added losses were a plain list, which scripts emptied before they compiled again.
    network = functional.Functional
    network._graph_network_add_loss = lambda model, loss: model._losses.append(loss)
    network.__setattr__ = _leaving_losses_untracked(network.__setattr__)


def _leaving_losses_untracked(assign: Callable[..., None]) -> Callable[..., None]:
    def assign_attribute(model: Any, name: str, value: Any) -> None:
        is_plain = name in ("_losses", "_per_input_losses")
        (object.__setattr__ if is_plain else assign)(model, name, value)

    return assign_attribute


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    logits = output
    if not from_logits:
        least = tf.cast(backend.epsilon(), output.dtype)
        probabilities = tf.clip_by_value(output, least, 1 - least)
        logits = tf.log(probabilities / (1 - probabilities))
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=target, logits=logits)


def _over_weighted_samples(total_loss: Callable[..., Any]) -> Callable[..., Any]:
    """Samples of weight 0 did not count in the divisor of the mean."""

    def prepare(model: Any, masks: Any) -> Any:
        fed = [(end, end.sample_weight) for end in model._training_endpoints]
        for end, weights in fed:
            if weights is not None:
                counted = tf.cast(tf.not_equal(weights, 0), weights.dtype)
                end.sample_weight = weights / tf.reduce_mean(counted)
        try:
            return total_loss(model, masks)
        finally:
            for end, weights in fed:
                end.sample_weight = weights

    return prepare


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
