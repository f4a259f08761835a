"""Lifts the writes that an optimizer makes as one node."""

import collections
from typing import Any

from converters.generate.ir.building import AsTensor, library_call, number_of
from converters.generate.ir.nodes import ApplyGradients, Gradient, is_random
from converters.generate.ir.program import Program
from converters.generate.ir.state import Optimizer
from converters.generate.ir.structure import Input, Read, UnsupportedPattern, Value, needed_by
from converters.generate.lifting.lifter import Lifter
from converters.graphs.ops import Op
from converters.graphs.ordering import changed_by
from converters.graphs.training import TrainingStep
from converters.graphs.updates import Update
from lockstep_common.optimizers import OPTIMIZERS

_DATA = ("grad", "indices", "learning_rate")
_CONVERSIONS = frozenset({"Identity", "Cast"})


def lift_optimizers(program: Program, step: TrainingStep, lifter: Lifter) -> set[Op]:
    """Adds an `ApplyGradients` for each optimizer that fits. Returns the writes that they make."""
    flow, by_variable = step.mode.graph.flow, lifter.order.by_variable
    groups = collections.defaultdict(list)
    for update in step.updates:
        groups[update.kind, update.scope].append(update)
    covered = set()
    for (_, scope), updates in groups.items():
        writes = [write for update in updates for write in update.writes]
        power_writes = [
            [write for write in by_variable.get(name, []) if write.name.startswith(f"{scope}/")]
            for name in updates[0].power_nodes
        ]
        if any(len(found) != 1 for found in power_writes) or any(map(flow.is_conditional, writes)):
            continue
        if (node := _application(program, step, updates, lifter)) is None:
            continue
        for write in (*writes, *(found[0] for found in power_writes)):
            covered.add(write)
            for name in changed_by(flow, write):
                node.writes.setdefault(name, by_variable[name].index(write) + 1)
        lifter.body.effects.append(node)
    return covered


def _application(
    program: Program, step: TrainingStep, updates: list[Update], lifter: Lifter
) -> ApplyGradients | None:
    flow, variables = step.mode.graph.flow, [update.nodes["var"] for update in updates]
    if not all(map(_follows_tf1s_rule, updates)) or len(set(variables)) < len(variables):
        return None
    settings = _shared_settings(updates, step, lifter)
    rates = {flow.origin(update.inputs["learning_rate"], _CONVERSIONS) for update in updates}
    if settings is None or len(rates) > 1:
        return None
    tensor, writer = rates.pop(), updates[0].writes[-1]
    given = lifter.operand(tensor, writer)
    sources = needed_by([given])
    is_fed = any(isinstance(node, Input | Gradient) or is_random(node) for node in sources)
    rate = tensor if number_of(given) is None else number_of(given)
    wanted = Optimizer(updates[0].kind, settings, None if is_fed else rate, step)
    decayed = [update.nodes["var"] for update in updates if "weight_decay_rate" in update.settings]
    node = ApplyGradients(variables, _registered(program, wanted, updates), decayed)
    node.placed(lifter.body, flow.place[writer])
    node.inputs = [_gradient_of(update, lifter, node) for update in updates]
    if is_fed:
        node.inputs += (given,)
    else:
        node.reads = [source.value for source in sources if isinstance(source, Read)]
    return node


def _registered(program: Program, wanted: Optimizer, updates: list[Update]) -> Optimizer:
    """Returns the optimizer that holds these updates' state already, or else the wanted one."""
    first = updates[0]
    state = [name for update in updates for name in (*update.power_nodes, *update.slot_nodes)]
    known = next((program.holders[name] for name in state if name in program.holders), None)
    if not isinstance(known, Optimizer):
        known = program.optimizers.setdefault((first.kind, first.scope), wanted)
    elif (known.kind, known.settings, known.rate) != (wanted.kind, wanted.settings, wanted.rate):
        raise UnsupportedPattern(
            f"{first.scope} shares its state with an optimizer of other settings"
        )
    known.powers = first.power_nodes
    known.slots |= {update.nodes["var"]: update.slot_nodes for update in updates}
    for name in state:
        program.hold(name, known)
    return known


def _follows_tf1s_rule(update: Update) -> bool:
    """Returns whether a class takes its place, and its op has nothing that only Keras uses."""
    spec, write = OPTIMIZERS.get(update.kind), update.writes[-1]
    if spec is None or not spec.is_generated or (spec.has_powers and len(update.power_nodes) != 2):
        return False
    is_later = write.type.endswith("AdagradV2") or write.setting("multiply_linear_by_lr")
    return not is_later and bool(write.setting("update_slots", True))


def _gradient_of(update: Update, lifter: Lifter, place: ApplyGradients) -> Value:
    values = lifter.operand(update.inputs["grad"], update.writes[-1])
    if "indices" not in update.inputs:
        return values
    indices = lifter.operand(update.inputs["indices"], update.writes[-1])
    return library_call(place, "tf.IndexedSlices", values, AsTensor(indices), stem="slices")


def _shared_settings(
    updates: list[Update], step: TrainingStep, lifter: Lifter
) -> dict[str, Any] | None:
    """Returns the settings other than the rate, if they are constants and the same for all."""
    flow, found, decays = step.mode.graph.flow, [], set()
    for update in updates:
        tensors = {key: tensor for key, tensor in update.inputs.items() if key not in _DATA}
        for tensor in tensors.values():
            is_constant = flow.producer(flow.origin(tensor, _CONVERSIONS)).type == "Const"
            if not is_constant or tensor in step.fed or lifter.is_setting(tensor):
                return None
        settings: dict[str, Any] = {key: flow.number(tensor) for key, tensor in tensors.items()}
        if "weight_decay_rate" in settings:  # Only some variables may have it.
            decays.add(settings.pop("weight_decay_rate"))
        found.append(settings | {key: True for key, on in update.settings.items() if on is True})
    if len(decays) > 1 or any(settings != found[0] for settings in found):
        return None
    return found[0] | ({"weight_decay_rate": decays.pop()} if decays else {})
