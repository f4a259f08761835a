"""Finds the writes with which an `ExponentialMovingAverage` follows the weights."""

from converters.generate.ir.building import match, number_of, rounded
from converters.generate.ir.nodes import UpdateAverages
from converters.generate.ir.program import Program
from converters.generate.ir.state import Averages
from converters.generate.ir.structure import Block, Value
from converters.generate.passes.lists import variable_list
from converters.graphs.op_types import ADDITIONS
from converters.graphs.patterns import anything, made_by, number, variable

_STEP = made_by("Mul", made_by("Sub", variable("old"), variable("weight")), anything("share"))
_COUNT = made_by("Cast", variable("step"))
_WARMING = made_by(
    "RealDiv", made_by(ADDITIONS, number("one"), _COUNT), made_by(ADDITIONS, number("ten"), _COUNT)
)
_LIMITED = made_by("Sub", number("whole"), made_by("Minimum", number("decay"), _WARMING))


def find_averages(program: Program) -> None:
    for function in program.functions:
        _find_in(function.body, program)


def _find_in(body: Block, program: Program) -> None:
    updates: dict[Averages, UpdateAverages] = {}
    for write in [node for node in body.effects if node.type.startswith("AssignSub")]:
        found, (shadow,) = match(write.inputs[0], _STEP), write.writes
        if not found or found["old"].variable != shadow or "ExponentialMovingAverage" not in shadow:
            continue
        if (schedule := _decay_of(found["share"])) is None:
            continue
        (decay, counter), weight = schedule, found["weight"]
        key = decay, counter.variable if counter else None
        averages = program.averages.setdefault(key, Averages(*key))
        if averages.shadows.setdefault(weight.variable, shadow) != shadow:
            continue
        program.hold(shadow, averages)
        node = updates.setdefault(averages, write.derive(UpdateAverages([], averages)))
        node.keys.append(weight.variable)
        node.reads += [weight, counter] if counter else [weight]
        node.writes |= write.writes
        body.effects.remove(write)
    for node in updates.values():
        node.inputs = [variable_list(node.keys, node)]
        body.effects.append(node)


def _decay_of(share: Value) -> tuple[float, Value | None] | None:
    """Returns the decay, and the counter that limits it at first."""
    if (known := number_of(share)) is not None:
        return rounded(1 - known), None
    found = match(share, _LIMITED)
    if found and [number_of(found[name]) for name in ("whole", "one", "ten")] == [1, 1, 10]:
        return number_of(found["decay"]) or 0.0, found["step"]
    return None
