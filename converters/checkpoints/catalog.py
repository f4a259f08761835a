"""Sorts anyone's checkpoint by role and by optimizer, with what its graph shows."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from converters.graphs.layers.variables import uses_in
from converters.graphs.saved import SavedGraph
from converters.graphs.updates import Update, incremented_in, updates_in
from lockstep_common import console
from lockstep_common.checkpoints.roles import Role, classify, role_of
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError, listing

_SCALAR_ROLES = (Role.OTHER, Role.COUNTER)


@dataclasses.dataclass(frozen=True)
class Catalog:
    checkpoint: StoredCheckpoint
    graph: SavedGraph | None
    roles: dict[str, Role]
    owners: dict[str, str]
    """The variable of each slot and shadow."""
    updates: list[Update]
    incremented: set[str]
    spellings: dict[str, str]
    """The graph's names for the weights that were stored as averages, and the reverse."""

    @functools.cached_property
    def slices(self) -> dict[str, Any]:
        from tf2.checkpoints.slices import stored_slices

        is_assembled = self.checkpoint.graph_file is not None
        return {} if is_assembled else stored_slices(self.checkpoint.prefix)

    def first_copy(self, name: str) -> str:
        """Returns the first of the names that read as the same partitioned slot."""
        return self._scattered.get(name, [name])[0]

    @functools.cached_property
    def _scattered(self) -> dict[str, list[str]]:
        from tf2.checkpoints.slices import scattered

        return scattered(self.slices)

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


def read_catalog(checkpoint: StoredCheckpoint, graph: SavedGraph | None) -> Catalog:
    layout = checkpoint.layout
    updates = updates_in(graph) if graph else []
    incremented = incremented_in(graph) if graph else set()
    roles, owners = {}, {}
    for name in layout:
        roles[name], owner = classify(name, layout)
        if owner:
            owners[name] = owner
    spellings = _swapped(graph) if graph else {}
    stored_as = {spelling: name for name, spelling in spellings.items()}
    as_spelled = {spellings.get(name, name): info for name, info in layout.items()}
    owners = {name: stored_as.get(owner, owner) for name, owner in owners.items()}
    for name, spelling in spellings.items():
        roles[name], owner = classify(spelling, as_spelled)
        owners.pop(name, None)
        owners |= {name: stored_as.get(owner, owner)} if owner else {}
    for name, owner in owners.items():  # Whatever its name, what an optimizer trains is a weight.
        if roles[name] is Role.SLOT and "float" in layout[owner].dtype:
            roles[owner] = Role.WEIGHT if roles[owner] in _SCALAR_ROLES else roles[owner]
    if graph:
        for name, role in _by_graph(graph, roles, incremented):
            roles[name] = role
            owners.pop(name, None)
    for update in updates:
        roles |= dict.fromkeys(update.slots, Role.SLOT) | dict.fromkeys(update.powers, Role.POWER)
        owners |= dict.fromkeys(update.slots, update.variable)
    return Catalog(checkpoint, graph, roles, owners, updates, incremented, spellings)


def _swapped(graph: SavedGraph) -> dict[str, str]:
    return {
        stored.name: node
        for node, stored in graph.storage.items()
        if (role_of(node) is Role.SHADOW) != (role_of(stored.name) is Role.SHADOW)
        and not stored.slice_spec
    }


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
        if any(name in stored for stored in graph.tables.values()):
            yield name, Role.OTHER
        elif (
            role in _SCALAR_ROLES and name in trainable and name in uses and name not in incremented
        ):
            yield name, Role.WEIGHT if "float" in graph.checkpoint.layout[name].dtype else role
        elif part in ("mean", "variance") and role is Role.WEIGHT:
            yield name, Role.STATISTIC
        elif role is Role.SLOT and name in trainable:
            yield name, Role.WEIGHT
        elif role is Role.WEIGHT and is_scalar and name in incremented:
            yield name, Role.COUNTER
        elif role is Role.WEIGHT and is_scalar and trainable and name not in {*trainable, *uses}:
            yield name, Role.OTHER
