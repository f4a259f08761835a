"""Functions that Python 3's standard library has removed or narrowed."""

import collections
import importlib
import inspect
import random
import sys
from collections.abc import Mapping, Set
from typing import Any

ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")


def sample(population: Any, k: int) -> list[Any]:
    """Samples from a set or a dictionary too."""
    return random.sample(
        tuple(population) if isinstance(population, Set | Mapping) else population, k
    )


def getargspec(function: Any) -> ArgSpec:
    return ArgSpec(*inspect.getfullargspec(function)[:4])


def strtobool(text: str) -> int:
    words = ("n", "no", "f", "false", "off", "0", "y", "yes", "t", "true", "on", "1")
    if text.lower() not in words:
        raise ValueError(f"invalid truth value {text!r}")
    return words.index(text.lower()) // 6


def import_module(name: str, package: str | None = None) -> Any:
    """Imports as the caller's own `import` statement would."""
    if name.startswith("."):
        return importlib.import_module(name, package)
    caller = {**sys._getframe(1).f_globals, "__package__": None}
    return __import__(name, caller, None, ["__name__"])
