"""How Keras 2.2.4 weighted and added losses."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src.engine import functional, training_v1


def restore_losses() -> None:
    model = training_v1.Model
    model._prepare_total_loss = _over_weighted_samples(model._prepare_total_loss)
    # A model's added losses were a plain list, which scripts emptied before they compiled again.
    network = functional.Functional
    network._graph_network_add_loss = lambda model, loss: model._losses.append(loss)
    network.__setattr__ = _leaving_losses_untracked(network.__setattr__)


def _leaving_losses_untracked(assign: Callable[..., None]) -> Callable[..., None]:
    def assign_attribute(model: Any, name: str, value: Any) -> None:
        is_plain = name in ("_losses", "_per_input_losses")
        (object.__setattr__ if is_plain else assign)(model, name, value)

    return assign_attribute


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
