"""A Keras model's steps, with the losses, metrics and names that TensorFlow 1.15 gave them."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras.src import backend
from tf_keras.src.engine import keras_tensor, training_utils
from tf_keras.src.engine import training_utils_v1 as utils

from tf2.faithful.program.steps import Step
from tf2.faithful.program.symbols import is_plain_object

observers: list[Callable[[list[tf.Variable]], None]] = []
"""Each is told of an optimizer's new state. A test sets it."""
counts_only_weighted_samples = False
"""Whether a mean leaves out samples of weight 0, as in Keras 2.2."""
Batch = tuple[list[Any], list[Any], list[Any]]
"""Inputs, targets and weights. A weight may be None."""
_SHORT_NAMES = {"accuracy": "acc", "acc": "acc", "crossentropy": "ce", "ce": "ce"}


class Steps:
    """Is made when a model is first used after `compile`."""

    def __init__(self, model: Any, x: Any) -> None:
        self.model, self._settings = model, vars(model).get("_compiled_with")
        self._steps: dict[Any, Step] = {}
        self._find_ends(x)
        self.names, self._metrics = ["loss"], list[tuple[int, Any, bool]]()
        self._parts: dict[int, Any] = {}
        if self._settings:
            self._prepare(**self._settings)

    def _find_ends(self, x: Any) -> None:
        model = self.model
        if not model.inputs:
            arrays = tf.nest.map_structure(np.asarray, x if _has_parts(x) else np.asarray(x))
            specs = tf.nest.map_structure(_spec_for, arrays)
            if isinstance(model, keras.Sequential):
                model.build(tf.nest.flatten(specs)[0].shape)
        if model.inputs:
            self._inputs, self.input_names = model.inputs, model.input_names
            self._outputs, self.output_names = model.outputs, model.output_names
            self._layout = None
            return
        traced = tf.function(lambda given: model(given)).get_concrete_function(specs)
        self._inputs, self._layout = tf.nest.flatten(specs), specs
        self.input_names = sorted(x) if isinstance(x, dict) else _numbered("input", self._inputs)
        self._outputs = tf.nest.flatten(traced.structured_outputs)
        self.output_names = _numbered("output", self._outputs)

    def _prepare(
        self, loss: Any, loss_weights: Any, sample_weight_mode: Any, **metrics: Any
    ) -> None:
        names = self.output_names
        self._losses = utils.prepare_loss_functions(loss or {}, names)
        self._judged = [place for place, own in enumerate(self._losses) if own is not None]
        self._shares = _for_each(names, loss_weights, 1.0)
        self._modes = _for_each(names, sample_weight_mode, None)
        if len(names) > 1:
            self._parts = {place: keras.metrics.Mean() for place in self._judged}
            self.names += [f"{names[place]}_loss" for place in self._judged]
        for place in self._judged:
            for kind, given in metrics.items():
                for metric in _metrics_of(given, names, place):
                    self._add_metric(place, metric, kind == "weighted_metrics")
        layers = self.model._flatten_layers()
        self._added = [metric for layer in layers for metric in layer._metrics]
        self.names += [metric.name for metric in self._added]
        self._held = [place for own in self._losses for place in _symbolic_tensors_of(own)]

    def _add_metric(self, place: int, metric: Any, is_weighted: bool) -> None:
        found = utils.get_metric_function(metric, self._outputs[place].shape, self._losses[place])
        name = getattr(found, "name", None) or found.__name__
        name = "weighted_" * is_weighted + (
            _SHORT_NAMES.get(metric, name) if isinstance(metric, str) else name
        )
        name = wish = f"{self.output_names[place]}_{name}" if len(self._outputs) > 1 else name
        for number in range(1, len(self.names) + 1):
            name = f"{wish}_{number}" if name in self.names else name
        if not isinstance(found, keras.metrics.Metric):
            found = keras.metrics.MeanMetricWrapper(found, "metric")
        self._metrics.append((place, found, is_weighted))
        self.names.append(name)

    def batch_of(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None
    ) -> Batch:
        """Returns the arrays in the order of the model's inputs and outputs."""
        inputs = _arrays(x, self.input_names, "input")
        if y is None:
            return inputs, [], []
        names = [self.output_names[place] for place in self._judged]
        targets = _arrays(y, names, "target") if names else []
        given = zip(
            targets,
            utils.standardize_sample_weights(sample_weight, names),
            utils.standardize_class_weights(class_weight, names),
            (self._modes[place] for place in self._judged),
            strict=False,
        )
        return inputs, targets, [utils.standardize_weights(*own) for own in given]

    def reset_metrics(self) -> None:
        if self._settings:
            for metric in (*self._parts.values(), *(m for _, m, _ in self._metrics), *self._added):
                metric.reset_state()

    def take(self, kind: str, batch: Batch) -> list[Any]:
        """`kind` is `train`, `test` or `predict`."""
        inputs, targets, weights = batch
        if kind != "predict" and not self._settings:
            raise RuntimeError("A model must be compiled before it is trained or tested.")
        weighted = {place: own for place, own in enumerate(weights) if own is not None}
        key = kind, *map(np.ndim, [*targets, *weighted.values()]), *weighted
        if key not in self._steps:
            self._steps[key] = self._new_step(kind, targets, weighted)
        results = (step := self._steps[key]).watching((), inputs, targets, weighted)
        self.model.stop_training |= step.is_last
        return results

    def _new_step(self, kind: str, targets: list[Any], weighted: dict[int, Any]) -> Step:
        inputs = [tf.TensorSpec(own.shape, own.dtype) for own in self._inputs]
        kinds = (self._outputs[place].dtype for place in self._judged) if targets else ()
        wanted = [
            tf.TensorSpec([None] * own.ndim, k) for own, k in zip(targets, kinds, strict=True)
        ]
        weights = {place: tf.TensorSpec([None] * own.ndim) for place, own in weighted.items()}
        if kind == "train":
            self._start_optimizer()
        method = {"train": self._train, "test": self._test, "predict": self._predict}[kind]

        def step(x: Any, y: Any, sample_weight: Any) -> list[tf.Tensor]:
            state = np.random.get_state()  # A layer takes its seed from it anew in each trace.
            try:
                return method(x, y, sample_weight)
            finally:
                np.random.set_state(state)

        step.__name__ = f"{kind}_on_batch"
        made = Step(step, (inputs, wanted, weights))
        made.of_keras = self
        return made

    def _start_optimizer(self) -> None:
        optimizer = self.model.optimizer
        with training_utils.RespectCompiledTrainableState(self.model):
            self._trained = self.model.trainable_weights
        if hasattr(optimizer, "_create_all_weights"):
            known = {id(weight) for weight in vars(optimizer).get("_announced", ())}
            optimizer._create_all_weights(self._trained)
            vars(optimizer)["_announced"] = tuple(optimizer.weights)
            for observer in observers:
                observer([weight for weight in optimizer.weights if id(weight) not in known])

    def _train(self, x: Any, y: Any, weights: Any) -> list[tf.Tensor]:
        optimizer = self.model.optimizer
        with training_utils.RespectCompiledTrainableState(self.model):
            with tf.GradientTape() as tape:
                results = self._figures(x, y, weights, True)
            if self._trained:
                optimizer.minimize(results[0], var_list=self._trained, tape=tape)
        return results

    def _test(self, x: Any, y: Any, weights: Any) -> list[tf.Tensor]:
        return self._figures(x, y, weights, False)

    def _predict(self, x: Any, *_: Any) -> list[tf.Tensor]:
        return self._called(self.model, x, False)

    def _called(self, model: Any, x: list[Any], training: bool) -> list[Any]:
        given = tf.nest.pack_sequence_as(self._layout, x) if self._layout else x
        given = given[0] if isinstance(given, list) and len(given) == 1 else given
        if backend.global_learning_phase_is_set():
            training = keras.backend.learning_phase()
        return tf.nest.flatten(model(given, training=training))

    def _figures(self, x: Any, y: Any, weights: Any, training: bool) -> list[tf.Tensor]:
        """Returns the batch's loss, and the other figures over the batches so far."""
        model = self.model
        if self._held:  # A loss uses tensors from inside the network.
            ends = [*model.outputs, *(tensor for tensor, _ in self._held)]
            model = keras.Model(model.inputs, ends, name="with_inner_tensors")
        outputs = self._called(model, x, training)
        targets = {place: (y[n], weights.get(n)) for n, place in enumerate(self._judged)}
        total = tf.zeros([], outputs[0].dtype if outputs[0].dtype.is_floating else tf.float32)
        with _standing_in(self._held, outputs[len(self._outputs) :]):
            for place, (target, shares) in targets.items():
                loss = self._losses[place](target, outputs[place], _counted(shares))
                total += self._shares[place] * loss
                if self._parts:
                    self._parts[place].update_state(loss)
        total += tf.add_n([tf.reduce_mean(own) for own in self.model.losses] or [0 * total])
        for place, metric, is_weighted in self._metrics:
            target, shares = targets[place]
            mask = getattr(outputs[place], "_keras_mask", None)
            utils.call_metric_function(
                metric, target, outputs[place], shares if is_weighted else None, mask
            )
        metrics = (*self._parts.values(), *(own for _, own, _ in self._metrics), *self._added)
        return [total, *(metric.result() for metric in metrics)]


