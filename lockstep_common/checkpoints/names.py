"""The key that a TF1 name has in one of our object-based checkpoints, and the way back."""

import re

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
NAME_MAP_EDGE = "tf1"
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def object_key(name: str) -> str:
    """Returns where an object-based checkpoint of ours stores the tensor with this TF1 name."""
    return f"{NAME_MAP_EDGE}/{name.replace('.', '..').replace('/', '.S')}{_VALUE}"


def path_of_key(key: str) -> str:
    """Returns the path of attributes that leads to a variable of anyone's object-based
    checkpoint.
    """
    return key.removesuffix(_VALUE)


def name_of_key(key: str) -> str | None:
    """Inverts `object_key`. Returns None for a key outside the name map."""
    match = re.fullmatch(rf"{NAME_MAP_EDGE}/([^/]+){re.escape(_VALUE)}", key)
    return match and re.sub(r"\.(.)", lambda m: "/" if m[1] == "S" else m[1], match[1])
