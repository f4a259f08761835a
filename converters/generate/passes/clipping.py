"""Finds the clipping of gradients by their own norm or by that of all."""

import functools

from converters.generate.ir.building import apply_rules, library_call, match, number_of
from converters.generate.ir.nodes import ClipByGlobalNorm, Item, Op, SparsePart
from converters.generate.ir.structure import Block, Value
from converters.generate.passes.lists import value_list, variable_of, whole_gradient
from converters.graphs.op_types import ADDITIONS, SELECTS
from converters.graphs.patterns import anything, made_by, number

_X = anything("x")
_SQUARES = made_by("Sum", made_by("Mul", _X, _X), name="sum")
_NORMS = (made_by(SELECTS, anything(), made_by("Sqrt"), _SQUARES), made_by("Sqrt", _SQUARES))
_CLIPPED = [
    made_by("RealDiv", scaled, made_by("Maximum", norm, number("limit")))
    for scaled in (made_by("Mul", _X, number("factor")), _X)
    for norm in _NORMS
]
_HALF_SQUARES = made_by("Sum", made_by("Pack", name="halves"))
_GLOBAL_NORM = made_by("Sqrt", made_by("Mul", _HALF_SQUARES, number("two")))
_LEAST = made_by("Minimum", made_by("RealDiv", number("one"), _GLOBAL_NORM), number("inverse"))
_GLOBAL_SCALES = [
    guarded
    for scale in (made_by("Mul", number("limit"), _LEAST), _LEAST)
    for guarded in (
        scale,
        made_by(SELECTS, made_by("IsFinite"), scale),
        made_by(ADDITIONS, scale, made_by("Sub")),
    )
]


def find_clipping(body: Block) -> None:
    by_global_norm = functools.partial(_by_global_norm, calls={})
    apply_rules(
        body, {"RealDiv": [_by_norm], "Mul": [by_global_norm], "UnsortedSegmentSum": [_made_dense]}
    )


def _by_norm(node: Op) -> Value | None:
    found = match(node, *_CLIPPED) if "clip_by_norm" in node.name else None
    if not found or not found["sum"].node.reduces_all:
        return None
    if (number_of(found["factor"]) if "factor" in found else 1) != number_of(found["limit"]):
        return None
    whole = _without_part(found["x"])
    clipped = library_call(node, "tf.clip_by_norm", whole, found["limit"], stem="clipped")
    return _same_part(clipped, found["x"])


def _by_global_norm(node: Op, calls: dict[Value, Value]) -> Value | None:
    """`calls` has the call for each scale that has been met."""
    gradient, scale = node.inputs
    found = match(scale, *_GLOBAL_SCALES) if "clip_by_global_norm" in node.name else None
    if not found or (number_of(found["one"]), number_of(found["two"])) != (1, 2):
        return None
    limit, halves = found.get("limit") or found["one"], found["halves"].node.inputs
    if abs((number_of(limit) or 0) * (number_of(found["inverse"]) or 0) - 1) > 1e-6:
        return None
    parts = [half.node.inputs[0] for half in halves if half.node.type == "L2Loss"]
    items = {key: _without_part(part) for part in parts if (key := variable_of(part))}
    if len(items) != len(halves) or gradient not in parts:
        return None
    if scale not in calls:
        gradients = value_list(items, scale.node)
        calls[scale] = scale.node.derive(ClipByGlobalNorm([*items]), gradients, limit).value
    item = node.derive(Item(variable_of(gradient) or ""), calls[scale])
    return _same_part(item.value, gradient)


def _made_dense(node: Op) -> Value | None:
    whole = whole_gradient(*node.inputs[:2])
    return library_call(node, "tf.convert_to_tensor", whole, stem="gradient") if whole else None


def _without_part(value: Value) -> Value:
    return value.node.inputs[0] if isinstance(value.node, SparsePart) else value


def _same_part(whole: Value, like: Value) -> Value:
    if isinstance(like.node, SparsePart):
        return whole.node.derive(like.node.blank_copy(), whole).value
    return whole
