"""`tf.metrics`: totals over many batches, in weights that `local_variables` lists."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tf2.faithful.program import scopes
from tf2.faithful.program.groups import Keys
from tf2.faithful.program.weights import variable


class Metric:
    """The totals of a metric. Unpacking it adds the batch, and gives both results."""

    def __init__(
        self, name: Any, default_name: str, parts: dict[str, Any], compute: Callable[..., tf.Tensor]
    ) -> None:
        keys = [Keys.LOCAL_VARIABLES, Keys.METRIC_VARIABLES]
        with scopes.scope(name, default_name):
            self._totals = [
                variable(functools.partial(tf.zeros, part.shape, part.dtype), False, keys, name=own)
                for own, part in parts.items()
            ]
        self._parts, self._compute = list(parts.values()), compute
        self._updated: tf.Tensor | None = None

    def result(self) -> tf.Tensor:
        """Returns the value over the batches so far."""
        return self._compute(*map(tf.convert_to_tensor, self._totals))

    def update(self) -> tf.Tensor:
        """Adds the batch that this was made from, and returns the new value or matrix."""
        pairs = zip(self._totals, self._parts, strict=True)
        with tf.control_dependencies(self._parts):  # A count must not grow once the data has ended.
            totals = [tf.convert_to_tensor(total.assign_add(part)) for total, part in pairs]
        is_a_matrix = len(totals) == 1 and totals[0].shape.rank == 2
        return totals[0] if is_a_matrix else self._compute(*totals)

    def __getitem__(self, place: int) -> tf.Tensor:
        return list(self)[place]

    def __iter__(self) -> Iterator[tf.Tensor]:
        self._updated = self.update() if self._updated is None else self._updated
        return iter([self.result(), self._updated])


def _matched(first: Any, second: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Drops a last axis of size 1 that only one of the two has."""
    pair = [tf.convert_to_tensor(first), tf.convert_to_tensor(second)]
    ranks = [each.shape.rank for each in pair]
    if None not in ranks and abs(ranks[0] - ranks[1]) == 1:
        longer = int(ranks[1] > ranks[0])
        if pair[longer].shape[-1] in (1, None):
            pair[longer] = tf.squeeze(pair[longer], -1)
    return pair[0], pair[1]


def _weights_for(values: tf.Tensor, weights: Any) -> tf.Tensor:
    if weights is None:
        return tf.ones_like(values)
    weights = tf.cast(weights, values.dtype)
    if weights.shape.rank and values.shape.rank == weights.shape.rank + 1:
        weights = weights[..., tf.newaxis]
    elif weights.shape.rank and values.shape.rank == weights.shape.rank - 1:
        weights = tf.squeeze(weights, -1)
    return weights * tf.ones_like(values)


def mean(values: Any, weights: Any = None, name: Any = None, finish: Any = tf.identity) -> Metric:
    values = tf.cast(values, tf.float32)
    shares = _weights_for(values, weights)
    parts = {"total": tf.reduce_sum(values * shares), "count": tf.reduce_sum(shares)}
    return Metric(
        name, "mean", parts, lambda total, count: finish(tf.math.divide_no_nan(total, count))
    )


def accuracy(labels: Any, predictions: Any, weights: Any = None, name: Any = None) -> Metric:
    labels, predictions = _matched(labels, predictions)
    return mean(tf.equal(tf.cast(predictions, labels.dtype), labels), weights, name or "accuracy")


def mean_squared_error(
    labels: Any, predictions: Any, weights: Any = None, name: Any = None
) -> Metric:
    errors = tf.math.squared_difference(*_matched(labels, predictions))
    return mean(errors, weights, name or "mean_squared_error")


def root_mean_squared_error(
    labels: Any, predictions: Any, weights: Any = None, name: Any = None
) -> Metric:
    errors = tf.math.squared_difference(*_matched(labels, predictions))
    return mean(errors, weights, name or "root_mean_squared_error", tf.sqrt)


def mean_absolute_error(
    labels: Any, predictions: Any, weights: Any = None, name: Any = None
) -> Metric:
    errors = tf.abs(tf.subtract(*_matched(labels, predictions)))
    return mean(errors, weights, name or "mean_absolute_error")


_OUTCOMES = {
    "true_positives": (True, True),
    "false_negatives": (True, False),
    "true_negatives": (False, False),
    "false_positives": (False, True),
}


def _count(outcome: str, labels: Any, predictions: Any, weights: Any) -> tf.Tensor:
    truth, guess = (tf.cast(each, tf.bool) for each in _matched(labels, predictions))
    is_true, is_guessed = _OUTCOMES[outcome]
    hits = tf.cast(tf.equal(truth, is_true) & tf.equal(guess, is_guessed), tf.float32)
    return tf.reduce_sum(hits * _weights_for(hits, weights))


