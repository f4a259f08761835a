"""Gives a step's own value for a symbolic result of `build`, such as a loss that a hook watches."""

from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tf2.faithful.program.context import current
from tf2.faithful.program.copying import Twins, copied, key_of_symbol, ops_behind

_DEEPEST = 5


def is_symbol(value: Any) -> bool:
    return isinstance(value, tf.Operation) or tf.is_symbolic_tensor(value)


def is_plain_object(item: Any) -> bool:
    module = type(item).__module__
    is_foreign = module.startswith(("tensorflow", "absl", "builtins", "threading", __package__))
    is_foreign |= module.startswith("tf_keras") or hasattr(type(item), "_flatten_layers")
    return not is_foreign and not isinstance(item, type) and hasattr(item, "__dict__")


def note_twins(first: Any, again: Any) -> None:
    """Notes that a step has `again` where the parts, as they were built, had `first`."""
    if (traced := current().traced) is not None and first is not again:
        traced.setdefault(note_twins, []).append((first, again))


def _pairs(first: Any, again: Any, depth: int = 0) -> Iterator[tuple[Any, Any]]:
    if is_symbol(first) and (is_symbol(again) or isinstance(again, tf.Tensor)):
        yield first, again
        if isinstance(first, tf.Tensor) and tf.is_symbolic_tensor(again):
            yield first.op, again.op
    elif first is again or depth > _DEEPEST or type(first) is not type(again):
        return
    elif isinstance(first, tf.Variable):  # What an assignment gives.
        yield from _pairs(getattr(first, "op", None), getattr(again, "op", None))
    elif isinstance(first, tf.SparseTensor | tf.IndexedSlices):
        yield from _pairs(tf.nest.flatten(first, True), tf.nest.flatten(again, True), depth)
    elif isinstance(first, dict):
        for key in first.keys() & again.keys():
            yield from _pairs(first[key], again[key], depth + 1)
    elif isinstance(first, list | tuple):
        for old, new in zip(first, again, strict=False):
            yield from _pairs(old, new, depth + 1)
    elif is_plain_object(first):
        yield from _pairs(vars(first), vars(again), depth)


def _twins() -> Twins:
    traced = current().traced
    assert traced is not None
    twins, noted = traced.setdefault(_twins, {}), traced.pop(note_twins, ())
    twins |= {key_of_symbol(first): again for own in noted for first, again in _pairs(*own)}
    return twins


def read_early(symbols: Sequence[Any]) -> None:
    """Reads the weights behind these symbols now, before the step changes them."""
    reads = (op for op in ops_behind(symbols) if op.type == "ReadVariableOp")
    in_this_step([op for op in reads if not op.control_inputs and not op.inputs[0].op.inputs])


def in_this_step(symbols: Sequence[Any]) -> list[Any]:
    """Returns their values. What the step has not computed anyway is computed for them."""
    return copied(symbols, _twins()) if symbols else []
