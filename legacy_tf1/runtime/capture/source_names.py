"""Finds what a script calls the tensors and ops that it runs."""

import linecache
import re
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.importing import is_library

_KEY = re.compile(r"""\s*["'](\w+)["']\s*:""")
_TARGETS = re.compile(r"\s*([\w.]+(?:\s*,\s*[\w.]+)*)\s*=(?!=)")


def names_in(frames: Sequence[FrameType]) -> dict[frozenset[str], str]:
    """Returns the name of each tensor, op, or list of them that these frames can see."""
    names: dict[frozenset[str], str] = {}
    for name, value in _bindings(frames):
        items = value if type(value) in (list, tuple) else [value]
        are_parts = (issubclass(type(item), tf.Tensor | tf.Operation) for item in items)
        if items and all(are_parts):
            names.setdefault(frozenset(item.name for item in items), name)
    return names


def name_where_made(tensor: Any) -> str | None:
    """Returns `labels` for `self.labels = tf.placeholder(…)`, or for `x, labels = get_next()`."""
    if tensor.op.type.startswith("Variable"):
        return None  # It is often made on the way, and has a name of its own.
    frames = [frame for frame in tensor.op.traceback if not is_library(frame.filename)]
    line = linecache.getline(frames[-1].filename, frames[-1].lineno) if frames else ""
    found = None if ";" in line else _TARGETS.match(line) or _KEY.match(line)
    targets = found[1].split(",") if found else []
    is_clear = len(targets) == len(tensor.op.outputs)
    return targets[tensor.value_index].strip().rpartition(".")[2] if is_clear else None


def is_users_object(value: object) -> bool:
    module = sys.modules.get(type(value).__module__)
    file = getattr(module, "__dict__", {}).get("__file__")
    return bool(file) and not is_library(str(file)) and hasattr(value, "__dict__")


def _bindings(frames: Sequence[FrameType]) -> Iterator[tuple[str, Any]]:
    """Yields attributes first and outer frames next, since a parameter's name says least."""
    scopes = [dict(frame.f_locals) for frame in reversed(frames)]
    scopes += [dict(frame.f_globals) for frame in frames[:1]]
    owners = (value for scope in scopes for value in scope.values() if is_users_object(value))
    for scope in (*map(vars, owners), *scopes):
        yield from ((name, value) for name, value in list(scope.items()) if isinstance(name, str))
