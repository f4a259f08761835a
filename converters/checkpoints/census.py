"""Refines each tensor's role in anyone's checkpoint with what its graph shows."""

import dataclasses
from collections.abc import Iterator

from converters.graphs.layers.variables import uses_in
from converters.graphs.saved import SavedGraph
from converters.graphs.updates import Update, incremented_in, updates_in
from lockstep_common import console
from lockstep_common.checkpoints.roles import Role, classify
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
        """For `--ema`: the shadow of each variable that has one."""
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
        part, is_scalar = (
            uses[name].part if name in uses else "",
            not graph.checkpoint.layout[name].shape,
        )
        if part in ("mean", "variance") and role is Role.WEIGHT:
            yield name, Role.STATISTIC
        elif role is Role.SLOT and name in trainable:
            yield name, Role.WEIGHT
        elif role is Role.WEIGHT and is_scalar and name in incremented:
            yield name, Role.COUNTER
        elif role is Role.WEIGHT and is_scalar and trainable and name not in {*trainable, *uses}:
            yield name, Role.OTHER
