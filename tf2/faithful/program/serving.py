"""Writes traced functions, with their weights and vocabularies, as a SavedModel."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tf2.faithful.program.context import Store
from tf2.faithful.program.copying import copied

DEFAULT = "serving_default"


def between(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    """Returns the traced function from some symbolic tensors to others, each by its name."""

    def serve(*given: tf.Tensor) -> dict[str, tf.Tensor]:
        twins = {old.ref(): new for old, new in zip(inputs.values(), given, strict=True)}
        return dict(zip(outputs, copied(list(outputs.values()), twins), strict=True))

    specs = [tf.TensorSpec(own.shape, own.dtype, name) for name, own in inputs.items()]
    return tf.function(serve, autograph=False).get_concrete_function(*specs)


def save(folder: Any, signatures: Mapping[str, Any], stores: Iterable[Store]) -> None:
    used = {id(tensor) for function in signatures.values() for tensor in function.captured_inputs}
    root = tf.Module()
    root.weights = [w for store in stores for w in store.weights.values() if id(w.handle) in used]
    root.tables = [table for store in stores for table in store.tables]
    tf.saved_model.save(root, os.fspath(folder), dict(signatures))