def _has_parts(x: Any) -> bool:
    return isinstance(x, dict) or (isinstance(x, list | tuple) and hasattr(x[0], "shape"))


def _spec_for(array: np.ndarray) -> tf.TensorSpec:
    kind = keras.backend.floatx() if array.dtype.kind == "f" else array.dtype
    return tf.TensorSpec([None, *(array.shape[1:] or [1])], kind)


def _numbered(stem: str, items: list[Any]) -> list[str]:
    return [f"{stem}_{number}" for number in range(1, len(items) + 1)]


def _arrays(given: Any, names: list[str], role: str) -> list[Any]:
    given = list(given) if isinstance(given, tuple) else given
    found = utils.standardize_input_data(given, names, exception_prefix=role)
    return [own.numpy() if tf.is_tensor(own) else own for own in found]


def _for_each(names: list[str], given: Any, default: Any) -> list[Any]:
    if isinstance(given, dict):
        return [given.get(name, default) for name in names]
    return list(given) if isinstance(given, list | tuple) else [given or default] * len(names)


def _metrics_of(given: Any, names: list[str], place: int) -> list[Any]:
    if isinstance(given, dict):
        return tf.nest.flatten(given.get(names[place], []))
    is_nested = given and any(isinstance(own, list) for own in given)
    return tf.nest.flatten(given[place]) if is_nested else list(given or ())


