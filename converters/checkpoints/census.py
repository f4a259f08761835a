"""The role of each tensor in anyone's checkpoint, from names, shapes and the graph."""

import dataclasses
import re
from collections.abc import Iterator

from converters.graphs.saved import SavedGraph
from converters.graphs.updates import Update, incremented_in, updates_in
from converters.graphs.uses import uses_in
from lockstep_common import console
from lockstep_common.checkpoints.names import Role, path_of_key, role_of
from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Layout

OBJECT_SLOT = re.compile(r"(.+)/\.OPTIMIZER_SLOT/([^/]+(?:/[^/]+)*)/([^/]+)")
"""The variable, the optimizer and the slot's name in an object-based checkpoint."""
KNOWN_SLOT = re.compile(
    r"(Adam|AdamW|AdaMax|Nadam|LazyAdam|Momentum|RMSProp|Adagrad|AdagradDA|ProximalAdagrad|"
    r"Adadelta|Ftrl|adam_[mv])(_\d+)?"
)

_SHADOW = re.compile(r"(ExponentialMovingAverage|EMA|ema|avg|moving_avg|average)(_\d+)?|biased")
_STATISTIC = re.compile(
    r"((moving|running|pop|population)_?(mean|var|variance|stddev))(_\d+)?$|"
    r"(^|/)(mean|variance)(/EMA)?$",
    re.IGNORECASE,
)
_COUNT = re.compile(r"(^|_)(steps?|epochs?|iter|iterations?|counter)(_|$)", re.IGNORECASE)
_POWER = re.compile(r"beta_?[12]_power(_\d+)?")
_SETTING = re.compile(
    r"(^|_)(learning_?rate|lr|loss|acc|accuracy|decay|momentum|beta_[12]|rho)(_|$)", re.IGNORECASE
)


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
        roles[name], owner = _by_name(name, layout)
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


def _by_name(name: str, layout: Layout) -> tuple[Role, str | None]:
    info, path = layout[name], path_of_key(name)
    base, _, leaf = path.rpartition("/")
    if match := OBJECT_SLOT.fullmatch(path):
        owner = match[1] + name.removeprefix(path)
        return Role.SLOT, owner if owner in layout else None
    if "int" in info.dtype:
        return Role.COUNTER if info.size <= 2 else Role.OTHER, None
    if not any(word in info.dtype for word in ("float", "complex")):
        return Role.OTHER, None
    if _POWER.fullmatch(leaf):
        return Role.POWER, None
    owner = _owner(name, base, layout) if path == name else None
    if KNOWN_SLOT.fullmatch(leaf):
        return Role.SLOT, owner
    if _SHADOW.fullmatch(leaf):
        # An average of something that is not a variable is a hand-made batch norm's, or a loss's.
        is_statistic = not owner and info.size > 1 and leaf != "biased"
        return Role.STATISTIC if is_statistic else Role.SHADOW, owner
    if _STATISTIC.search(path):
        return Role.STATISTIC, None
    if info.size == 1 and _COUNT.search(leaf):
        return Role.COUNTER, None
    if info.shape == () and _SETTING.search(leaf):
        return Role.OTHER, None
    is_keras_slot = path.startswith("training") and leaf in ("m", "v", "vhat", "rms", "momentum")
    if owner and (owner == base or "/part_" in base or is_keras_slot):
        return Role.SLOT, owner  # Of an optimizer that was given a name.
    return role_of(path), None


def _owner(name: str, base: str, layout: Layout) -> str | None:
    """TF1 may put a scope before the variable's name, and a mangled copy of it after."""
    parts = base.split("/")
    tails = ("/".join(parts[start:]) for start in range(len(parts)))
    heads = ("/".join(parts[:end]) for end in range(len(parts) - 1, 0, -1))
    fitting = (n for n in (*tails, *heads) if n in layout and layout[n].shape == layout[name].shape)
    return next(fitting, None)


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
