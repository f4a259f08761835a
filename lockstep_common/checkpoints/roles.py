"""The one source of what a checkpoint's tensor is for, as far as names and shapes tell."""

import enum
import re

from lockstep_common.checkpoints.names import path_of_key
from lockstep_common.optimizers import OPTIMIZERS, UNPORTED, slot_suffixes
from lockstep_common.tensors import Layout


class Role(enum.Enum):
    WEIGHT = "weight"
    STATISTIC = "moving statistic"
    SLOT = "optimizer slot"
    POWER = "Adam power"
    SHADOW = "averaged shadow"
    COUNTER = "counter"
    OTHER = "other value"
    """A switch, a string, a rate or a metric. A name alone does not tell."""

    @property
    def is_model(self) -> bool:
        """Returns whether inference needs it. Everything else is the state of training."""
        return self in (Role.WEIGHT, Role.STATISTIC)

    @property
    def is_optimizer_state(self) -> bool:
        return self in (Role.SLOT, Role.POWER, Role.COUNTER)


# Captures the variable, the optimizer and the slot's name in an object-based checkpoint.
OBJECT_SLOT = re.compile(r"(.+)/\.OPTIMIZER_SLOT/([^/]+(?:/[^/]+)*)/([^/]+)")


_SUFFIXES = [*UNPORTED, *(suffix for kind in OPTIMIZERS for suffix in slot_suffixes(kind))]
KNOWN_SLOT = re.compile(rf"({'|'.join(_SUFFIXES)})(_\d+)?")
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


def role_of(name: str) -> Role:
    """Returns the role that a name alone suggests."""
    scope, _, leaf = name.rpartition("/")
    if OBJECT_SLOT.fullmatch(name) or (scope and KNOWN_SLOT.fullmatch(leaf)):
        return Role.SLOT
    if _POWER.fullmatch(leaf):
        return Role.POWER
    if _SHADOW.fullmatch(leaf):
        return Role.SHADOW
    if _STATISTIC.search(name):
        return Role.STATISTIC
    return Role.COUNTER if leaf == "global_step" else Role.WEIGHT


def owner_of(name: str) -> str:
    """Returns the variable that a slot or shadow belongs to. Any other name is its own owner."""
    return name.rpartition("/")[0] if role_of(name) in (Role.SLOT, Role.SHADOW) else name


def classify(name: str, layout: Layout) -> tuple[Role, str | None]:
    """Returns `role_of(name)` corrected by types and shapes, and the owner of a slot or shadow."""
    info, path = layout[name], path_of_key(name)
    role, (base, _, leaf) = role_of(path), path.rpartition("/")
    if match := OBJECT_SLOT.fullmatch(path):
        variable = match[1] + name.removeprefix(path)
        return role, variable if variable in layout else None
    if not any(word in info.dtype for word in ("float", "complex")):
        return Role.COUNTER if "int" in info.dtype and info.size <= 2 else Role.OTHER, None
    owner = _owner(name, base, layout) if path == name else None
    if role is Role.SHADOW and not owner and info.size > 1 and leaf != "biased":
        return Role.STATISTIC, None  # It averages no variable, as in a hand-made batch norm.
    if role is not Role.WEIGHT:
        return role, owner if role in (Role.SLOT, Role.SHADOW) else None
    if info.size == 1 and _COUNT.search(leaf):
        return Role.COUNTER, None
    if info.shape == () and _SETTING.search(leaf):
        return Role.OTHER, None
    is_keras_slot = path.startswith("training") and leaf in ("m", "v", "vhat", "rms", "momentum")
    if owner and (owner == base or "/part_" in base or is_keras_slot):
        return Role.SLOT, owner  # Of an optimizer that was given a name.
    return role, None


def _owner(name: str, base: str, layout: Layout) -> str | None:
    """Finds the variable that a slot or shadow is named after.

    TF1 may put a scope before the variable's name, and a mangled copy of it after.
    """
    parts = base.split("/")
    tails = ("/".join(parts[start:]) for start in range(len(parts)))
    heads = ("/".join(parts[:end]) for end in range(len(parts) - 1, 0, -1))
    fitting = (n for n in (*tails, *heads) if n in layout and layout[n].shape == layout[name].shape)
    return next(fitting, None)