def _counted(shares: Any) -> Any:
    if shares is None or not counts_only_weighted_samples:
        return shares
    return shares / tf.reduce_mean(tf.cast(shares != 0, shares.dtype))


def _symbolic_tensors_of(loss: Any) -> Iterator[tuple[Any, Callable[[Any], None]]]:
    """Yields each Keras tensor that a loss can see, with a function that puts another there."""
    pending, seen = [getattr(loss, "fn", loss)], set[int]()
    for item in pending:
        if id(item) in seen or len(seen) > 200:
            continue
        seen.add(id(item))
        for value, put in _places_in(item):
            if isinstance(value, keras_tensor.KerasTensor):
                yield value, put
            elif (
                inspect.isroutine(value)
                or isinstance(value, functools.partial)
                or is_plain_object(value)
            ):
                pending.append(value)


def _places_in(item: Any) -> Iterator[tuple[Any, Any]]:
    def entries(table: Any, names: Any) -> Any:
        return ((table[n], functools.partial(table.__setitem__, n)) for n in names if n in table)

    if isinstance(item, functools.partial):
        yield from ((item.func, None), *entries(item.keywords, item.keywords))
    elif inspect.ismethod(item):
        yield from ((item.__func__, None), (item.__self__, None))
    elif inspect.isfunction(item) and not item.__module__.startswith(("tf_keras", "tensorflow")):
        cells = (cell for cell in item.__closure__ or () if not repr(cell).endswith("empty>"))
        yield from (
            (c.cell_contents, functools.partial(setattr, c, "cell_contents")) for c in cells
        )
        yield from entries(item.__globals__, item.__code__.co_names)
    elif is_plain_object(item):
        yield from entries(vars(item), list(vars(item)))


@contextlib.contextmanager
def _standing_in(held: list[Any], values: list[tf.Tensor]) -> Iterator[None]:
    for (_, put), value in zip(held, values, strict=True):
        put(value)
    try:
        yield
    finally:
        for tensor, put in held:
            put(tensor)
