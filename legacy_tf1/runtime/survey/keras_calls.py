"""Logs the steps of Keras models and of eager code, and the order in which they make weights."""

import functools
import itertools
from typing import Any

import tensorflow.compat.v1 as tf
from tf_keras.src import backend
from tf_keras.src.engine import training_v1

from legacy_tf1.runtime.survey.calls import CallLog

_STEPS = ("train_function", "test_function", "predict_function")


def watch_keras(log: CallLog, rigging: Any) -> None:
    call, prepare = backend.GraphExecutionFunction.__call__, training_v1.Model._make_train_function

    def call_and_log(function: Any, inputs: Any) -> Any:
        make = functools.partial(call, function, inputs)
        if function.name not in _STEPS:
            return make()
        backend.get_session()  # It gives new weights their first values.
        model = vars(function).get("model")
        stop = model and functools.partial(setattr, model, "stop_training", True)
        return log.call(None, function.outputs, make, stop=stop)

    def prepare_and_name(model: Any) -> None:
        known = getattr(model, "train_function", None)
        prepare(model)
        if model.train_function is not known:
            model.train_function.model = model
            _name_state(log, model)

    def name(variable: Any) -> None:
        if not tf.executing_eagerly():
            log.name(variable.op)

    backend.GraphExecutionFunction.__call__ = call_and_log
    training_v1.Model._make_train_function = prepare_and_name
    rigging.watch_keras_weights(name)


def _name_state(log: CallLog, model: Any) -> None:
    """Calls each slot after its weight, which those of the separate Keras are not."""
    optimizer, trained = model.optimizer, model._collected_trainable_weights
    if hasattr(optimizer, "optimizer"):  # One of TF1's, whose slots follow from its weights' moves.
        return
    new = [own for own in optimizer.weights if not log.has_name(own.op)]
    names, waiting = dict[Any, str](), list(trained) * 3
    for state in new:
        place = next((n for n, own in enumerate(waiting) if own.shape == state.shape), None)
        if place is None or not state.shape.rank:
            names[state.op] = f"{state.op.name} of the optimizer"
        else:
            owner, waiting = waiting[place], waiting[place + 1 :]
            turn = (3 * len(trained) - len(waiting) - 1) // len(trained) + 3 * log.calls
            names[state.op] = f"{owner.op.name}/{type(optimizer).__name__}_{turn}"
    log.name_state(names)


def watch_eager_steps(log: CallLog, rigging: Any) -> None:
    """An eager program's step is each update of its weights."""
    numbers = itertools.count(1)

    def name(variable: Any) -> None:
        own = variable._logged_as = f"{variable.name[:-2]} ({next(numbers)})"
        log.write(created=own)
        log.write(values={own: variable.numpy()}, is_first=True)

    def update(optimizer: Any, pairs: list[Any], apply: Any) -> Any:
        def make() -> Any:
            named = {w._logged_as: (g, w) for g, w in pairs if hasattr(w, "_logged_as")}
            before, after = rigging.around_update(optimizer, named, apply)
            log.note(before=before, after=after, trains=True)
            log.training_calls += 1

        return log.call(None, (), make)

    log.write(is_eager=True)
    rigging.watch_eager_steps([tf.train.Optimizer], name, update)
