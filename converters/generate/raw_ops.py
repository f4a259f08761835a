"""Reads an op's attributes, and lays out its arguments as `tf.raw_ops` takes them."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from converters.generate.program import Node, Value, constant
from converters.graphs.ops import Op
from converters.internals import definition_of

_MOST_FOLDED, _MOST_SPELLED = 4096, 16


def attributes_of(op: Op) -> dict[str, Any]:
    """Returns every attribute that today's TensorFlow knows, as a Python value."""
    definition = definition_of(op.type)
    return {
        attr.name: _decoded(op.attr[attr.name] if attr.name in op.attr else attr.default_value)
        for attr in (definition.attr if definition else ())
    }


def defaults_of(op_type: str) -> dict[str, Any]:
    given = (attr for attr in definition_of(op_type).attr if attr.HasField("default_value"))
    return {attr.name: _decoded(attr.default_value) for attr in given}


def arguments_of(node: Node, inputs: Sequence[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the inputs by keyword, and the attributes that do not follow from them."""
    definition, rest = definition_of(node.type), list(inputs)
    named, inferred = dict[str, Any](), set[str]()
    for argument in definition.input_arg:
        inferred |= {argument.type_attr, argument.number_attr, argument.type_list_attr}
        if argument.number_attr or argument.type_list_attr:
            count = node.attrs.get(argument.number_attr, 0) or len(
                node.attrs[argument.type_list_attr]
            )
            named[argument.name], rest = rest[:count], rest[count:]
        else:
            named[argument.name], rest = rest[0], rest[1:]
    defaults = defaults_of(node.type)
    names = (attr.name for attr in definition.attr if attr.name not in inferred)
    attrs = {n: node.attrs[n] for n in names if n not in defaults or node.attrs[n] != defaults[n]}
    return _as_keywords(node.type, named), attrs


def folded(node: Node) -> list[Value] | None:
    """Returns the results of an op on constants, if they are short to write."""
    arrays = [value.current().array for value in node.inputs]
    definition = definition_of(node.type)
    if not arrays or definition is None or definition.is_stateful or not node.dtypes:
        return None
    if any(array is None or array.size > _MOST_FOLDED for array in arrays):
        return None
    if (
        node.type in ("Fill", "Tile", "BroadcastTo")
        and np.prod(arrays[node.type != "Fill"]) > _MOST_FOLDED
    ):  # type: ignore[arg-type]
        return None
    if not hasattr(tf.raw_ops, node.type) or {"variant", "resource"} & set(node.dtypes):
        return None
    inputs, attrs = arguments_of(node, [tf.constant(array) for array in arrays])
    try:
        results = [
            t.numpy() for t in tf.nest.flatten(getattr(tf.raw_ops, node.type)(**inputs, **attrs))
        ]
    except tf.errors.OpError:  # It may lie in a branch that never runs.
        return None
    is_short = all(np.size(r) <= _MOST_SPELLED or np.all(r == r.flat[0]) for r in results)
    return (
        [constant(r, object if isinstance(r, bytes) else None) for r in results]
        if is_short
        else None
    )


def _as_keywords(op_type: str, named: dict[str, Any]) -> dict[str, Any]:
    """Renames the inputs that Python calls otherwise than the op's definition does."""

    function = getattr(tf.raw_ops, op_type)
    return dict(zip(inspect.signature(function).parameters, named.values(), strict=False))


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
