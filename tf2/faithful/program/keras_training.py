"""Gives every Keras model the `fit`, `evaluate` and `predict` of TensorFlow 1.15.

TF2's own shuffle differently, report other figures under other names, and cost more for a batch.
"""

import collections
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras.src import backend
from tf_keras.src.engine import training_generator_v1
from tf_keras.src.engine import training_utils_v1 as utils

from tf2.faithful.program import internals, keras_pieces, keras_steps
from tf2.faithful.program.context import current, is_retracing, remembered, store
from tf2.faithful.program.keras_steps import Batch, Steps
from tf2.faithful.program.weights import enrol

_todays_compile, _todays_save = keras.Model.compile, keras.Model.save


class _Arrays:
    """The batches of one pass over arrays. Each counts by its rows."""

    def __init__(self, whole: Batch, batch_size: int | None, shuffle: Any = False) -> None:
        self._whole, self._size, self._shuffle = whole, batch_size or 32, shuffle
        self.total = (
            len(whole[0][0]) if isinstance(whole[0][0], np.ndarray) else whole[0][0].shape[0]
        )

    def __iter__(self) -> Iterator[tuple[Batch, int]]:
        order = np.arange(self.total)
        if self._shuffle == "batch":
            order = utils.batch_shuffle(order, self._size)
        elif self._shuffle:
            np.random.shuffle(order)
        if self.total <= self._size:  # A single batch kept its order, but the draws were made.
            order = np.arange(self.total)
        for start in range(0, self.total, self._size):
            rows = order[start : start + self._size]
            yield _rows_of(self._whole, rows), len(rows)


def _rows_of(whole: Batch, rows: Any) -> Any:
    def dense(array: Any) -> Any:
        return array.toarray() if hasattr(array, "toarray") else array

    return tuple([None if own is None else dense(own[rows]) for own in part] for part in whole)


class _Stream:
    """So many batches of a generator or a data set, or all. Each counts the same."""

    def __init__(self, model: Any, items: Any, count: int | None, class_weight: Any = None) -> None:
        self._model, self._items, self._class_weight = model, items, class_weight
        self.total, self._left = count, None

    def __iter__(self) -> Iterator[tuple[Batch, int]]:
        self._left = self._left if self._left and self.total else iter(self._items)
        for item in itertools.islice(self._left, self.total):
            x, *rest = (
                item if isinstance(item, tuple) or _is_a_listed_batch(self._model, item) else [item]
            )
            y, weights = [*rest, None, None][:2]
            y = y if "_compiled_with" in vars(self._model) else None
            yield _steps(self._model, x).batch_of(x, y, weights, self._class_weight), 1


def _is_a_listed_batch(model: Any, item: Any) -> bool:
    """A generator may give inputs and targets as a list, which several inputs are too."""
    return isinstance(item, list) and (
        isinstance(item[0], list | dict) or len(model.inputs or [0]) == 1
    )


def _steps(model: Any, x: Any = None) -> Steps:
    if "_steps" not in vars(model):
        vars(model)["_steps"] = Steps(model, x)
    return vars(model)["_steps"]


@contextlib.contextmanager
def _batches(
    model: Any,
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    batch_size: int | None = None,
    steps: int | None = None,
    shuffle: Any = False,
    **threads: Any,
) -> Iterator[Any]:
    if isinstance(x, tf.data.Dataset):
        yield _Stream(model, _Repeatable(x.as_numpy_iterator), steps, class_weight)
    elif isinstance(x, keras.utils.Sequence | Iterator):
        steps = steps or (len(x) if isinstance(x, keras.utils.Sequence) else None)
        items, filler = training_generator_v1._make_enqueued_generator(
            x, shuffle=shuffle, **threads
        )
        try:
            yield _Stream(model, items, steps, class_weight)
        finally:
            if filler:
                filler.stop()
    elif steps:
        raise ValueError("Arrays are cut by batch_size. A count of steps is not ported for them.")
    else:
        whole = _steps(model, x).batch_of(x, y, sample_weight, class_weight)
        shape = getattr(model.layers[0], "_batch_input_shape", None) if model.layers else None
        yield _Arrays(whole, batch_size or (shape and shape[0]), shuffle)


