"""Finds the writes that an optimizer or a moving average of weights makes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from converters.generate.lifting import Lifter
from converters.generate.lists import Lists, whole_gradient
from converters.generate.program import Block, Node, Unfit, Value, match, number_of, rounded
from converters.graphs.op_types import ADDITIONS
from converters.graphs.ordering import changed_by
from converters.graphs.patterns import anything, made_by, number
from converters.graphs.training import TrainingStep
from converters.graphs.updates import Update

SLOTS = {
    "GradientDescent": (),
    "Momentum": ("Momentum",),
    "Adam": ("Adam", "Adam_1"),
    "RMSProp": ("RMSProp", "RMSProp_1", "RMSProp_2"),
    "Adagrad": ("Adagrad",),
    "Adadelta": ("Adadelta", "Adadelta_1"),
    "Ftrl": ("Ftrl", "Ftrl_1"),
    "AdamWeightDecay": ("adam_m", "adam_v"),
}
"""The optimizers that generated code uses, and what they call their slots."""
_DATA = ("grad", "indices", "learning_rate")
_AVERAGE = made_by(
    "Mul",
    made_by("Sub", made_by("Read", name="old"), made_by("Read", name="weight")),
    anything("share"),
)
_COUNT = made_by("Cast", made_by("Read", name="step"))
_WARMING = made_by(
    "RealDiv", made_by(ADDITIONS, number("one"), _COUNT), made_by(ADDITIONS, number("ten"), _COUNT)
)
_LIMITED = made_by("Sub", number("whole"), made_by("Minimum", number("decay"), _WARMING))


@dataclasses.dataclass(eq=False)
class Optimizer:
    kind: str
    settings: dict[str, Any]
    rate: float | str | None
    """A constant, the tensor of a schedule, or None if each step gives the rate."""
    step: TrainingStep
    slots: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    """By the variable that they serve."""
    powers: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Averages:
    decay: float
    counter: str | None
    shadows: dict[str, str] = dataclasses.field(default_factory=dict)


class Optimizers:
    """The optimizers and averages of all the trainer's methods."""

    def __init__(self) -> None:
        self.optimizers: dict[Any, Optimizer] = {}
        self.averages: dict[Any, Averages] = {}
        self._holders: dict[str, object] = {}

    @property
    def state(self) -> set[str]:
        return set(self._holders)

    def lift(self, step: TrainingStep, lifter: Lifter) -> None:
        """Lifts a step's writes, with one `Apply` node in place of each optimizer's."""
        flow, groups = step.mode.graph.flow, dict[Any, list[Update]]()
        for update in step.updates:
            groups.setdefault((update.kind, update.scope), []).append(update)
        taken = set()
        for updates in groups.values():
            writes = [write for update in updates for write in update.writes]
            powers = (lifter.order.by_variable.get(name, []) for name in updates[0].power_nodes)
            own = [
                [w for w in found if w.name.startswith(f"{updates[0].scope}/")] for found in powers
            ]
            is_whole = all(len(found) == 1 for found in own) and not any(
                map(flow.is_conditional, writes)
            )
            if is_whole and (apply := self._apply(step, updates, lifter)):
                for write in (*writes, *(found[0] for found in own)):
                    taken.add(write)
                    for name in changed_by(flow, write):
                        apply.writes.setdefault(
                            name, lifter.order.by_variable[name].index(write) + 1
                        )
                lifter.body.effects.append(apply)
        lifter.add_writes(write for write in lifter.order.writes if write not in taken)

    def find_averages(self, body: Block, lists: Lists) -> None:
        groups: dict[Averages, Node] = {}
        for write in [node for node in body.effects if node.type.startswith("AssignSub")]:
            found, shadow = match(write.inputs[0], _AVERAGE), write.attrs["variables"][0]
            if (
                not found
                or found["old"].variable != shadow
                or "ExponentialMovingAverage" not in shadow
            ):
                continue
            if (decay := _decay_of(found["share"])) is None:
                continue
            key = decay[0], decay[1] and decay[1].variable
            averages = self.averages.setdefault(key, Averages(*key))
            if averages.shadows.setdefault(found["weight"].variable, shadow) != shadow:
                continue
            self._hold(shadow, averages)
            node = groups.setdefault(
                averages, write.derived("Average", [], averages=averages, keys=[])
            )
            node.attrs["keys"].append(found["weight"].variable)
            node.reads += filter(None, [found["weight"], decay[1]])
            node.writes |= write.writes
            body.effects.remove(write)
        for node in groups.values():
            node.inputs = [lists.variables({key: key for key in node.attrs["keys"]}, node)]
            body.effects.append(node)

    def _apply(self, step: TrainingStep, updates: list[Update], lifter: Lifter) -> Node | None:
        first, flow = updates[0], step.mode.graph.flow
        settings = [_settings_of(update, step) for update in updates]
        decays = {
            found.pop("weight_decay_rate", None) for found in settings if found is not None
        } - {None}
        rates = {
            flow.origin(update.inputs["learning_rate"], frozenset({"Identity", "Cast"}))
            for update in updates
        }
        is_alike = (
            all(found == settings[0] for found in settings) and len(rates) == 1 and len(decays) <= 1
        )
        variables = [update.nodes["var"] for update in updates]
        if (
            first.kind not in SLOTS
            or not all(map(_follows_tf1s_rule, updates))
            or settings[0] is None
            or not is_alike
            or len(set(variables)) < len(variables)
        ):
            return None
        shared = settings[0] | ({"weight_decay_rate": decays.pop()} if decays else {})
        tensor, writer = rates.pop(), first.writes[-1]
        given = lifter.operand(tensor, writer)
        sources = Block(results=[given]).nodes()
        is_fed = any(
            node.type in ("Input", "Gradient") or node.type.startswith("Random") for node in sources
        )
        rate = None if is_fed else tensor if number_of(given) is None else number_of(given)
        slots = (name for update in updates for name in (*update.power_nodes, *update.slot_nodes))
        known = next(filter(None, map(self._holders.get, slots)), None)
        optimizer = (
            known if isinstance(known, Optimizer) else Optimizer(first.kind, shared, rate, step)
        )
        if (optimizer.kind, optimizer.settings, optimizer.rate) != (first.kind, shared, rate):
            raise Unfit(f"{first.scope} shares its state with an optimizer of other settings")
        if known is None:
            optimizer = self.optimizers.setdefault((first.kind, first.scope), optimizer)
        optimizer.powers = first.power_nodes
        for update in updates:
            optimizer.slots[update.nodes["var"]] = update.slot_nodes
            for name in (*update.slot_nodes, *update.power_nodes):
                self._hold(name, optimizer)
        node = Node(
            "Apply",
            [],
            {"optimizer": optimizer, "keys": variables},
            "",
            flow.place[writer],
            lifter.body,
        )
        node.attrs["decayed"] = [
            u.nodes["var"] for u in updates if "weight_decay_rate" in u.settings
        ]
        node.inputs = [_gradient_of(update, lifter, node) for update in updates] + [given] * is_fed
        node.reads = (
            [] if is_fed else [Value(source) for source in sources if source.type == "Read"]
        )
        return node

    def _hold(self, variable: str, holder: object) -> None:
        if self._holders.setdefault(variable, holder) is not holder:
            raise Unfit(f"two optimizers share {variable}")


