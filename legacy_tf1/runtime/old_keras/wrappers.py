"""Keras's old wrappers of a model: for scikit-learn, and for several GPUs."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from sklearn import base
from tf_keras.api._v1 import keras


class _Estimator(base.BaseEstimator):
    """Hands each of its parameters to whichever of `build_fn`, `fit` and the rest takes it."""

    def __init__(self, build_fn: Any = None, **sk_params: Any) -> None:
        self.build_fn, self.sk_params = build_fn, sk_params

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"build_fn": self.build_fn, **self.sk_params}

    def set_params(self, **params: Any) -> "_Estimator":
        self.sk_params.update(params)
        return self

    def fit(self, x: Any, y: Any, **options: Any) -> Any:
        self.model = self._call(self.build_fn or self)
        return self._call(self.model.fit, x, self._targets(y), **options)

    def _targets(self, y: Any) -> Any:
        return y

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        taken = inspect.signature(function).parameters
        own = {name: value for name, value in self.sk_params.items() if name in taken}
        return function(*arguments, **own | options)


class KerasRegressor(base.RegressorMixin, _Estimator):
    def predict(self, x: Any, **options: Any) -> Any:
        return np.squeeze(self._call(self.model.predict, x, **options))

    def score(self, x: Any, y: Any, **options: Any) -> float:
        return -float(np.ravel(self._call(self.model.evaluate, x, y, **options))[0])


class KerasClassifier(base.ClassifierMixin, _Estimator):
    def fit(self, x: Any, y: Any, **options: Any) -> Any:
        self.classes_ = np.arange(np.shape(y)[1]) if _is_one_hot(y) else np.unique(y)
        return super().fit(x, y, **options)

    def predict(self, x: Any, **options: Any) -> Any:
        return self.classes_[self._call(self.model.predict_classes, x, **options)]

    def predict_proba(self, x: Any, **options: Any) -> Any:
        scores = self._call(self.model.predict, x, **options)
        return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores

    def score(self, x: Any, y: Any, **options: Any) -> float:
        figures = self._call(self.model.evaluate, x, self._targets(y), **options)
        return float(figures[self.model.metrics_names.index("acc")])

    def _targets(self, y: Any) -> Any:
        if _is_one_hot(y):
            return y
        numbers = np.searchsorted(self.classes_, y)
        loss = getattr(self.model.loss, "__name__", self.model.loss)
        return (
            keras.utils.to_categorical(numbers) if loss == "categorical_crossentropy" else numbers
        )


def _is_one_hot(y: Any) -> bool:
    return np.ndim(y) == 2 and np.shape(y)[1] > 1


def multi_gpu_model(model: Any, gpus: int | Sequence[int], **_: Any) -> Any:
    """Returns a model that gives each GPU an equal share of the rows, and the last one the rest."""
    numbers = list(range(gpus) if isinstance(gpus, int) else gpus)
    if max(numbers) >= len(tf.config.list_logical_devices("GPU")):
        raise ValueError(f"multi_gpu_model needs the GPUs {numbers}. Use the model as it is.")

    def share(x: Any, place: int) -> Any:
        size = tf.shape(x)[0] // len(numbers)
        return x[place * size : None if place == len(numbers) - 1 else (place + 1) * size]

    results = []
    for place, number in enumerate(numbers):
        with tf.device(f"/gpu:{number}"):
            parts = [
                keras.layers.Lambda(share, arguments={"place": place})(x) for x in model.inputs
            ]
            results.append(tf.nest.flatten(model(parts if parts[1:] else parts[0])))
    columns = zip(model.output_names, zip(*results, strict=True), strict=True)
    joined = [keras.layers.concatenate(list(parts), 0, name=name) for name, parts in columns]
    return keras.Model(model.inputs, joined)
