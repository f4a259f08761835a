"""What a TF1 name says about its tensor, and the key that the name has in a TF2 checkpoint."""

import enum
import re

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
NAME_MAP_EDGE = "tf1"
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"

_SLOT = re.compile(r"/(Adam|Momentum|RMSProp|Adagrad|Adadelta|Ftrl)(_\d+)?$")
_POWER = re.compile(r"(^|/)beta[12]_power(_\d+)?$")
_SHADOW = re.compile(r"/ExponentialMovingAverage$")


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
        """Whether inference needs it. Everything else is the state of training."""
        return self in (Role.WEIGHT, Role.STATISTIC)


def role_of(name: str) -> Role:
    if _SLOT.search(name):
        return Role.SLOT
    if _POWER.search(name):
        return Role.POWER
    if _SHADOW.search(name):
        return Role.SHADOW
    if name.endswith(("/moving_mean", "/moving_variance")):
        return Role.STATISTIC
    return Role.COUNTER if name.rpartition("/")[2] == "global_step" else Role.WEIGHT


def optimizer_of(name: str) -> str | None:
    match = _SLOT.search(name)
    return match[1] if match else None


def owner_of(name: str) -> str:
    """The variable that a slot or shadow belongs to; any other name is its own owner."""
    return _SHADOW.sub("", _SLOT.sub("", name))


def object_key(name: str) -> str:
    """Where an object-based checkpoint of ours stores the tensor with this TF1 name."""
    return f"{NAME_MAP_EDGE}/{name.replace('.', '..').replace('/', '.S')}{_VALUE}"


def path_of_key(key: str) -> str:
    """The path of attributes that leads to a variable of anyone's object-based checkpoint."""
    return key.removesuffix(_VALUE)


def name_of_key(key: str) -> str | None:
    """The inverse of `object_key`, or None for a key outside the name map."""
    match = re.fullmatch(rf"{NAME_MAP_EDGE}/([^/]+){re.escape(_VALUE)}", key)
    return match and re.sub(r"\.(.)", lambda m: "/" if m[1] == "S" else m[1], match[1])
