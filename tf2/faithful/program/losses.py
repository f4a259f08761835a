"""`tf.losses`: weighted losses that are 0 over nothing, and that add themselves to a collection."""

from typing import Any

import tensorflow as tf

from tf2.faithful.program import groups, scopes
from tf2.faithful.program.groups import Keys


class Reduction:
    NONE, SUM, MEAN = "none", "weighted_sum", "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: Any = None,
    loss_collection: Any = Keys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
    *,
    kind: str = "weighted_loss",
) -> tf.Tensor:
    """By default, the sum is divided by the number of weights that are not 0."""
    dtype = tf.convert_to_tensor(losses).dtype
    values, weights = tf.cast(losses, tf.float32), tf.cast(weights, tf.float32)
    loss = values * weights
    if reduction != Reduction.NONE:
        shares = {
            Reduction.MEAN: weights,
            Reduction.SUM_BY_NONZERO_WEIGHTS: tf.cast(tf.not_equal(weights, 0), tf.float32),
            Reduction.SUM_OVER_BATCH_SIZE: 1.0,
        }
        loss = tf.reduce_sum(loss)
        if reduction != Reduction.SUM:
            count = tf.reduce_sum(tf.ones_like(values) * shares[reduction])
            loss = tf.math.divide_no_nan(loss, count)
    with scopes.name_scope(scope or kind) as prefix, tf.name_scope(prefix):
        loss = tf.identity(tf.cast(loss, dtype), "value")  # Programs tell their losses by name.
    add_loss(loss, loss_collection)
    return loss


def _floats(labels: Any, predictions: Any) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.cast(labels, tf.float32), tf.cast(predictions, tf.float32)


def mean_squared_error(labels: Any, predictions: Any, *more: Any, **options: Any) -> tf.Tensor:
    errors = tf.math.squared_difference(*_floats(predictions, labels))
    return compute_weighted_loss(errors, *more, kind="mean_squared_error", **options)


def absolute_difference(labels: Any, predictions: Any, *more: Any, **options: Any) -> tf.Tensor:
    return compute_weighted_loss(
        tf.abs(tf.subtract(*_floats(predictions, labels))),
        *more,
        kind="absolute_difference",
        **options,
    )


def huber_loss(
    labels: Any, predictions: Any, weights: Any = 1.0, delta: Any = 1.0, *more: Any, **options: Any
) -> tf.Tensor:
    size = tf.abs(tf.subtract(*_floats(predictions, labels)))
    inner = tf.minimum(size, delta)
    return compute_weighted_loss(
        0.5 * (inner * inner) + delta * (size - inner), weights, *more, kind="huber_loss", **options
    )


def hinge_loss(labels: Any, logits: Any, *more: Any, **options: Any) -> tf.Tensor:
    labels, logits = _floats(labels, logits)
    return compute_weighted_loss(
        tf.nn.relu(1 - (2 * labels - 1) * logits), *more, kind="hinge_loss", **options
    )


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    *more: Any,
    **options: Any,
) -> tf.Tensor:
    y, p = _floats(labels, predictions)
    errors = -y * tf.math.log(p + epsilon) - (1 - y) * tf.math.log(1 - p + epsilon)
    return compute_weighted_loss(errors, weights, *more, kind="log_loss", **options)


def cosine_distance(
    labels: Any, predictions: Any, axis: Any = None, *more: Any, dim: Any = None, **options: Any
) -> tf.Tensor:
    products = tf.multiply(*_floats(labels, predictions))
    errors = 1 - tf.reduce_sum(products, dim if axis is None else axis, keepdims=True)
    return compute_weighted_loss(errors, *more, kind="cosine_distance_loss", **options)


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    *more: Any,
    **options: Any,
) -> tf.Tensor:
    logits = tf.convert_to_tensor(logits)
    labels = tf.cast(multi_class_labels, logits.dtype)
    if label_smoothing > 0:
        labels = labels * (1 - label_smoothing) + 0.5 * label_smoothing
    errors = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
    return compute_weighted_loss(
        errors, weights, *more, kind="sigmoid_cross_entropy_loss", **options
    )


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    *more: Any,
    **options: Any,
) -> tf.Tensor:
    logits = tf.convert_to_tensor(logits)
    labels = tf.cast(onehot_labels, logits.dtype)
    if label_smoothing > 0:
        classes = tf.cast(tf.shape(labels)[-1], logits.dtype)
        labels = labels * (1 - label_smoothing) + label_smoothing / classes
    errors = tf.nn.softmax_cross_entropy_with_logits(tf.stop_gradient(labels), logits)
    return compute_weighted_loss(
        errors, weights, *more, kind="softmax_cross_entropy_loss", **options
    )


def sparse_softmax_cross_entropy(
    labels: Any, logits: Any, weights: Any = 1.0, *more: Any, **options: Any
) -> tf.Tensor:
    logits = tf.convert_to_tensor(logits)

    def squeezed(values: Any) -> tf.Tensor:
        values = tf.convert_to_tensor(values)
        has_extra_axis = values.shape.rank is not None and values.shape.rank == logits.shape.rank
        return tf.squeeze(values, -1) if has_extra_axis else values

    errors = tf.nn.sparse_softmax_cross_entropy_with_logits(squeezed(labels), logits)
    return compute_weighted_loss(
        errors, squeezed(weights), *more, kind="sparse_softmax_cross_entropy_loss", **options
    )


def add_loss(loss: Any, loss_collection: Any = Keys.LOSSES) -> None:
    groups.add_to_collections(loss_collection, loss)


def get_losses(scope: Any = None, loss_collection: str = Keys.LOSSES) -> list[tf.Tensor]:
    return groups.collection(loss_collection, scope)


def get_regularization_losses(scope: Any = None) -> list[tf.Tensor]:
    return groups.collection(Keys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(scope: Any = None, name: Any = None) -> tf.Tensor:
    penalties = get_regularization_losses(scope)
    return tf.add_n(penalties) if penalties else tf.constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: Any = "total_loss", scope: Any = None
) -> tf.Tensor:
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return tf.add_n(get_losses(scope) + penalties, name)