def gather_gradients(body: Block, lists: Lists) -> None:
    """Gives each `Apply` and `Gradient` node lists in place of single variables and gradients."""
    for node in body.nodes():
        keys = node.attrs.get("keys", ())
        if node.type == "Gradient" and (names := [key for key in keys if isinstance(key, str)]):
            node.inputs.append(lists.variables({name: name for name in names}, node))
        elif node.type == "Apply":
            gradients, rate = node.inputs[: len(keys)], node.inputs[len(keys) :]
            gradients = [_whole(gradient) for gradient in gradients]
            node.inputs = [lists.of(dict(zip(keys, gradients, strict=True)), node)]
            node.inputs += [lists.variables({key: key for key in keys}, node), *rate]
            if (decayed := node.attrs["decayed"]) and len(decayed) < len(keys):
                node.inputs.append(lists.variables({key: key for key in decayed}, node))


def _follows_tf1s_rule(update: Update) -> bool:
    """Returns whether its op has nothing that only Keras's optimizers use."""
    write = update.writes[-1]
    if update.kind == "Adam" and len(update.power_nodes) != 2:
        return False
    is_later = write.type.endswith("AdagradV2") or write.setting("multiply_linear_by_lr")
    return not is_later and bool(write.setting("update_slots", True))


def _whole(gradient: Value) -> Value:
    is_sparse = gradient.node.attrs.get("stem") == "slices"
    return (whole_gradient(*gradient.node.inputs) if is_sparse else None) or gradient


def _gradient_of(update: Update, lifter: Lifter, apply: Node) -> Value:
    parts = [
        lifter.operand(update.inputs[k], update.writes[-1]) for k in _DATA[:2] if k in update.inputs
    ]
    if not parts[1:]:
        return parts[0]
    return Value(
        apply.derived("Form", parts, form="tf.IndexedSlices({0}, {1:tensor})", stem="slices")
    )


def _settings_of(update: Update, step: TrainingStep) -> dict[str, Any] | None:
    """Returns an update's settings other than the rate, or None unless all are constants."""
    flow = step.mode.graph.flow
    tensors = {key: tensor for key, tensor in update.inputs.items() if key not in _DATA}
    makers = (
        flow.producer(flow.origin(t, frozenset({"Identity", "Cast"}))) for t in tensors.values()
    )
    if any(maker.type != "Const" for maker in makers) or not set(step.fed).isdisjoint(
        tensors.values()
    ):
        return None
    switches = {key: value for key, value in update.settings.items() if value is True}
    return {key: flow.number(tensor) for key, tensor in tensors.items()} | switches


def _decay_of(share: Value) -> tuple[float, Value | None] | None:
    if (known := number_of(share)) is not None:
        return rounded(1 - known), None
    found: Mapping[str, Value] | None = match(share, _LIMITED)
    if found and [number_of(found[name]) for name in ("whole", "one", "ten")] == [1, 1, 10]:
        return number_of(found["decay"]) or 0.0, found["step"]
    return None
