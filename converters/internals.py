"""The private TensorFlow and Keras APIs that `converters` relies on, all in one place.

`graphs/session.py` has one more, because it runs alone under TF1.
"""

import contextlib
import importlib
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
