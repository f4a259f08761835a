"""The order in which Python 2.7 went through a dict or a set: that of its hash table's slots.

The table is rebuilt from the keys in the order of their insertion. Vocabularies depend on it, and
so do the checkpoints that were trained with them.
"""

import collections
import contextlib
import functools
import itertools
import math
import numbers
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from legacy_tf1.runtime.python2.strings import raw_of

_MASK = 2**64 - 1
_SMALLEST_TABLE = 8
_MOST_UNSIZED_KEYS = 5
_REMOVED = object()
_literals: dict[tuple[Any, ...], list[tuple[Any, ...]]] = collections.defaultdict(list)
"""The keys of each large dict literal, by its first few. Its table was made large beforehand."""


class NoOrder(Exception):
    """A key was hashed by its address, so that Python 2 had no fixed order either."""


@functools.lru_cache(2**20, typed=True)
def old_hash(key: Any) -> int:
    """Returns the hash as an unsigned number of 64 bits."""
    if isinstance(key, str | bytes):
        codes = raw_of(key) if isinstance(key, bytes) else [*map(ord, key)]
        value = codes[0] << 7 if codes else 0
        for code in codes:
            value = (1000003 * value & _MASK) ^ code
        value ^= len(codes)
    elif isinstance(key, tuple):
        value, factor = 0x345678, 1000003
        for place, item in enumerate(key, 1):
            value = (value ^ old_hash(item)) * factor & _MASK
            factor += 82520 + 2 * (len(key) - place)
        value += 97531
    elif isinstance(key, numbers.Integral) or (isinstance(key, float) and key.is_integer()):
        value = int(key)
    elif isinstance(key, float) and math.isfinite(key):
        fraction, exponent = math.frexp(key)
        rest, whole = math.modf(fraction * 2**31)
        value = int(whole) + int(rest * 2**31) + (exponent << 15)
    else:
        raise NoOrder
    return min(value & _MASK, _MASK - 1)  # -1 was kept for errors.


class _Table:
    def __init__(self, size: int = _SMALLEST_TABLE) -> None:
        self._size, self._slots = size, dict[int, Any]()
        self.slot_of: dict[Any, int] = {}

    def keys(self) -> list[Any]:
        return sorted(self.slot_of, key=self.slot_of.__getitem__)

    def add_each(self, keys: Iterable[Any]) -> None:
        for key in (key for key in keys if key not in self.slot_of):
            self._place(key)
            if 3 * len(self._slots) >= 2 * self._size:
                count = len(self.slot_of)
                self._grow_beyond(count * (2 if count > 50_000 else 4))

    def merge(self, keys: Collection[Any]) -> None:
        """Adds another table's keys, for which room is made first."""
        if 3 * (len(self._slots) + len(keys)) >= 2 * self._size:
            self._grow_beyond(2 * (len(self.slot_of) + len(keys)))
        for key in (key for key in keys if key not in self.slot_of):
            self._place(key)

    def remove(self, key: Any) -> None:
        """The slot counts as filled until the table grows, or a new key takes it."""
        if key in self.slot_of:
            self._slots[self.slot_of.pop(key)] = _REMOVED

    def _place(self, key: Any) -> None:
        perturbation = probe = old_hash(key)
        probe %= self._size
        while self._slots.get(probe % self._size, _REMOVED) is not _REMOVED:
            probe, perturbation = 5 * probe + perturbation + 1, perturbation >> 5
        self._slots[probe % self._size] = key
        self.slot_of[key] = probe % self._size

    def _grow_beyond(self, count: int) -> None:
        keys, self._slots = self.keys(), {}
        self._size = max(_SMALLEST_TABLE, 1 << count.bit_length())
        for key in keys:
            self._place(key)


class _Thinned(dict[int, tuple[dict[Any, Any], _Table]]):
    """By `id`, each dict that has lost a key, with its table, which its keys no longer tell."""

    _limit = 0

    def table_of(self, owner: dict[Any, Any]) -> _Table:
        if id(owner) not in self:
            self._forget_unused()
            self[id(owner)] = owner, _filled_with(list(owner))
        return self[id(owner)][1]

    def _forget_unused(self) -> None:
        """A dict takes no weak reference. An unused one is held by its entry and by this call."""
        if len(self) > self._limit:
            for unused in [place for place, entry in self.items() if sys.getrefcount(entry[0]) < 3]:
                del self[unused]
            self._limit = 2 * len(self)


_thinned = _Thinned()


