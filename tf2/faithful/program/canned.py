"""The linear, deep, and wide-and-deep Estimators, with TF1's names, defaults and metrics."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf2.faithful.program import columns, groups, layers, lookup, metrics, summary, training
from tf2.faithful.program.estimator import Estimator, EstimatorSpec, ModeKeys
from tf2.faithful.program.groups import Keys
from tf2.faithful.program.losses import Reduction, compute_weighted_loss
from tf2.faithful.program.scopes import ONE_PART, name_scope, scope
from tf2.faithful.program.weights import global_step

_OPTIMIZERS = {
    "Adagrad": training.Adagrad,
    "Adam": training.Adam,
    "Ftrl": training.Ftrl,
    "RMSProp": training.RMSProp,
    "SGD": training.GradientDescent,
}


@dataclasses.dataclass
class _Head:
    """Turns logits into predictions, a loss and metrics. Without classes, it is a regression."""

    n_classes: int | None = None
    label_dimension: int = 1
    weight_column: Any = None
    label_vocabulary: Any = None
    loss_reduction: str = Reduction.SUM

    @property
    def units(self) -> int:
        return {None: self.label_dimension, 2: 1}.get(self.n_classes, self.n_classes or 0)

    def spec(self, features: Any, labels: Any, mode: str, logits: Any, train: Any) -> Any:
        found = self._classified(logits) if self.n_classes else {"predictions": logits}
        if mode == ModeKeys.PREDICT:
            outputs = {"serving_default": self._served(found), "predict": found}
            return EstimatorSpec(mode, found, export_outputs=outputs)
        labels, shares = self._targets(labels), self._shares(features)
        errors = self._errors(labels, logits)
        loss = compute_weighted_loss(errors, shares, reduction=self.loss_reduction)
        if mode == ModeKeys.EVAL:
            with name_scope("head"):
                judged = self._metrics(labels, found, shares)
                judged["average_loss"] = metrics.mean(errors, shares)
            return EstimatorSpec(mode, found, loss, eval_metric_ops=judged)
        with name_scope("head"):
            updates = tf.group(train(loss), *groups.collection(Keys.UPDATE_OPS))
        with name_scope(""):
            summary.scalar("loss", loss)
            if self.loss_reduction == Reduction.SUM:
                summary.scalar("average_loss", loss / tf.reduce_sum(shares * tf.ones_like(errors)))
        return EstimatorSpec(mode, found, loss, updates)

    def _classified(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        found, scores = {"logits": logits}, logits
        if self.n_classes == 2:
            found["logistic"] = tf.sigmoid(logits)
            scores = tf.concat([tf.zeros_like(logits), logits], -1)
        ids, every = tf.argmax(scores, -1)[..., tf.newaxis], tf.range(self.n_classes)
        names = tf.constant(self.label_vocabulary) if self.label_vocabulary else tf.as_string(every)
        rows = [tf.shape(logits)[0], 1]
        return found | {
            "probabilities": tf.nn.softmax(scores),
            "class_ids": ids,
            "classes": tf.gather(names, ids),
            "all_class_ids": tf.tile(every[tf.newaxis], rows),
            "all_classes": tf.tile(names[tf.newaxis], rows),
        }

    def _served(self, found: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        if not self.n_classes:
            return {"outputs": found["predictions"]}
        return {"scores": found["probabilities"], "classes": found["all_classes"]}

    def _targets(self, labels: Any) -> tf.Tensor:
        labels = tf.convert_to_tensor(labels)
        labels = labels[:, tf.newaxis] if labels.shape.rank == 1 else labels
        if self.label_vocabulary:
            labels = lookup.index_table_from_tensor(list(self.label_vocabulary)).lookup(labels)
        if self.units > 1 and self.n_classes:
            return tf.cast(labels, tf.int64)
        labels = tf.cast(labels, tf.float32)
        if not self.n_classes:
            return labels
        is_valid = tf.reduce_all((labels >= 0) & (labels <= 1))
        with tf.control_dependencies([tf.Assert(is_valid, ["Labels must lie in [0, 1]."])]):
            return tf.identity(labels)

    def _shares(self, features: Any) -> Any:
        if (column := self.weight_column) is None:
            return 1.0
        column = tf.feature_column.numeric_column(column) if isinstance(column, str) else column
        return columns.input_layer(features, [column])

    def _errors(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        if not self.n_classes:
            return tf.math.squared_difference(logits, labels)
        if self.n_classes == 2:
            return tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels[:, 0], logits)[:, tf.newaxis]

    def _metrics(self, labels: Any, found: dict[str, Any], shares: Any) -> dict[str, Any]:
        judged: dict[str, Any] = {}
        if self.n_classes:
            judged["accuracy"] = metrics.accuracy(labels, found["class_ids"], shares)
        if self.n_classes in (None, 2):
            guesses = found["logistic" if self.n_classes else "predictions"]
            judged["label/mean"] = metrics.mean(labels, shares)
            judged["prediction/mean"] = metrics.mean(guesses, shares)
        if self.n_classes == 2:
            judged["accuracy_baseline"] = [tf.maximum(m, 1 - m) for m in judged["label/mean"]]
            judged["precision"] = metrics.precision(labels, found["class_ids"], shares)
            judged["recall"] = metrics.recall(labels, found["class_ids"], shares)
            judged["auc"] = metrics.auc(labels, guesses, shares)
            judged["auc_precision_recall"] = metrics.auc(labels, guesses, shares, curve="PR")
        return judged


def _optimizer(given: Any, rate: float) -> Any:
    if isinstance(given, str):
        return _OPTIMIZERS[given](rate)
    return given() if callable(given) else given


def _summarise(values: tf.Tensor, tag: str) -> None:
    summary.scalar(f"{tag}/fraction_of_zero_values", tf.math.zero_fraction(values))
    summary.histogram(f"{tag}/activation", values)


def _deep(
    features: Any,
    mode: str,
    units: int,
    feature_columns: Any,
    hidden_units: Any,
    activation_fn: Any = tf.nn.relu,
    dropout: Any = None,
    batch_norm: bool = False,
) -> tf.Tensor:
    is_training = mode == ModeKeys.TRAIN
    with scope("input_from_feature_columns"):
        net = columns.input_layer(features, feature_columns)
    for number, size in enumerate(hidden_units):
        with scope(f"hiddenlayer_{number}") as own:
            net = layers.dense(net, size, activation_fn, name=own)
            net = layers.dropout(net, dropout, training=True) if dropout and is_training else net
            if batch_norm:
                name = f"batchnorm_{number}"
                net = layers.batch_normalization(net, -1, 0.999, training=is_training, name=name)
        _summarise(net, own.name)
    logits = layers.dense(net, units, name="logits")
    _summarise(logits, "dnn/logits")
    return logits


def _wide(features: Any, units: int, feature_columns: Any, sparse_combiner: str) -> tf.Tensor:
    logits = columns.linear_model(features, feature_columns, units, sparse_combiner)
    *tables, bias = groups.trainable_variables("linear/")
    if units > 1:
        summary.histogram("bias", bias)
    else:
        summary.scalar("bias", bias[0])
    flat = tf.concat([tf.reshape(table, [-1]) for table in tables], 0)
    summary.scalar("fraction_of_zero_weights", tf.math.zero_fraction(flat))
    return logits


def _dnn_model(head: _Head, optimizer: Any = "Adagrad", **settings: Any) -> Any:
    def model_fn(features: Any, labels: Any, mode: str) -> Any:
        with scope("dnn", partitioner=ONE_PART):
            logits = _deep(features, mode, head.units, **settings)
            train = _minimizing(optimizer, 0.05)
            return head.spec(features, labels, mode, logits, train)

    return model_fn


def _linear_model(
    head: _Head, feature_columns: Any, optimizer: Any = "Ftrl", sparse_combiner: str = "sum"
) -> Any:
    def model_fn(features: Any, labels: Any, mode: str) -> Any:
        with scope("linear", partitioner=ONE_PART):
            logits = _wide(features, head.units, feature_columns, sparse_combiner)
            train = _minimizing(optimizer, min(0.2, 1 / math.sqrt(len(feature_columns))))
            return head.spec(features, labels, mode, logits, train)

    return model_fn


def _minimizing(optimizer: Any, rate: float) -> Callable[[Any], Any]:
    return lambda loss: _optimizer(optimizer, rate).minimize(loss, global_step())


def _combined_model(
    head: _Head,
    linear_feature_columns: Any = None,
    linear_optimizer: Any = "Ftrl",
    dnn_feature_columns: Any = None,
    dnn_optimizer: Any = "Adagrad",
    linear_sparse_combiner: str = "sum",
    **deep: Any,
) -> Any:
    settings = {name.removeprefix("dnn_"): own for name, own in deep.items()}

    def model_fn(features: Any, labels: Any, mode: str) -> Any:
        parts, optimizers = [], {}
        if dnn_feature_columns:
            with scope("dnn", partitioner=ONE_PART):
                parts.append(_deep(features, mode, head.units, dnn_feature_columns, **settings))
            optimizers["dnn"] = dnn_optimizer, 0.001
        if wide := linear_feature_columns:
            with scope("linear", partitioner=ONE_PART):
                parts.append(_wide(features, head.units, wide, linear_sparse_combiner))
                _summarise(parts[-1], "linear")
            optimizers["linear"] = linear_optimizer, min(0.005, 1 / math.sqrt(len(wide)))

        def train(loss: tf.Tensor) -> Any:
            updates = [
                _optimizer(*own).minimize(loss, var_list=groups.trainable_variables(name))
                for name, own in optimizers.items()
            ]
            with tf.control_dependencies(updates):
                return global_step().assign_add(1, read_value=False)

        return head.spec(features, labels, mode, tf.add_n(parts), train)

    return model_fn


def _canned(
    model: Callable[..., Any], order: str, n_classes: int | None, *arguments: Any, **options: Any
) -> Estimator:
    """`order` names the positional parameters."""
    options |= dict(zip(order.split()[: len(arguments)], arguments, strict=True))
    taken: dict[str, Any] = {"n_classes": n_classes} | {
        field.name: options.pop(field.name)
        for field in dataclasses.fields(_Head)
        if field.name in options
    }
    own = [options.pop(name, None) for name in ("model_dir", "config", "warm_start_from")]
    return Estimator(model(_Head(**taken), **options), own[0], own[1], None, own[2])


_DEEP, _WIDE = "hidden_units feature_columns model_dir", "feature_columns model_dir"
_BOTH = "model_dir linear_feature_columns linear_optimizer dnn_feature_columns dnn_optimizer"
DNNClassifier = functools.partial(_canned, _dnn_model, f"{_DEEP} n_classes weight_column", 2)
DNNRegressor = functools.partial(_canned, _dnn_model, f"{_DEEP} label_dimension", None)
LinearClassifier = functools.partial(_canned, _linear_model, f"{_WIDE} n_classes weight_column", 2)
LinearRegressor = functools.partial(_canned, _linear_model, f"{_WIDE} label_dimension", None)
DNNLinearCombinedClassifier = functools.partial(_canned, _combined_model, _BOTH, 2)
DNNLinearCombinedRegressor = functools.partial(_canned, _combined_model, _BOTH, None)
