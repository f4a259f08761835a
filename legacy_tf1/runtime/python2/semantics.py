"""Python 2's operators, built-in functions and methods, where Python 3's give other results."""

import builtins
import decimal
import functools
import importlib
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

_awaits_space: set[int] = set()
"""The files whose last `print` ended in a comma."""


def divide(left: Any, right: Any, in_place: bool = False) -> Any:
    """Divides as `/` did: whole numbers and arrays of them round down."""
    for owner, method, other in ((left, "__div__", right), (right, "__rdiv__", left)):
        result = getattr(owner, method)(other) if hasattr(type(owner), method) else NotImplemented
        if result is not NotImplemented:
            return result
    if _is_whole(left) and _is_whole(right):
        return operator.ifloordiv(left, right) if in_place else left // right
    return operator.itruediv(left, right) if in_place else left / right


def _is_whole(value: Any) -> bool:
    if isinstance(value, list | tuple):  # NumPy takes these for arrays.
        return all(map(_is_whole, value))
    return isinstance(value, int) or getattr(getattr(value, "dtype", 0), "kind", "f") in "iub"


def _print(*values: Any, end: str = "\n", file: Any = None, sep: str = " ") -> None:
    file = file or sys.stdout
    text = sep.join(map(_text, values))
    lead = " " if id(file) in _awaits_space and values else ""
    is_open = end == " " and not text.endswith(("\n", "\t", "\r"))
    (_awaits_space.add if is_open else _awaits_space.discard)(id(file))
    file.write(lead + text + ("" if end == " " else end))


def _text(value: Any) -> str:
    if type(value) is float:  # Twelve digits, where Python 3 has seventeen.
        return repr(float(f"{value:.12g}"))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _round(number: Any, ndigits: int = 0) -> float:
    """Rounds halves away from zero, and returns a float."""
    exact = decimal.Decimal(float(number))
    if not exact.is_finite():
        return float(number)
    step = decimal.Decimal(1).scaleb(-ndigits)
    return float(exact.quantize(step, decimal.ROUND_HALF_UP, decimal.Context(prec=1000)))


def _map(function: Any, *sequences: Iterable[Any]) -> list[Any]:
    if function is None:
        return list(sequences[0] if len(sequences) == 1 else itertools.zip_longest(*sequences))
    return list(itertools.starmap(function, itertools.zip_longest(*sequences)))


def _filter(function: Any, sequence: Iterable[Any]) -> Any:
    kept = filter(function, sequence)
    if isinstance(sequence, str):
        return "".join(kept)
    return tuple(kept) if isinstance(sequence, tuple) else list(kept)


def _sorted(
    items: Iterable[Any], cmp: Any = None, key: Any = None, reverse: bool = False
) -> list[Any]:
    if cmp is None:
        return sorted(items, key=key, reverse=reverse)
    order, key = functools.cmp_to_key(cmp), key or (lambda item: item)
    return sorted(items, key=lambda item: order(key(item)), reverse=reverse)


def _sort(items: list[Any], *arguments: Any, **keywords: Any) -> None:
    items[:] = _sorted(items, *arguments, **keywords)


def _reload(module: ModuleType) -> ModuleType:
    is_real = sys.modules.get(module.__name__) is module and module is not sys
    return importlib.reload(module) if is_real else module


def _open(name: Any, mode: str = "r", buffering: int = -1, *more: Any, **options: Any) -> Any:
    """Opens a file. Python 2 had the mode `U`, and unbuffered text."""
    buffering = 1 if buffering == 0 and "b" not in mode else buffering
    return open(name, mode.replace("U", "") or "r", buffering, *more, **options)


BUILTINS: dict[str, Any] = {
    "_lockstep_divide": divide,
    "_lockstep_print": _print,
    "apply": lambda function, arguments=(), keywords=None: function(*arguments, **keywords or {}),
    "basestring": (str, bytes),
    "buffer": memoryview,
    "cmp": lambda a, b: int(a > b) - int(a < b),
    "file": _open,
    "filter": _filter,
    "intern": sys.intern,
    "long": int,
    "map": _map,
    "open": _open,
    "range": lambda *limits: list(range(*limits)),
    "raw_input": builtins.input,
    "input": lambda prompt="": eval(builtins.input(prompt)),
    "reduce": functools.reduce,
    "reload": _reload,
    "round": _round,
    "sorted": _sorted,
    "StandardError": Exception,
    "xrange": range,
    "zip": lambda *sequences: list(zip(*sequences, strict=False)),
}

_LOST: Mapping[str, Callable[[Any], Any]] = {
    "iterkeys": lambda owner: lambda: iter(owner.keys()),
    "itervalues": lambda owner: lambda: iter(owner.values()),
    "iteritems": lambda owner: lambda: iter(owner.items()),
    "viewkeys": operator.attrgetter("keys"),
    "viewvalues": operator.attrgetter("values"),
    "viewitems": operator.attrgetter("items"),
    "has_key": operator.attrgetter("__contains__"),
    "next": operator.attrgetter("__next__"),
    "xreadlines": operator.attrgetter("__iter__"),
    "func_name": operator.attrgetter("__name__"),
}
METHODS = (*_LOST, "keys", "values", "items", "sort", "decode", "message")


def method(owner: Any, name: str) -> Any:
    """Returns an attribute as Python 2 had it."""
    if name in ("keys", "values", "items") and isinstance(owner, Mapping):
        return lambda: list(getattr(owner, name)())
    if name == "sort" and isinstance(owner, list):
        return functools.partial(_sort, owner)
    if name == "decode" and isinstance(owner, str):
        return lambda *_, **__: owner  # It was read as text already.
    if name == "message" and isinstance(owner, Exception) and not hasattr(owner, name):
        return owner.args[0] if len(owner.args) == 1 else ""
    return (
        _LOST[name](owner) if name in _LOST and not hasattr(owner, name) else getattr(owner, name)
    )
