"""Finds dropout, and where inference skips it, so that both modes share their code."""

import math
from collections.abc import Mapping

from converters.generate.ir.building import constant, is_filled_with, match, number_of, rounded
from converters.generate.ir.nodes import Dropout, ModeJoin, Op
from converters.generate.ir.program import Program
from converters.generate.ir.structure import Node, Value
from converters.graphs.layers.dropout import DROPOUTS, UNSCALED
from converters.graphs.patterns import Captures, anything, made_by, number

_X = anything("x")


def find_dropouts(program: Program) -> None:
    rates: dict[str, float] = {}  # Of each dropout behind a mode switch, by its `ModeJoin`.
    for function in program.functions:
        uses = function.body.use_counts()
        for node in function.body.nodes():
            replacement = None
            if isinstance(node, ModeJoin):
                replacement = _joined(node, rates)
            elif (found := match(node, UNSCALED)) and _keeps_all(node, found):
                replacement = found["x"]
            elif (found := match(node, *DROPOUTS)) and _is_own_mask(node, found["noise"], uses):
                replacement = _dropout(node, found)
            if replacement:
                node.value.replace_all_uses_with(replacement)


def _keeps_all(node: Node, found: Captures) -> bool:
    return number_of(found["kept"]) == 1 and node.value.shape == found["x"].shape


def _is_own_mask(node: Node, noise: Value, uses: Mapping[Value, int]) -> bool:
    """Returns whether only this dropout uses its random sample, and no gradient op does."""
    chains = [[value] for value in node.inputs]
    for chain in chains:
        if chain[-1] == noise:
            return all(uses[value] == 1 for value in chain)
        if len(chain) < 3:
            chains += [[*chain, value] for value in chain[-1].node.inputs]
    return False


def _dropout(node: Node, found: Captures) -> Value | None:
    x, rate, scale = found["x"], found.get("rate"), found.get("scale")
    if scale and x.rank == 0 and scale.rank != 0:
        x, scale = scale, x
    keep = found.get("keep") or (scale and _inverse(scale))
    if keep is None or not is_filled_with(found.get("zero", constant(0)), 0):
        return None
    if not (_is_complement(keep, rate) if rate else _is_same(keep, found["kept"])):
        return None
    if rate is None and number_of(keep) is None:
        rate = node.derive(Op("Sub"), constant(1, keep.dtype), keep).typed(keep.dtype, ()).value
    elif rate is None or number_of(rate) is not None:
        share = number_of(rate) if rate else 1 - (number_of(keep) or 0)
        rate = constant(rounded(share or 0), x.dtype)
    if (once := _subtracted_from_one(rate)) and (twice := _subtracted_from_one(once)):
        rate = twice
    shape, noise = found["shape"], found["noise"].node
    has_own_shape = match(shape, made_by("Shape", _X)) == {"x": x}
    has_own_shape |= shape.array is not None and tuple(shape.array) == x.shape
    inputs = [x, rate] if has_own_shape else [x, rate, shape]
    dropout = node.derive(Dropout(seed=noise.seed), *inputs)
    dropout.order = noise.order
    return dropout.value


def _inverse(scale: Value) -> Value | None:
    if known := number_of(scale):
        return constant(1 / known, scale.dtype)
    found = match(scale, made_by("RealDiv", number("one"), _X))
    return found["x"] if found and number_of(found["one"]) == 1 else None


def _subtracted_from_one(value: Value) -> Value | None:
    found = match(value, made_by("Sub", number("one"), _X))
    return found["x"] if found and number_of(found["one"]) == 1 else None


def _is_same(one: Value, other: Value) -> bool:
    return one == other or (number_of(one) is not None and number_of(one) == number_of(other))


def _is_complement(keep: Value, rate: Value) -> bool:
    if (share := number_of(rate)) is not None:
        return math.isclose(number_of(keep) or math.inf, 1 - share, rel_tol=1e-6)
    return _subtracted_from_one(keep) == rate


def _joined(join: ModeJoin, rates: dict[str, float]) -> Value:
    given = join.inputs[0]
    inner = given.node
    is_inside = inner.name.startswith(join.name.rpartition("/")[0] + "/")
    if isinstance(inner, Dropout) and is_inside and not inner.inputs[2:] and inner.seed is None:
        if (rate := number_of(inner.inputs[1])) is not None:
            rates[join.name], inner.training = rate, True
    elif join.name in rates:
        return join.derive(Dropout(False), given, constant(rates[join.name], given.dtype)).value
    return given