def note_removal(owner: Any, key: Any) -> None:
    """Is called before a key leaves a dict."""
    if isinstance(owner, dict) and has_old_order(owner) and key in owner:
        with contextlib.suppress(NoOrder):
            table = _thinned.table_of(owner)
            if added := max(len(owner) - len(table.slot_of), 0):
                table.add_each(reversed(list(itertools.islice(reversed(owner), added))))
            table.remove(key)


def note_literal(keys: tuple[Any, ...]) -> None:
    if len(keys) > _MOST_UNSIZED_KEYS:
        _literals[keys[:_MOST_UNSIZED_KEYS]].append(keys)


def has_old_order(value: Any) -> bool:
    is_dict = isinstance(value, dict) and not isinstance(value, collections.OrderedDict)
    return (is_dict and type(value).__iter__ is dict.__iter__) or type(value) in (set, frozenset)


def in_old_order(keys: Collection[Any]) -> list[Any]:
    """Returns the keys of a dict, or of a set that a library made."""
    given = list(keys)
    try:
        if not isinstance(keys, dict):
            given.sort(key=old_hash)  # Its history is lost, and this at least repeats.
        if id(keys) not in _thinned:
            return _filled_with(given).keys()
        table = _thinned[id(keys)][1]
        for key in table.slot_of.keys() - given:  # A library has removed it.
            table.remove(key)
        table.add_each(given)
    except NoOrder:
        return list(keys)
    return table.keys()


def _filled_with(keys: list[Any]) -> _Table:
    known = _literals.get(tuple(keys[:_MOST_UNSIZED_KEYS]), ())
    sizes = (1 << len(k).bit_length() for k in known if tuple(keys[: len(k)]) == k)
    table = _Table(next(sizes, _SMALLEST_TABLE))
    table.add_each(keys)
    return table


def note_clearing(owner: Any) -> None:
    _thinned.pop(id(owner), None)


class Set(set[Any]):
    """A set that remembers how it was filled, which Python 3's does not."""

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self._history: list[tuple[bool, list[Any]]] = []
        """Each batch of keys that came in, and whether it was another table's."""
        self._table = _Table()
        self.update(items)

    def __iter__(self) -> Iterator[Any]:
        try:
            for is_merge, keys in self._history:
                (self._table.merge if is_merge else self._table.add_each)(keys)
        except NoOrder:
            return super().__iter__()
        self._history.clear()
        return iter([key for key in self._table.keys() if key in self])  # noqa: SIM118

    def __repr__(self) -> str:
        return f"set({list(self)})"

    def __reduce__(self) -> Any:
        return set, (list(self),)

    def __deepcopy__(self, memo: Any) -> "Set":
        return Set(list(self))

    def add(self, key: Any) -> None:
        if key not in self:
            super().add(key)
            self._history.append((False, [key]))

    def update(self, *others: Iterable[Any]) -> None:
        for other in others:
            keys = in_old_order(other) if has_old_order(other) else list(dict.fromkeys(iter(other)))  # type: ignore[arg-type]
            super().update(keys)
            self._history.append((isinstance(other, set | frozenset) or type(other) is dict, keys))

    def pop(self) -> Any:
        if not self:
            raise KeyError("pop from an empty set")
        self.remove(key := next(iter(self)))
        return key

    def copy(self) -> "Set":
        return Set(self)

    def union(self, *others: Iterable[Any]) -> "Set":
        joined = Set(self)
        joined.update(*others)
        return joined

    def difference(self, *others: Iterable[Any]) -> "Set":
        unwanted = set().union(*others)
        return Set([key for key in self if key not in unwanted])

    def intersection(self, *others: Iterable[Any]) -> "Set":
        common = self
        for other in others:
            is_larger = isinstance(other, set | frozenset) and len(other) > len(common)
            walked, tested = (common, other) if is_larger else (other, common)
            common = Set([key for key in walked if key in tested])
        return common if others else Set(self)

    def symmetric_difference(self, other: Iterable[Any]) -> "Set":
        toggled, common = Set(other), set.intersection(self, other)
        toggled.update(list(self))
        toggled.difference_update(common)
        return toggled

    def symmetric_difference_update(self, other: Iterable[Any]) -> None:
        keys: Sequence[Any] = list(other)
        common = set.intersection(self, keys)
        self.update(keys)
        self.difference_update(common)

    def __ior__(self, other: Any) -> "Set":  # type: ignore[misc]
        self.update(other)
        return self

    def __ixor__(self, other: Any) -> "Set":  # type: ignore[misc]
        self.symmetric_difference_update(other)
        return self

    __or__, __sub__, __and__, __xor__ = union, difference, intersection, symmetric_difference
