"""Reads an op's attributes, and lays out its arguments as `tf.raw_ops` takes them."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from converters.generate.ir.building import constant
from converters.generate.ir.nodes import Op
from converters.generate.ir.structure import Value
from converters.graphs.ops import Op as GraphOp
from converters.internals import definition_of

_MOST_FOLDED, _MOST_SPELLED = 4096, 16


def attributes_of(op: GraphOp) -> dict[str, Any]:
    """Returns every attribute that today's TensorFlow knows, as a Python value."""
    definition = definition_of(op.type)
    defaults = {attr.name: attr.default_value for attr in (definition.attr if definition else ())}
    given = {name: op.attr[name] for name in defaults if name in op.attr}
    return {name: _decoded(value) for name, value in (defaults | given).items()}


@functools.cache
def defaults_of(op_type: str) -> dict[str, Any]:
    given = (attr for attr in definition_of(op_type).attr if attr.HasField("default_value"))
    return {attr.name: _decoded(attr.default_value) for attr in given}


def settings_of(node: Op) -> dict[str, Any]:
    """Returns the attributes that are neither defaults nor implied by the inputs."""
    definition, defaults = definition_of(node.type), defaults_of(node.type)
    implied = {
        n for a in definition.input_arg for n in (a.type_attr, a.number_attr, a.type_list_attr)
    }
    given = {
        a.name: node.attrs[a.name] for a in definition.attr if a.name in node.attrs.keys() - implied
    }
    return {name: v for name, v in given.items() if name not in defaults or v != defaults[name]}


def inputs_by_keyword(node: Op, inputs: Sequence[Any]) -> dict[str, Any]:
    named, rest = dict[str, Any](), list(inputs)
    keywords = inspect.signature(getattr(tf.raw_ops, node.type)).parameters
    for keyword, argument in zip(keywords, definition_of(node.type).input_arg, strict=False):
        if argument.number_attr:
            count = node.attrs[argument.number_attr]
        else:
            count = len(node.attrs[argument.type_list_attr]) if argument.type_list_attr else None
        named[keyword], rest = (
            (rest[0], rest[1:]) if count is None else (rest[:count], rest[count:])
        )
    return named


def folded(node: Op) -> list[Value] | None:
    """Returns the results of an op on constants, if they are short to write."""
    arrays = [value.array for value in node.inputs]
    definition = definition_of(node.type)
    if not arrays or definition is None or definition.is_stateful or not node.dtypes:
        return None
    if any(array is None or array.size > _MOST_FOLDED for array in arrays):
        return None
    sizes = arrays[node.type != "Fill"] if node.type in ("Fill", "Tile", "BroadcastTo") else None
    if sizes is not None and np.prod(sizes) > _MOST_FOLDED:
        return None
    if not hasattr(tf.raw_ops, node.type) or {"variant", "resource"} & set(node.dtypes):
        return None
    inputs, attrs = inputs_by_keyword(node, [*map(tf.constant, arrays)]), settings_of(node)
    try:
        results = [
            t.numpy() for t in tf.nest.flatten(getattr(tf.raw_ops, node.type)(**inputs, **attrs))
        ]
    except tf.errors.OpError:  # It may lie in a branch that never runs.
        return None
    is_short = all(np.size(r) <= _MOST_SPELLED or np.all(r == r.flat[0]) for r in results)
    if not is_short:
        return None
    return [constant(r, object if isinstance(r, bytes) else None) for r in results]


def _decoded(attr: Any) -> Any:
    kind = attr.WhichOneof("value")
    if kind == "list":
        fields = attr.list.ListFields()
        return [_item(field.name, item) for field, items in fields for item in items]
    return _item(kind, getattr(attr, kind)) if kind else None


def _item(kind: str, value: Any) -> Any:
    if kind == "s":
        return value.decode(errors="surrogateescape")
    if kind == "type":
        return tf.as_dtype(value).base_dtype
    if kind == "shape":
        return None if value.unknown_rank else [None if d.size < 0 else d.size for d in value.dim]
    if kind == "tensor":
        return tf.make_ndarray(value)
    return float(str(np.float32(value))) if kind == "f" else value
