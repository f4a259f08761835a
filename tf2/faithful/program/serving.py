"""Writes traced functions, with their weights and vocabularies, as a SavedModel."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tf2.faithful.program.copying import copied

DEFAULT = "serving_default"


def between(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    """Returns the traced function from some symbolic tensors to others, each by its name."""

    def serve(*given: tf.Tensor) -> dict[str, tf.Tensor]:
        twins = {old.ref(): new for old, new in zip(inputs.values(), given, strict=True)}
        return dict(zip(outputs, copied(list(outputs.values()), twins), strict=True))

    specs = [tf.TensorSpec(own.shape, own.dtype, name) for name, own in inputs.items()]
    return tf.function(serve, autograph=False).get_concrete_function(*specs)


def save(folder: Any, signatures: Mapping[str, Any], holders: Iterable[Any]) -> None:
    """`holders` are variables and tables, among which are those that the signatures use."""
    used = {id(tensor) for function in signatures.values() for tensor in function.captured_inputs}
    root, found = tf.Module(), dict[int, Any]()
    for holder in holders:
        is_variable = isinstance(holder, tf.Variable)
        for own in [holder] if is_variable else [holder, *vars(holder).values()]:
            handle = own.handle if is_variable else getattr(own, "_resource_handle", None)
            found.setdefault(id(handle), own)
    root.used = [own for handle, own in found.items() if handle in used]
    tf.saved_model.save(root, os.fspath(folder), dict(signatures))
