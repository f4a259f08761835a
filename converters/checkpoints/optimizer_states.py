"""Finds a checkpoint's optimizers, and which slots and powers belong to each."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

from converters.checkpoints.catalog import Catalog
from converters.graphs.updates import Update, sparse_adams_in
from lockstep_common.checkpoints.names import path_of_key
from lockstep_common.checkpoints.roles import KNOWN_SLOT, OBJECT_SLOT, Role
from lockstep_common.optimizers import ADAMS, OPTIMIZERS

# Keras, object-based checkpoints and BERT name each slot by what it holds.
_KINDS_BY_SLOTS = {names: kind for kind, spec in OPTIMIZERS.items() for names in spec.object_slots}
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
    is_shown: bool = False
    """Whether the graph shows its kind. Several kinds give their slots the same names."""
    spared: tuple[str, ...] = ()
    """The variables that its weight decay leaves alone."""


def optimizer_states(catalog: Catalog) -> dict[str, OptimizerState]:
    """Returns each optimizer under a label of its own: `Adam`, `Adam_1` and so on."""
    shown = list(_from_graph(catalog))
    taken = {slot for state in shown for slots in state.slots.values() for slot in slots}
    rest = [s for s in catalog.having(Role.SLOT) if s not in taken and catalog.first_copy(s) == s]
    states = shown
    for state in _from_names(catalog, rest):
        # TF1's sparse Adam is not one op, so the graph does not list an embedding's slots.
        siblings = [o for o in shown if o.kind == state.kind or {o.kind, state.kind} <= {*ADAMS}]
        if len(siblings) == 1 and siblings[0].slots.keys().isdisjoint(state.slots):
            siblings[0].slots.update(state.slots)
        else:
            states = [*states, state]
    if not any(state.powers for state in states):  # A Saver may skip the slots and keep these.
        states += [OptimizerState("Adam", {}, powers) for powers in _power_pairs(catalog)]
    sparse = sparse_adams_in(catalog.graph) if catalog.graph else {}
    states = [_with_sparse_kind(state, sparse) for state in states]
    counts: collections.Counter[str] = collections.Counter()
    labelled = {}
    for state in states:
        labelled[state.kind + (f"_{counts[state.kind]}" if counts[state.kind] else "")] = state
        counts[state.kind] += 1
    return labelled


def _with_sparse_kind(state: OptimizerState, sparse: dict[str, str]) -> OptimizerState:
    kinds = [sparse[variable] for variable in state.slots if variable in sparse]
    is_variant = kinds and state.kind == "Adam"
    return dataclasses.replace(state, kind=kinds[0], is_shown=True) if is_variant else state


def _from_graph(catalog: Catalog) -> Iterator[OptimizerState]:
    groups: dict[tuple[str, ...], dict[str, Update]] = {}
    seen = set()
    for update in catalog.updates:
        if (update.variable, update.slots) not in seen:  # One optimizer may have two train ops.
            seen.add((update.variable, update.slots))
            key = (update.kind.removesuffix("W"), *(update.powers or [update.scope]))
            groups.setdefault(key, {})[update.variable] = update
    for updates in groups.values():
        first = max(updates.values(), key=_is_decayed)
        yield OptimizerState(
            first.kind,
            {name: tuple(map(catalog.first_copy, u.slots)) for name, u in updates.items()},
            first.powers,
            first.settings,
            is_tf1=first.kind == "AdamWeightDecay"
            or not any(_split(slot)[0] in _NAMED_SLOTS for slot in first.slots),
            is_shown=True,
            spared=tuple(
                name for name, update in updates.items() if _is_decayed(update) < _is_decayed(first)
            ),
        )


def _is_decayed(update: Update) -> bool:
    return update.kind.endswith("W") or "weight_decay_rate" in update.settings


def _from_names(catalog: Catalog, slots: list[str]) -> Iterator[OptimizerState]:
    numbered: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
    named: dict[str, dict[str, list[str]]] = collections.defaultdict(dict)
    for slot in sorted(slots, key=_number_of):
        path = path_of_key(slot)
        stem, owner = _split(slot)[0], catalog.owners.get(slot, slot.rpartition("/")[0])
        if match := OBJECT_SLOT.fullmatch(path):
            named[match[2]].setdefault(owner, []).append(slot)
        else:
            group = named[""] if stem in _NAMED_SLOTS else numbered[stem]
            group.setdefault(owner, []).append(slot)
    powers = _power_pairs(catalog)
    for stem, by_owner in numbered.items():
        yield from _numbered_states(stem, by_owner, powers)
    for by_owner in named.values():
        leaves = tuple(sorted(_split(slot)[0] for slot in next(iter(by_owner.values()))))
        kind = _KINDS_BY_SLOTS.get(leaves, f"unknown ({', '.join(leaves)})")
        own = powers[0] if kind == "Adam" and len(powers) == 1 else ()
        is_tf1 = bool(own) or kind == "AdamWeightDecay"
        yield OptimizerState(kind, {o: tuple(s) for o, s in by_owner.items()}, own, {}, is_tf1)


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
    size = OPTIMIZERS[kind].slot_count + is_centered if kind in OPTIMIZERS else max(counts)
    most = -(-max(counts) // size)
    pairs = powers if kind in ADAMS else []
    for index in range(max(most, len(pairs))):
        slots = {}
        for owner, names in by_owner.items():
            sets = [tuple(names[start : start + size]) for start in range(0, len(names), size)]
            if len(sets) == 1 or len(sets) == max(most, len(pairs)):
                slots[owner] = sets[min(index, len(sets) - 1)]
        own = pairs[index] if index < len(pairs) else ()
        yield OptimizerState(kind, slots, own, {"centered": True} if is_centered else {})


def _power_pairs(catalog: Catalog) -> list[tuple[str, ...]]:
    firsts = sorted((n for n in catalog.having(Role.POWER) if "beta1_power" in n), key=_number_of)
    pairs = [(name, name.replace("beta1_power", "beta2_power")) for name in firsts]
    return [pair for pair in pairs if pair[1] in catalog.checkpoint]


def _split(name: str) -> tuple[str, int]:
    match = _NUMBERED.fullmatch(path_of_key(name).rpartition("/")[2])
    assert match is not None
    return match[1], int(match[2] or 0)


def _number_of(name: str) -> int:
    return _split(name)[1]
