"""Sorts anyone's checkpoint by role and by optimizer, with what its graph shows."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

from converters.graphs.layers.variables import uses_in
from converters.graphs.saved import SavedGraph
from converters.graphs.updates import Update, incremented_in, updates_in
from lockstep_common import console
from lockstep_common.checkpoints.names import path_of_key
from lockstep_common.checkpoints.roles import KNOWN_SLOT, OBJECT_SLOT, Role, classify
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError, listing


@dataclasses.dataclass(frozen=True)
class Census:
    checkpoint: StoredCheckpoint
    graph: SavedGraph | None
    roles: dict[str, Role]
    owners: dict[str, str]
    """The variable of each slot and shadow."""
    updates: list[Update]
    incremented: set[str]

    def having(self, *roles: Role) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def averaged(self) -> dict[str, str]:
        """Returns the averaged shadow of each variable that has one, for `--ema`."""
        shadows: dict[str, str] = {}
        for name in self.having(Role.SHADOW):
            owner = self.owners.get(name)
            if owner and self.roles[owner].is_model and not name.endswith("/biased"):
                if owner in shadows:
                    raise InputError(
                        f"{self.checkpoint.prefix} has two averages of {owner}: {shadows[owner]} "
                        f"and {name}. Drop --ema, and name the one you want in a --map."
                    )
                shadows[owner] = name
        if not shadows:
            raise InputError(f"{self.checkpoint.prefix} has no averaged shadows. Drop --ema.")
        if plain := [name for name in self.having(Role.WEIGHT) if name not in shadows]:
            console.notice(f"There is no average of {listing(plain)}, so the last value is taken.")
        return shadows


def take_census(checkpoint: StoredCheckpoint, graph: SavedGraph | None) -> Census:
    layout = checkpoint.layout
    updates = updates_in(graph) if graph else []
    incremented = incremented_in(graph) if graph else set()
    roles, owners = {}, {}
    for name in layout:
        roles[name], owner = classify(name, layout)
        if owner:
            owners[name] = owner
    if graph:
        for name, role in _by_graph(graph, roles, incremented):
            roles[name] = role
            owners.pop(name, None)
    for update in updates:
        roles |= dict.fromkeys(update.slots, Role.SLOT) | dict.fromkeys(update.powers, Role.POWER)
        owners |= dict.fromkeys(update.slots, update.variable)
    return Census(checkpoint, graph, roles, owners, updates, incremented)


def _by_graph(
    graph: SavedGraph, roles: dict[str, Role], incremented: set[str]
) -> Iterator[tuple[str, Role]]:
    uses = uses_in(graph.flow, graph.storage)
    trainable = {
        graph.storage[node].name
        for node in graph.collection("trainable_variables")
        if node in graph.storage
    }
    for name, role in list(roles.items()):
        part = uses[name].part if name in uses else ""
        is_scalar = not graph.checkpoint.layout[name].shape
        if part in ("mean", "variance") and role is Role.WEIGHT:
            yield name, Role.STATISTIC
        elif role is Role.SLOT and name in trainable:
            yield name, Role.WEIGHT
        elif role is Role.WEIGHT and is_scalar and name in incremented:
            yield name, Role.COUNTER
        elif role is Role.WEIGHT and is_scalar and trainable and name not in {*trainable, *uses}:
            yield name, Role.OTHER


SLOT_COUNTS = {"Adam": 2, "RMSProp": 2, "Momentum": 1, "Adagrad": 1, "Adadelta": 2, "Ftrl": 2}

# Keras, object-based checkpoints and BERT name each slot by what it holds.
_KINDS_BY_SLOTS = {
    ("m", "v"): "Adam",
    ("adam_m", "adam_v"): "AdamWeightDecay",
    ("momentum",): "Momentum",
    ("rms",): "RMSProp",
    ("momentum", "rms"): "RMSProp",
    ("accumulator",): "Adagrad",
    ("accumulator", "linear"): "Ftrl",
}
_NAMED_SLOTS = {slot for slots in _KINDS_BY_SLOTS for slot in slots}
_NUMBERED = re.compile(r"(.*?)(?:_(\d+))?")


@dataclasses.dataclass(frozen=True)
class OptimizerState:
    kind: str
    slots: dict[str, tuple[str, ...]]
    """By variable, in the order in which TF1 numbers them."""
    powers: tuple[str, ...] = ()
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What the graph shows of its hyperparameters."""
    is_tf1: bool = True
    """Keras's slots hold other quantities, whatever their names."""