class _Repeatable:
    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start

    def __iter__(self) -> Any:
        return self._start()


def _one_pass(model: Any, kind: str, batches: Any, callbacks: Any, bar: Any) -> dict[str, Any]:
    """Returns the mean loss, and the other figures as they stand after the last batch."""
    total, share, seen, figures = 0.0, 0, 0, dict[str, Any]()
    if "_steps" in vars(model):
        _steps(model).reset_metrics()
    for number, (batch, count) in enumerate(batches):
        logs = {"batch": number, "size": len(batch[0][0])}
        getattr(callbacks, f"on_{kind}_batch_begin")(number, logs)
        figures = dict(zip(_steps(model).names, _steps(model).take(kind, batch), strict=True))
        weight = logs["size"] if kind == "train" else count
        total, share, seen = total + float(figures["loss"]) * weight, share + weight, seen + count
        getattr(callbacks, f"on_{kind}_batch_end")(number, logs | figures)
        if bar and seen != batches.total:
            bar.update(seen, (figures | {"loss": total / share}).items())
        if kind == "train" and model.stop_training:
            break
    return figures | {"loss": np.float64(total / share)} if seen else {}


def _bar(batches: Any, verbose: int, names: Any) -> Any:
    unit = "sample" if isinstance(batches, _Arrays) else "step"
    every = [*names, *(f"val_{name}" for name in names)]
    return verbose and keras.utils.Progbar(batches.total, 30, verbose, 0.05, every, unit)


def _names(model: Any) -> list[str]:
    return list(_steps(model).names) if model.inputs or "_steps" in vars(model) else ["loss"]


def compile(
    model: Any,
    optimizer: Any = "rmsprop",
    loss: Any = None,
    metrics: Any = None,
    loss_weights: Any = None,
    sample_weight_mode: Any = None,
    weighted_metrics: Any = None,
    **options: Any,
) -> None:
    if unknown := [name for name, value in options.items() if value and name != "from_serialized"]:
        raise TypeError(f"compile({unknown[0]}=...) is not ported.")
    is_keras = isinstance(optimizer, str | keras.optimizers.legacy.Optimizer)
    chosen = keras.optimizers.get(optimizer if is_keras else "sgd", use_legacy_optimizer=True)
    settings = {"loss": loss, "loss_weights": loss_weights}
    settings |= {"metrics": metrics, "weighted_metrics": weighted_metrics}
    _todays_compile(model, chosen)
    vars(model).pop("_steps", None)
    vars(model)["_compiled_with"] = settings | {"sample_weight_mode": sample_weight_mode}
    vars(model).update({} if is_keras else {"optimizer": optimizer})


