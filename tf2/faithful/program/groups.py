"""Named collections of weights, losses, summaries and updates."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf2.faithful.program.context import current, not_ported, remembered, store
from tf2.faithful.program.copying import ops_behind
from tf2.faithful.program.symbols import is_symbol, note_twins


class Keys:
    GLOBAL_VARIABLES = VARIABLES = "variables"
    TRAINABLE_VARIABLES, LOCAL_VARIABLES = "trainable_variables", "local_variables"
    MODEL_VARIABLES, METRIC_VARIABLES = "model_variables", "metric_variables"
    MOVING_AVERAGE_VARIABLES, GLOBAL_STEP = "moving_average_variables", "global_step"
    WEIGHTS, BIASES, ACTIVATIONS = "weights", "biases", "activations"
    LOSSES, REGULARIZATION_LOSSES = "losses", "regularization_losses"
    UPDATE_OPS, SUMMARIES, TRAIN_OP = "update_ops", "summaries", "train_op"
    QUEUE_RUNNERS, SAVERS, TABLE_INITIALIZERS = "queue_runners", "savers", "table_initializer"


@dataclasses.dataclass(frozen=True)
class Deferred:
    """An entry that is computed only when its collection is read, as a penalty or an update is."""

    compute: Callable[[], Any]


@dataclasses.dataclass(frozen=True, eq=False)
class _Entry:
    name: str
    value: Any
    is_traced: bool
    """Whether each step has a value of its own."""


def add_to_collection(key: str, value: Any, name: str | None = None) -> None:
    is_traced = not tf.executing_eagerly() and not isinstance(value, tf.Variable | str)
    entry = remembered(("entry", key), lambda: register(key, value, name, is_traced))
    if (traced := current().traced) is not None and entry.is_traced:
        traced[entry] = value
        note_twins(entry.value, value)


def add_to_collections(keys: Any, value: Any, name: str | None = None) -> None:
    for key in [keys] if isinstance(keys, str) else keys or ():
        add_to_collection(key, value, name)


def register(key: str, value: Any, name: str | None = None, is_traced: bool = False) -> _Entry:
    is_weight = isinstance(value, tf.Variable)
    entry = _Entry(
        name or (value.name if is_weight else f"{current().name_path}/"), value, is_traced
    )
    store().collections[key].append(entry)
    return entry


def collection(key: str, scope: str | None = None) -> list[Any]:
    """Returns the entries whose names start with `scope`. Reading `UPDATE_OPS` runs them."""

    def entries() -> list[_Entry]:
        pattern = re.compile(getattr(scope, "name", scope) or "")
        return [entry for entry in store().collections[key] if pattern.match(entry.name)]

    return [_value_of(entry, key) for entry in remembered(("collection", key), entries)]


def _value_of(entry: _Entry, key: str) -> Any:
    traced = current().traced
    if traced is None:
        return entry.value.compute() if isinstance(entry.value, Deferred) else entry.value
    if entry.is_traced and entry not in traced:
        what = f"This step needs {entry.name} among its {key}, and does not compute it."
        if key != Keys.SUMMARIES:
            not_ported(what)
        lacking = tf.constant("")  # A part may merge summaries that its step never returns.
        traced.setdefault(refuse_lacking_summaries, {})[lacking.op] = what
        return lacking
    value = traced.get(entry, entry.value)
    if isinstance(value, Deferred):
        value = traced[entry] = value.compute()
    return value


def refuse_lacking_summaries(ends: list[Any]) -> None:
    """Stops if a step's results hold a summary that it does not compute."""
    lacking = (current().traced or {}).get(refuse_lacking_summaries, {})
    for op in ops_behind(filter(is_symbol, ends)) if lacking else ():
        if op in lacking:
            not_ported(lacking[op])


def global_variables(scope: str | None = None) -> list[tf.Variable]:
    return collection(Keys.GLOBAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[tf.Variable]:
    return collection(Keys.TRAINABLE_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[tf.Variable]:
    return collection(Keys.LOCAL_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[tf.Variable]:
    return collection(Keys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[tf.Variable]:
    return collection(Keys.MOVING_AVERAGE_VARIABLES, scope)