def optimizer_states(census: Census) -> dict[str, OptimizerState]:
    """Returns each optimizer under a label of its own: `Adam`, `Adam_1` and so on."""
    shown = list(_from_graph(census))
    taken = {slot for state in shown for slots in state.slots.values() for slot in slots}
    rest = [slot for slot in census.having(Role.SLOT) if slot not in taken]
    states = shown
    for state in _from_names(census, rest):
        # TF1's sparse Adam is not one op, so the graph does not list an embedding's slots.
        siblings = [other for other in shown if other.kind == state.kind]
        if len(siblings) == 1 and siblings[0].slots.keys().isdisjoint(state.slots):
            siblings[0].slots.update(state.slots)
        else:
            states = [*states, state]
    counts: collections.Counter[str] = collections.Counter()
    labelled = {}
    for state in states:
        labelled[state.kind + (f"_{counts[state.kind]}" if counts[state.kind] else "")] = state
        counts[state.kind] += 1
    return labelled


def _from_graph(census: Census) -> Iterator[OptimizerState]:
    states: dict[tuple[str, ...], OptimizerState] = {}
    seen = set()
    for update in census.updates:
        if (update.variable, update.slots) not in seen:  # One optimizer may have two train ops.
            seen.add((update.variable, update.slots))
            new = OptimizerState(update.kind, {}, update.powers, update.settings)
            state = states.setdefault((update.kind, *(update.powers or [update.scope])), new)
            state.slots[update.variable] = update.slots
    yield from states.values()


def _from_names(census: Census, slots: list[str]) -> Iterator[OptimizerState]:
    numbered: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
    named: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
    for slot in sorted(slots, key=_number_of):
        path = path_of_key(slot)
        stem, owner = _split(slot)[0], census.owners.get(slot, slot.rpartition("/")[0])
        if match := OBJECT_SLOT.fullmatch(path):
            named[match[2]].setdefault(owner, []).append(slot)
        else:
            group = named[""] if stem in _NAMED_SLOTS else numbered[stem]
            group.setdefault(owner, []).append(slot)
    powers = _power_pairs(census)
    for stem, by_owner in numbered.items():
        yield from _numbered_states(stem, by_owner, powers)
    for by_owner in named.values():
        leaves = tuple(sorted(_split(slot)[0] for slot in next(iter(by_owner.values()))))
        kind = _KINDS_BY_SLOTS.get(leaves, f"unknown ({', '.join(leaves)})")
        own = powers[0] if kind == "Adam" and len(powers) == 1 else ()
        yield OptimizerState(kind, {o: tuple(s) for o, s in by_owner.items()}, own, {}, bool(own))


def _numbered_states(
    stem: str, by_owner: dict[str, list[str]], powers: list[tuple[str, ...]]
) -> Iterator[OptimizerState]:
    """Sorts slots with numbered suffixes by optimizer.

    Suffixes count per variable and powers per optimizer, so a suffix alone does not tell.
    """
    counts = {len(slots) for slots in by_owner.values()}
    kind = stem
    if not KNOWN_SLOT.fullmatch(stem):
        kind = "Adam" if powers and all(n % 2 == 0 for n in counts) else f"unknown ({stem})"
    is_centered = kind == "RMSProp" and counts == {3}
    size = 3 if is_centered else SLOT_COUNTS.get(kind, max(counts))
    most = -(-max(counts) // size)
    pairs = powers if kind == "Adam" else []
    for index in range(max(most, len(pairs))):
        slots = {}
        for owner, names in by_owner.items():
            sets = [tuple(names[start : start + size]) for start in range(0, len(names), size)]
            if len(sets) == 1 or len(sets) == max(most, len(pairs)):
                slots[owner] = sets[min(index, len(sets) - 1)]
        own = pairs[index] if index < len(pairs) else ()
        yield OptimizerState(kind, slots, own, {"centered": True} if is_centered else {})


def _power_pairs(census: Census) -> list[tuple[str, ...]]:
    firsts = sorted((n for n in census.having(Role.POWER) if "beta1_power" in n), key=_number_of)
    pairs = [(name, name.replace("beta1_power", "beta2_power")) for name in firsts]
    return [pair for pair in pairs if pair[1] in census.checkpoint]


def _split(name: str) -> tuple[str, int]:
    match = _NUMBERED.fullmatch(path_of_key(name).rpartition("/")[2])
    assert match is not None
    return match[1], int(match[2] or 0)


def _number_of(name: str) -> int:
    return _split(name)[1]