def fit(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: int = 1,
    callbacks: Any = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: Any = True,
    class_weight: Any = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_freq: Any = 1,
    nb_epoch: int | None = None,
    **threads: Any,
) -> Any:
    epochs = epochs if nb_epoch is None else nb_epoch
    given = x, y, sample_weight, class_weight, batch_size, steps_per_epoch, shuffle
    with _batches(model, *given, **threads) as batches:
        held_out = None
        if validation_split and validation_data is None:
            whole, cut = batches._whole, int(batches.total * (1.0 - validation_split))
            held_out = _Arrays(_rows_of(whole, slice(cut, None)), batches._size, True)
            batches = _Arrays(_rows_of(whole, slice(cut)), batches._size, shuffle)
        is_validated = held_out is not None or validation_data is not None
        names = _names(model)
        listed = keras.callbacks.CallbackList(
            callbacks,
            add_history=True,
            model=model,
            batch_size=batch_size,
            epochs=epochs,
            steps=batches.total if isinstance(batches, _Stream) else None,
            samples=batches.total,
            verbose=verbose,
            do_validation=is_validated,
            metrics=[*names, *(f"val_{name}" for name in names if is_validated)],
        )

        def validate() -> dict[str, Any]:
            is_arrays = isinstance(validation_data, list | tuple)
            parts = [*(validation_data if is_arrays else [validation_data]), None, None][:3]
            sizes = (batch_size, None) if is_arrays else (None, validation_steps)
            is_shuffled = is_arrays and isinstance(batches, _Arrays)  # It moves NumPy's generator.
            given: list[Any] = [*parts, None, *sizes, is_shuffled]
            fresh = _batches(model, *given, **threads)
            with contextlib.nullcontext(held_out) if held_out else fresh as own:
                return _tested(model, own, listed, 0)

        model.stop_training = False
        listed.on_train_begin()
        for epoch in range(initial_epoch, epochs):
            if model.stop_training:
                break
            listed.on_epoch_begin(epoch, {})
            if bar := _bar(batches, verbose, names):
                print(f"Epoch {epoch + 1}/{epochs}")
            logs = _one_pass(model, "train", batches, listed, bar)
            is_due = is_validated and utils.should_run_validation(validation_freq, epoch)
            if is_due and logs and not model.stop_training:
                logs |= {f"val_{name}": value for name, value in validate().items()}
            if bar:
                bar.update(batches.total or bar._seen_so_far, logs.items(), finalize=True)
            listed.on_epoch_end(epoch, logs)
            model.stop_training |= not logs  # The generator has ended.
        listed.on_train_end()
    return model.history


def _tested(model: Any, batches: Any, callbacks: Any, verbose: int) -> dict[str, Any]:
    callbacks.on_test_begin()
    bar = _bar(batches, verbose, _names(model))
    logs = _one_pass(model, "test", batches, callbacks, bar)
    if bar:
        bar.update(batches.total or bar._seen_so_far, logs.items(), finalize=True)
    callbacks.on_test_end(logs)
    return logs


def _unless_alone(values: Any) -> Any:
    values = list(values)
    return values[0] if len(values) == 1 else values


def evaluate(
    model: Any,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    verbose: int = 1,
    sample_weight: Any = None,
    steps: int | None = None,
    callbacks: Any = None,
    **threads: Any,
) -> Any:
    listed = keras.callbacks.CallbackList(callbacks, model=model)
    with _batches(model, x, y, sample_weight, None, batch_size, steps, **threads) as batches:
        return _unless_alone(_tested(model, batches, listed, verbose).values())


def predict(
    model: Any,
    x: Any,
    batch_size: int | None = None,
    verbose: int = 0,
    steps: int | None = None,
    **threads: Any,
) -> Any:
    with _batches(model, x, None, None, None, batch_size, steps, **threads) as batches:
        found = [_steps(model).take("predict", (batch[0], [], [])) for batch, _ in batches]
    return _unless_alone(map(np.concatenate, zip(*found, strict=True)))


def _on_batch(model: Any, kind: str, resets: bool, x: Any, *more: Any) -> Any:
    steps = _steps(model, x)
    results = steps.take(kind, steps.batch_of(x, *more))
    if resets:
        steps.reset_metrics()
    return _unless_alone(results)


def train_on_batch(
    model: Any,
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    reset_metrics: bool = True,
) -> Any:
    return _on_batch(model, "train", reset_metrics, x, y, sample_weight, class_weight)


def test_on_batch(
    model: Any, x: Any, y: Any = None, sample_weight: Any = None, reset_metrics: bool = True
) -> Any:
    return _on_batch(model, "test", reset_metrics, x, y, sample_weight)


def predict_on_batch(model: Any, x: Any) -> Any:
    return _on_batch(model, "predict", False, x)


