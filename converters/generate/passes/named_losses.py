"""Finds the losses that `tf.losses` and `tf.nn` wrote as several ops, and names them."""

from converters.generate.ir.building import (
    AsTensor,
    Rule,
    apply_rules,
    is_filled_with,
    library_call,
    match,
    number_of,
)
from converters.generate.ir.nodes import Op
from converters.generate.ir.structure import Block, Value
from converters.graphs.op_types import ADDITIONS
from converters.graphs.patterns import Captures, Pattern, anything, made_by, number

_X, _LABELS = anything("x"), anything("labels")


def _rest_of(part: Pattern, name: str) -> Pattern:
    return made_by("Sub", anything(name), part)


_ERROR = made_by("Abs", made_by("Sub", _X, _LABELS))
_NEAR = made_by("Minimum", _ERROR, number("delta"), name="near")
_HALF_SQUARE = made_by("Mul", number("half"), made_by("Mul", _NEAR, _NEAR))
_BEYOND = made_by("Sub", _ERROR, _NEAR)
_HUBER = [
    made_by(ADDITIONS, _HALF_SQUARE, line)
    for line in (made_by("Mul", number("slope"), _BEYOND), _BEYOND)
]
_LOG_OF_X = made_by("Log", made_by(ADDITIONS, _X, number("epsilon")))
_LOG_OF_REST = made_by("Log", made_by(ADDITIONS, _rest_of(_X, "one"), number("same epsilon")))
_LOG_LOSS = made_by(
    "Sub",
    made_by("Neg", made_by("Mul", _LOG_OF_X, _LABELS)),
    made_by("Mul", _rest_of(_LABELS, "another one"), _LOG_OF_REST),
)
_SIGNS = made_by("Sub", made_by("Mul", number("two"), _LABELS), anything("one"))
_HINGE = made_by("Relu", _rest_of(made_by("Mul", _SIGNS, _X), "another one"))
_ONES_LIKE = made_by("OnesLike", _X), made_by("Fill", made_by("Shape", _X), number("one"))
_SOFTPLUS = made_by(
    ADDITIONS,
    made_by("Log1p", made_by("Exp", made_by("Neg", made_by("Abs", _X)))),
    made_by("Relu", made_by("Neg", _X)),
)
_WEIGHTED = [
    made_by(
        ADDITIONS,
        made_by("Mul", _rest_of(_LABELS, "one"), _X),
        made_by("Mul", made_by(ADDITIONS, number("another one"), extra), _SOFTPLUS),
    )
    for extra in (made_by("Mul", number("extra"), _LABELS), _LABELS)
]


def find_named_losses(body: Block) -> None:
    apply_rules(body, _RULES)


def _has_its_ones(found: Captures) -> bool:
    """Ones that are no scalars must not make the result larger than the call's would be."""
    ones = [found[name] for name in ("one", "another one")]
    shapes = ((), found["x"].shape, found["labels"].shape)
    return all(
        (is_filled_with(own, 1) and own.shape in shapes) or _are_ones_like(own, found["labels"])
        for own in ones
    )


def _are_ones_like(value: Value, other: Value) -> bool:
    found = match(value, *_ONES_LIKE)
    if not found or found["x"] != other:
        return False
    return "one" not in found or number_of(found["one"]) == 1


def _named(node: Op, function: str, found: Captures, *settings: float) -> Value:
    given = AsTensor(found["labels"]), AsTensor(found["x"])
    return library_call(node, function, *given, *settings, stem="errors")


def _huber(node: Op) -> Value | None:
    if not (found := match(node, *_HUBER)) or number_of(found["half"]) != 0.5:
        return None
    delta, slope = number_of(found["delta"]), number_of(found["slope"]) if "slope" in found else 1
    return _named(node, "faithful.huber", found, delta) if delta and delta == slope else None


def _log_loss(node: Op) -> Value | None:
    if not (found := match(node, _LOG_LOSS)) or not _has_its_ones(found):
        return None
    epsilon = number_of(found["epsilon"])
    is_alike = epsilon and epsilon == number_of(found["same epsilon"])
    return _named(node, "faithful.log_loss", found, epsilon) if epsilon and is_alike else None


def _hinge(node: Op) -> Value | None:
    found = match(node, _HINGE)
    is_one = found and _has_its_ones(found) and number_of(found["two"]) == 2
    return _named(node, "faithful.hinge", found) if found and is_one else None


def _weighted(node: Op) -> Value | None:
    if not (found := match(node, *_WEIGHTED)) or not _has_its_ones(found):
        return None
    if found["x"].shape != found["labels"].shape:  # The call does not broadcast.
        return None
    weight = 1 + (number_of(found["extra"]) or 0 if "extra" in found else 1)
    return _named(node, "tf.nn.weighted_cross_entropy_with_logits", found, weight)


_RULES: dict[str, list[Rule]] = {
    **{addition: [_huber, _weighted] for addition in ADDITIONS},
    "Sub": [_log_loss],
    "Relu": [_hinge],
}
