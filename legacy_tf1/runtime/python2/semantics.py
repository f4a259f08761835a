"""Python 2's operators, built-in functions and methods, where Python 3's give other results."""

import builtins
import collections
import decimal
import functools
import importlib
import io
import itertools
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

from legacy_tf1.runtime.python2 import files, ordering, strings
from legacy_tf1.runtime.python2.ordering import Set, has_old_order, in_old_order, old_hash
from legacy_tf1.runtime.python2.strings import Bytes, as_old_strings

__all__ = ["Bytes", "Set", "as_old_strings"]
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


def print_statement(*values: Any, end: str = "\n", file: Any = None, sep: str = " ") -> None:
    file = file or sys.stdout
    line = sep.join(str(text(value)) for value in values)
    lead = " " if id(file) in _awaits_space and values else ""
    is_open = end == " " and not line.endswith(("\n", "\t", "\r"))
    (_awaits_space.add if is_open else _awaits_space.discard)(id(file))
    file.write(lead + line + ("" if end == " " else end))


class _Float(float):
    """It has twelve digits as text, where Python 3's has seventeen."""

    def __str__(self) -> str:
        return float.__format__(self, ".12")

    def __format__(self, spec: str) -> str:
        has_form = not spec or spec[-1] in "eEfFgGn%" or "." in spec
        return float.__format__(self, (spec if has_form else f"{spec}.12") or ".12")


def _shown(value: Any) -> Any:
    return (
        _Float(value)
        if type(value) is float
        else as_old_strings(value)
        if type(value) is bytes
        else value
    )


def shown(values: Any) -> Any:
    """Returns the right side of `%` for a template."""
    if type(values) is dict:
        return {key: _shown(value) for key, value in values.items()}
    return tuple(map(_shown, values)) if type(values) is tuple else _shown(values)


def text(value: Any = "") -> Any:
    return Bytes(value) if isinstance(value, bytes) else str(_shown(value))


def unicode(value: Any = "", encoding: str = "utf-8", errors: str = "strict") -> str:
    return bytes.decode(value, encoding, errors) if isinstance(value, bytes) else str(_shown(value))


def _format(template: str, *values: Any, **named: Any) -> str:
    return template.format(*map(_shown, values), **shown(named))


@functools.total_ordering
class _Least:
    def __lt__(self, other: object) -> bool:
        return other is not self


_LEAST = _Least()


def comparable(value: Any) -> Any:
    """None was less than anything else."""
    return _LEAST if value is None else value


def containing(container: Any) -> Any:
    """Returns the right side of `in`."""
    return (
        Bytes(container.encode()) if type(container) is str and container.isascii() else container
    )


def by_cmp(test: str) -> Callable[[Any, Any], Any]:
    """Returns a rich comparison for a class that has only `__cmp__`."""

    def compare(self: Any, other: Any) -> Any:
        order = self.__cmp__(other)
        return order if order is NotImplemented else getattr(operator, test)(order, 0)

    return compare


def iterable(items: Any) -> Any:
    """Returns what a loop goes over."""
    if type(items) is list or type(items) is range:
        return items
    if has_old_order(items):
        return in_old_order(items)
    is_binary = isinstance(items, io.BufferedIOBase) and not isinstance(items, files.File)
    return map(as_old_strings, items) if is_binary else items


def _over_items(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *given, **options: function(*map(iterable, given[:1]), *given[1:], **options)


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, key: Any = lambda value: value) -> Any:
        items = values if values[1:] else iterable(values[0])
        return choose(items, key=lambda value: comparable(key(value)))

    return extreme


def _hash(value: Any) -> int:
    try:
        return int.from_bytes(old_hash(value).to_bytes(8, "big"), "big", signed=True)
    except ordering.NoOrder:
        return hash(value)


def builtin(function: Any) -> Any:
    """Returns what a call of a built-in class did. The class keeps its name, for `isinstance`."""
    return _CALLED.get(id(function), function)


_CALLED = {id(kind): _over_items(kind) for kind in (list, tuple, enumerate)}
_CALLED |= {id(str): text, id(set): Set}


def _round(number: Any, ndigits: int = 0) -> float:
    """Rounds halves away from zero, and returns a float."""
    exact = decimal.Decimal(float(number))
    if not exact.is_finite():
        return float(number)
    step = decimal.Decimal(1).scaleb(-ndigits)
    return float(exact.quantize(step, decimal.ROUND_HALF_UP, decimal.Context(prec=1000)))


def _map(function: Any, *sequences: Iterable[Any]) -> list[Any]:
    sequences = tuple(map(iterable, sequences))
    if function is None:
        return list(sequences[0] if len(sequences) == 1 else itertools.zip_longest(*sequences))
    return list(itertools.starmap(function, itertools.zip_longest(*sequences)))


def _filter(function: Any, sequence: Iterable[Any]) -> Any:
    kept = filter(function, iterable(sequence))
    if isinstance(sequence, str | bytes):
        return sequence[:0].join(kept)
    return tuple(kept) if isinstance(sequence, tuple) else list(kept)


def _sorted(
    items: Iterable[Any], cmp: Any = None, key: Any = None, reverse: bool = False
) -> list[Any]:
    order, key = functools.cmp_to_key(cmp) if cmp else comparable, key or (lambda item: item)
    return sorted(iterable(items), key=lambda item: order(key(item)), reverse=reverse)