def _counting(default_name: str, *outcomes: str) -> Callable[..., Metric]:
    """Returns the metric that counts one outcome, or that gives its share beside a second."""

    def share(hits: tf.Tensor, *misses: tf.Tensor) -> tf.Tensor:
        return tf.math.divide_no_nan(hits, hits + misses[0]) if misses else hits

    def metric(labels: Any, predictions: Any, weights: Any = None, name: Any = None) -> Metric:
        names = [f"{outcome}/count" for outcome in outcomes] if outcomes[1:] else ["count"]
        counts = (_count(outcome, labels, predictions, weights) for outcome in outcomes)
        return Metric(name, default_name, dict(zip(names, counts, strict=True)), share)

    return metric


true_positives, false_negatives, true_negatives, false_positives = (
    _counting(n, n) for n in _OUTCOMES
)
precision = _counting("precision", "true_positives", "false_positives")
recall = _counting("recall", "true_positives", "false_negatives")


def auc(
    labels: Any,
    predictions: Any,
    weights: Any = None,
    num_thresholds: int = 200,
    curve: str = "ROC",
    name: Any = None,
) -> Metric:
    truth, scores = (tf.cast(each, tf.float32) for each in _matched(labels, predictions))
    inner = [(number + 1) / (num_thresholds - 1) for number in range(num_thresholds - 2)]
    is_guessed = tf.reshape(scores, [-1]) > tf.constant([-1e-7, *inner, 1 + 1e-7])[:, tf.newaxis]
    is_true, shares = tf.reshape(truth != 0, [-1]), tf.reshape(_weights_for(scores, weights), [-1])
    parts = {
        outcome: tf.reduce_sum(
            shares * tf.cast((is_true == real) & (is_guessed == guessed), tf.float32), 1
        )
        for outcome, (real, guessed) in _OUTCOMES.items()
    }

    def area(tp: tf.Tensor, fn: tf.Tensor, tn: tf.Tensor, fp: tf.Tensor) -> tf.Tensor:
        found = (tp + 1e-6) / (tp + fn + 1e-6)
        x, y = (
            (fp / (fp + tn + 1e-6), found)
            if curve == "ROC"
            else (found, (tp + 1e-6) / (tp + fp + 1e-6))
        )
        return tf.reduce_sum((x[:-1] - x[1:]) * (y[:-1] + y[1:]) / 2)

    return Metric(name, "auc", parts, area)


def mean_iou(
    labels: Any, predictions: Any, num_classes: int, weights: Any = None, name: Any = None
) -> Metric:
    truth, guess, shares = (
        each if each is None else tf.reshape(each, [-1]) for each in (labels, predictions, weights)
    )
    matrix = tf.math.confusion_matrix(truth, guess, num_classes, shares, tf.float64)

    def overlap(total: tf.Tensor) -> tf.Tensor:
        both = tf.cast(tf.linalg.diag_part(total), tf.float32)
        either = tf.cast(tf.reduce_sum(total, 0) + tf.reduce_sum(total, 1), tf.float32) - both
        present = tf.math.count_nonzero(either, dtype=tf.float32)
        return tf.math.divide_no_nan(tf.reduce_sum(tf.math.divide_no_nan(both, either)), present)

    parts = {"total_confusion_matrix": tf.ensure_shape(matrix, [num_classes] * 2)}
    return Metric(name, "mean_iou", parts, overlap)


def mean_tensor(values: Any, weights: Any = None, name: Any = None) -> Metric:
    values = tf.cast(values, tf.float32)
    shares = _weights_for(values, weights)
    parts = {"total_tensor": values * shares, "count_tensor": shares}
    return Metric(name, "mean", parts, tf.math.divide_no_nan)


def _predictions_first(metric: Any) -> Callable[..., Metric]:
    return lambda predictions, labels, *more, **rest: metric(labels, predictions, *more, **rest)


streaming_accuracy, streaming_precision, streaming_recall, streaming_auc = map(
    _predictions_first, (accuracy, precision, recall, auc)
)
streaming_mean_squared_error = _predictions_first(mean_squared_error)


def streaming_recall_at_k(
    predictions: Any, labels: Any, k: int, weights: Any = None, name: Any = None
) -> Metric:
    return mean(tf.math.in_top_k(labels, predictions, k), weights, name or f"recall_at_{k}")


def aggregate_metric_map(names_to_tuples: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the metrics' values and their updates, each by name."""
    values, updates = zip(*names_to_tuples.values(), strict=True)
    names = list(names_to_tuples)
    return dict(zip(names, values, strict=True)), dict(zip(names, updates, strict=True))