def fit_generator(
    model: Any,
    generator: Any,
    steps_per_epoch: int | None = None,
    epochs: int = 1,
    verbose: int = 1,
    callbacks: Any = None,
    validation_data: Any = None,
    validation_steps: int | None = None,
    **options: Any,
) -> Any:
    options |= {"steps_per_epoch": steps_per_epoch, "validation_steps": validation_steps}
    options |= {"callbacks": callbacks, "validation_data": validation_data}
    return fit(model, generator, epochs=epochs, verbose=verbose, **options)


def evaluate_generator(
    model: Any, generator: Any, steps: int | None = None, verbose: int = 0, **options: Any
) -> Any:
    return evaluate(model, generator, verbose=verbose, steps=steps, **options)


def predict_generator(model: Any, generator: Any, steps: int | None = None, **options: Any) -> Any:
    return predict(model, generator, steps=steps, **options)


def save(
    model: Any,
    filepath: Any,
    overwrite: bool = True,
    include_optimizer: bool = True,
    **options: Any,
) -> None:
    """The format is HDF5, whatever the file is called."""
    kind = options.get("save_format") or "h5"
    _todays_save(model, filepath, overwrite, include_optimizer=include_optimizer, save_format=kind)


def _get_compile_args(model: Any, user_metrics: bool = True) -> dict[str, Any]:
    """A saved model holds these."""
    return {"optimizer": model.optimizer, **vars(model)["_compiled_with"]}


def reset_metrics(model: Any) -> None:
    _steps(model).reset_metrics()


def _sharing_weights_between_traces() -> None:
    """Lets a layer that is made inside a part of a network find its weights again."""
    layer = keras.layers.Layer
    initialise, add_weight = layer.__init__, layer.add_weight

    def initialise_layer(self: Any, *arguments: Any, **options: Any) -> None:
        vars(self)["_is_made_again"] = current().memory is not None
        initialise(self, *arguments, **options)

    def add_once(self: Any, *arguments: Any, **options: Any) -> Any:
        def create() -> Any:
            made = add_weight(self, *arguments, **options)
            enrol(made, made.read_value)
            return made

        if isinstance(self, keras.metrics.Metric):
            return add_weight(self, *arguments, **options)
        return remembered("Keras weight", create) if vars(self).get("_is_made_again") else create()

    def scope_name(self: Any) -> str:
        """In a part, each call took a scope of its own, which shows in the weights' names."""
        return (
            self.name if internals.current_graph() is store().scratch else todays_scope_name(self)
        )

    def counts_of_names() -> dict[Any, int]:
        counts = vars(store()).setdefault("layer_names", collections.defaultdict(int))
        return counts.copy() if is_retracing() else counts

    todays_scope_name = layer._get_unnested_name_scope
    layer.__init__, layer.add_weight = initialise_layer, add_once
    layer._get_unnested_name_scope = scope_name
    backend.get_default_graph_uid_map = counts_of_names


def install(is_separate: bool) -> None:
    """`is_separate` says that the program took its models from `keras`, and not `tf.keras`."""
    methods = [compile, fit, evaluate, predict, save, reset_metrics, _get_compile_args]
    methods += [train_on_batch, test_on_batch, predict_on_batch]
    for method in (*methods, fit_generator, evaluate_generator, predict_generator):
        setattr(keras.Model, method.__name__, method)
    keras.Model.metrics_names = property(_names)
    keras.layers.BatchNormalization._USE_V2_BEHAVIOR = False  # A frozen one used the batch's mean.
    backend._SEED_GENERATOR.generator = keras_pieces.Seeds()
    _sharing_weights_between_traces()
    keras_steps.counts_only_weighted_samples = is_separate
    for kind in keras_pieces.OPTIMIZERS if is_separate else ():
        keras.utils.get_custom_objects().update({kind.__name__: kind, kind.__name__.lower(): kind})