def _sort(items: list[Any], *arguments: Any, **keywords: Any) -> None:
    items[:] = _sorted(items, *arguments, **keywords)


def _reload(module: ModuleType) -> ModuleType:
    is_real = sys.modules.get(module.__name__) is module and module is not sys
    return importlib.reload(module) if is_real else module


BUILTINS: dict[str, Any] = {
    "apply": lambda function, arguments=(), keywords=None: function(*arguments, **keywords or {}),
    "basestring": (str, bytes),
    "buffer": memoryview,
    "chr": lambda code: strings.narrowed(bytes([code])),
    "cmp": lambda a, b: int(comparable(a) > comparable(b)) - int(comparable(a) < comparable(b)),
    "file": files.open_file,
    "filter": _filter,
    "hash": _hash,
    "iter": _over_items(iter),
    "intern": sys.intern,
    "long": int,
    "map": _map,
    "max": _extreme(max),
    "min": _extreme(min),
    "open": files.open_file,
    "range": lambda *limits: list(range(*limits)),
    "raw_input": builtins.input,
    "input": lambda prompt="": eval(builtins.input(prompt)),
    "reduce": functools.reduce,
    "reload": _reload,
    "round": _round,
    "sorted": _sorted,
    "StandardError": Exception,
    "unichr": chr,
    "unicode": str,
    "xrange": range,
    "zip": lambda *sequences: list(zip(*map(iterable, sequences), strict=False)),
}

_LOST: Mapping[str, Callable[[Any], Any]] = {
    "iterkeys": lambda owner: lambda: iter(method(owner, "keys")()),
    "itervalues": lambda owner: lambda: iter(method(owner, "values")()),
    "iteritems": lambda owner: lambda: iter(method(owner, "items")()),
    "viewkeys": operator.attrgetter("keys"),
    "viewvalues": operator.attrgetter("values"),
    "viewitems": operator.attrgetter("items"),
    "has_key": operator.attrgetter("__contains__"),
    "next": operator.attrgetter("__next__"),
    "xreadlines": operator.attrgetter("__iter__"),
    "func_name": operator.attrgetter("__name__"),
}
_OF_TEXT = ("join", "split", "replace", "strip", "startswith", "endswith", "find", "count")
_REMOVING = {"pop", "popitem", "clear"}
_OF_DICTS = ("keys", "values", "items", "most_common")
_OF_FILES = ("read", "readline", "getvalue")
METHODS = {*_REMOVING, *_LOST, *_OF_TEXT, *_OF_DICTS, *_OF_FILES, *strings.PATTERN_METHODS}
METHODS |= {"sort", "encode", "decode", "format", "message", "write"}


def method(owner: Any, name: str) -> Any:
    """Returns an attribute as Python 2 had it."""
    if isinstance(owner, str):
        if name in _OF_TEXT:
            return _over_items(strings.text_method(owner, name))
        if name in ("encode", "decode"):
            return strings.recoding(owner, name)
        return functools.partial(_format, owner) if name == "format" else getattr(owner, name)
    if name in _REMOVING and type(owner) in (dict, collections.Counter, collections.defaultdict):
        return functools.partial(_removing, owner, name)
    if name in _OF_DICTS and isinstance(owner, Mapping):
        return _dict_method(owner, name)
    if name in strings.PATTERN_METHODS and (owner is re or isinstance(owner, re.Pattern)):
        return strings.pattern_method(owner, name)
    if name in _OF_FILES and isinstance(owner, files.File):
        return lambda *size: owner.as_read(getattr(owner, name)(*size))
    if name == "write" and isinstance(owner, io.TextIOBase):
        return lambda content: owner.write(strings.text_of(content))
    if name == "join" and owner is os.path:
        return files.join_path
    if name == "sort" and isinstance(owner, list):
        return functools.partial(_sort, owner)
    if name == "message" and isinstance(owner, Exception) and not hasattr(owner, name):
        return owner.args[0] if len(owner.args) == 1 else ""
    if name in _LOST and not hasattr(owner, name):
        return _LOST[name](owner)
    return getattr(owner, name)


class Deleting:
    """Stands for the owner in `del owner[key]`."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __delitem__(self, key: Any) -> None:
        ordering.note_removal(self._owner, key)
        del self._owner[key]


def _removing(owner: dict[Any, Any], name: str, *arguments: Any) -> Any:
    if name == "popitem":
        if not owner:
            raise KeyError("popitem(): dictionary is empty")
        key = in_old_order(owner)[0]
        return key, _removing(owner, "pop", key)
    if name == "clear":
        ordering.note_clearing(owner)
    else:
        ordering.note_removal(owner, arguments[0])
    return getattr(owner, name)(*arguments)


def _dict_method(owner: Any, name: str) -> Any:
    if not has_old_order(owner):
        found = getattr(owner, name)
        return found if name == "most_common" else lambda: list(found())

    def ordered(*arguments: Any, **keywords: Any) -> list[Any]:
        kind = collections.Counter if name == "most_common" else dict
        copy = kind({key: dict.__getitem__(owner, key) for key in in_old_order(owner)})
        return list(getattr(copy, name)(*arguments, **keywords))

    is_inherited = getattr(type(owner), name) is getattr(collections.Counter, name)
    return ordered if is_inherited else getattr(owner, name)
