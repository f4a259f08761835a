"""Describes a step's inputs, and converts what goes into it and what comes out."""

import collections
import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tf2.faithful.program import internals
from tf2.faithful.program.context import current, not_ported, remembered, store

declared_specs: dict[str, Any] = {}
"""The inputs that parts have declared, by their keywords."""


def declared(spec: Any) -> Any:
    """Returns an input that a part declares as it computes. `key_of` gives its keyword."""

    def declare() -> str:
        key = f"{getattr(spec, 'name', None) or 'input'}#{len(declared_specs)}"
        declared_specs[key] = spec
        return key

    key = remembered("an input", declare)
    given = (current().traced or {}).get(declared, {})
    new = symbol_for if current().traced is None else _new_symbol
    tensor = given[key,] if (key,) in given else new(spec)
    vars(tensor)["keyword"] = key
    return tensor


def symbol_for(spec: Any) -> Any:
    """Returns what stands for an input while the parts are built."""
    if not isinstance(spec, tf.TypeSpec):
        return spec
    if id(spec) not in store().symbols:
        with store().scratch.as_default() if tf.executing_eagerly() else contextlib.nullcontext():
            store().symbols[id(spec)] = spec, _new_symbol(spec)
    return store().symbols[id(spec)][1]


def _new_symbol(spec: Any) -> Any:
    if isinstance(spec, InputWithDefault):
        return tf.raw_ops.PlaceholderWithDefault(input=spec.default, shape=spec.shape)
    name = spec.name.replace(" ", "_") if type(spec) is tf.TensorSpec and spec.name else None
    parts = signature_of(spec)
    return joined(
        spec, (tf.raw_ops.Placeholder(dtype=p.dtype, shape=p.shape, name=name) for p in parts)
    )


def _dense_shape(spec: Any, given: Any) -> Any:
    return tf.constant(spec.shape.as_list(), tf.int64) if spec.shape.is_fully_defined() else given


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Like `tf.nest.map_structure`, but keeps a dict's order and takes keys of any kind."""
    if isinstance(value, dict):
        changed = copy.copy(value)
        changed.update((key, mapped(change, item)) for key, item in value.items())
        return changed
    if isinstance(value, list | tuple):
        items = [mapped(change, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return change(value)


def known_shape(shape: Any) -> Any:
    """Returns a sparse input's shape, which old code may give as a tensor."""
    return tf.get_static_value(shape).tolist() if tf.is_tensor(shape) else shape


class InputWithDefault(tf.TensorSpec):
    """An input that a step may leave out."""

    def __init__(self, input: Any, shape: Any, name: str | None = None) -> None:
        self.default = input if isinstance(input, tf.Variable) else tf.convert_to_tensor(input)
        super().__init__(shape, self.default.dtype, name)


def split(spec: Any, value: Any, path: tuple[Any, ...], parts: dict[Any, Any]) -> None:
    if isinstance(spec, dict):
        for key, item in value.items():
            split(spec[key], item, (*path, key), parts)
    elif isinstance(spec, list | tuple):
        for place, (own, item) in enumerate(zip(spec, value, strict=True)):
            split(own, item, (*path, place), parts)
    else:
        parts[path] = spec, value


def _is_sparse(spec: Any) -> bool:
    return isinstance(spec, tf.SparseTensorSpec | tf.SparseTensor)


def signature_of(spec: Any) -> list[tf.TensorSpec]:
    if not _is_sparse(spec):
        return [tf.TensorSpec(spec.shape, spec.dtype)]
    rank = spec.shape.rank
    parts = [([None, rank], tf.int64), ([None], spec.dtype), ([rank], tf.int64)]
    return [tf.TensorSpec(*part) for part in parts]


def tensors_for(spec: Any, value: Any) -> list[tf.Tensor]:
    if _is_sparse(spec):
        parts = zip(signature_of(spec), value, strict=True)
        return [tensor for own, part in parts for tensor in tensors_for(own, part)]
    array = np.asarray(value, spec.dtype.as_numpy_dtype)
    sizes = spec.shape._dims
    if sizes is not None and (
        len(sizes) != array.ndim
        or any(
            size is not None and size != own for size, own in zip(sizes, array.shape, strict=True)
        )
    ):
        raise ValueError(f"An input of shape {array.shape} does not fit {spec.shape}.")
    return [internals.tensor_of(array)]


def joined(spec: Any, tensors: Iterator[tf.Tensor]) -> Any:
    if not _is_sparse(spec):
        return next(tensors)
    return tf.SparseTensor(next(tensors), next(tensors), _dense_shape(spec, next(tensors)))


def filled(
    spec: Any, path: tuple[Any, ...], given: dict[Any, Any], is_cut_down: bool = False
) -> Any:
    """Returns an argument, in which a part that was left out is its default, or else None.

    In a step that is cut down to what it needs, that part is a symbol without a value.
    """
    if path in given:
        return given[path]
    if isinstance(spec, dict):
        return {key: filled(own, (*path, key), given, is_cut_down) for key, own in spec.items()}
    if isinstance(spec, list | tuple):
        items = [filled(own, (*path, n), given, is_cut_down) for n, own in enumerate(spec)]
        return type(spec)(*items) if hasattr(spec, "_fields") else type(spec)(items)
    if not isinstance(spec, tf.TypeSpec) and not tf.is_symbolic_tensor(spec):
        return spec
    return _new_symbol(spec) if is_cut_down or isinstance(spec, InputWithDefault) else None


def defaults(specs: Any) -> Any:
    """Returns what a step uses for inputs that it does not take."""
    return filled(specs, (), {})


def key_of(part: Any, **inputs: Any) -> str:
    """Returns the keyword that gives a step one of these inputs, or a part of a nested one."""
    if keyword := getattr(part, "keyword", ""):
        return keyword
    pending = list(inputs.items())
    for key, whole in pending:
        if part is whole or part is store().symbols.get(id(whole), (None, None))[1]:
            return key
        if isinstance(whole, dict | list | tuple):
            items = whole.items() if isinstance(whole, dict) else enumerate(whole)
            pending += ((f"{key}/{step}", item) for step, item in items)
    not_ported(f"A step is given {part}, which it has no input for.")
    return None


SparseValue = collections.namedtuple("SparseValue", "indices values dense_shape")
SlicesValue = collections.namedtuple("SlicesValue", "values indices dense_shape")


def to_numpy(value: Any) -> Any:
    """Returns tensors and weights as NumPy values, in lists, tuples and dicts too."""
    if isinstance(value, tf.Tensor | tf.Variable):
        return value.numpy()
    if isinstance(value, tf.SparseTensor):
        return SparseValue(*to_numpy([value.indices, value.values, value.dense_shape]))
    if isinstance(value, tf.IndexedSlices):
        return SlicesValue(*to_numpy([value.values, value.indices, value.dense_shape]))
    return mapped(to_numpy, value) if isinstance(value, dict | list | tuple) else value
