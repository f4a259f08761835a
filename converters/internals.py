"""The private TensorFlow and Keras APIs that `converters` relies on, all in one place.

`graphs/session.py` has one more, because it runs alone under TF1.
"""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any


def definition_of(op_type: str) -> Any:
    """Returns TensorFlow's `OpDef` for an op type, or None if it has no such op."""
    from tensorflow.python.framework import op_def_registry

    return op_def_registry.get(op_type)


def protos(module: str) -> Any:
    """Imports protocol buffer classes that have no public name, such as `protobuf.saved_model`."""
    return importlib.import_module(f"tensorflow.core.{module}_pb2")


@contextlib.contextmanager
def watching_ops(see: Callable[[str, Any, Any], None]) -> Iterator[None]:
    """Calls `see` with the type, inputs and outputs of every op that runs inside the block."""
    from tensorflow.python.framework import op_callbacks

    def callback(op_type: str, inputs: Any, _attrs: Any, outputs: Any, *_: Any, **__: Any) -> None:
        see(op_type, inputs, outputs)

    op_callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(callback)


def is_keras(candidate: object) -> bool:
    """Returns whether this is a layer or model of either Keras."""
    return hasattr(candidate, "_flatten_layers")


def sublayers(layer: Any) -> list[Any]:
    return list(layer._flatten_layers(include_self=False, recursive=False))


def keras_mask(tensor: Any) -> Any:
    return getattr(tensor, "_keras_mask", None)


def set_keras_mask(tensor: Any, mask: Any) -> None:
    tensor._keras_mask = mask


_RANDOM_OPS = {
    "gen_random_ops": {
        "random_uniform": "uniform",
        "random_standard_normal": "normal",
        "truncated_normal": "truncated_normal",
        "random_uniform_int": "integers",
        "multinomial": "categorical",
        "random_shuffle": "shuffle",
    },
    "gen_stateless_random_ops": {"stateless_multinomial": "categorical"},
    "gen_stateless_random_ops_v2": {
        "stateless_random_uniform_v2": "uniform",
        "stateless_random_normal_v2": "normal",
        "stateless_truncated_normal_v2": "truncated_normal",
        "stateless_random_uniform_int_v2": "integers",
    },
}
_KERAS_SLOTS = {
    "Adam": {"m": "_momentums", "v": "_velocities"},
    "SGD": {"momentum": "momentums"},
    "RMSprop": {"rms": "_velocities", "momentum": "_momentums"},
    "Adagrad": {"accumulator": "_accumulators"},
    "Adadelta": {"accum_grad": "_accumulated_grads", "accum_var": "_accumulated_delta_vars"},
}


@contextlib.contextmanager
def wrapping(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Has `wrapper(original, *arguments)` stand in for a function inside the block."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **options: wrapper(original, *arguments, **options))
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def replacing_draws(instead_of: Callable[[str, Any], Any]) -> Iterator[None]:
    """Passes the kind and the result of every random op through `instead_of`."""

    def replaced(kind: str, draw: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return instead_of(kind, draw(*arguments, **options))

    with contextlib.ExitStack() as stack:
        for module, kinds in _RANDOM_OPS.items():
            owner = importlib.import_module(f"tensorflow.python.ops.{module}")
            for name, kind in kinds.items():
                stack.enter_context(wrapping(owner, name, functools.partial(replaced, kind)))
        yield


def keras_slots(optimizer: Any, variables: list[Any]) -> list[list[Any]] | None:
    """Creates and returns each variable's slots, or None for an optimizer that is not known."""
    names = _KERAS_SLOTS.get(type(optimizer).__name__.replace("AdamW", "Adam"))
    if names is None:
        return None
    if hasattr(optimizer, "get_slot_names"):
        optimizer._create_all_weights(variables)
        kept = [name for name in names if name in optimizer.get_slot_names()]
        return [[optimizer.get_slot(variable, name) for name in kept] for variable in variables]
    if not getattr(optimizer, "built", False):
        optimizer.build(variables)
    places = getattr(optimizer, "_trainable_variables_indices", None) or optimizer._index_dict
    lists = list(filter(None, (getattr(optimizer, name, None) for name in names.values())))
    found = (places.get(optimizer._var_key(variable)) for variable in variables)
    return [[] if place is None else [slots[place] for slots in lists] for place in found]


def current_rate(optimizer: Any) -> Any:
    """Returns the rate at which an optimizer of either Keras would take its next step."""
    import tensorflow as tf

    if hasattr(optimizer, "_decayed_lr"):
        return optimizer._decayed_lr(tf.float32)
    rate = getattr(optimizer, "_learning_rate", optimizer.learning_rate)
    if hasattr(rate, "get_config"):
        return rate(optimizer.iterations)
    return rate() if callable(rate) else rate


def checkpoint_keys(checkpoint: Any) -> list[tuple[Any, str]]:
    """Returns each object that a `tf.train.Checkpoint` reaches, with the key of its value."""
    from tensorflow.python.checkpoint import graph_view, util

    view = graph_view.ObjectGraphView(checkpoint)
    *_, names = util.objects_ids_and_slot_variables_and_paths(view)
    return [(item, f"{name}/.ATTRIBUTES/VARIABLE_VALUE") for item, name in names.items()]


def is_ready_to_fork() -> bool:
    """Returns whether TensorFlow is imported, and has not yet started its threads."""
    if "tensorflow" not in sys.modules or not hasattr(os, "fork"):
        return False
    from tensorflow.python.eager import context

    started = context.context_safe() is not None and context.context_safe()._initialized
    return not started and "tf_keras" not in sys.modules
