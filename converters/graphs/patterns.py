"""Describes a cluster of ops as a tree with named parts, and finds it in a graph."""

import dataclasses
import itertools
from typing import Any, Protocol

from converters.graphs import op_types

Captures = dict[str, Any]
"""The tensor that each named part stands for."""
_COMMUTATIVE = op_types.ADDITIONS | {"Mul", "Maximum", "Minimum", "SquaredDifference"}


class Flow(Protocol):
    """What a pattern needs of a graph. A producer has a `type` and `inputs`."""

    def origin(self, tensor: Any, through: frozenset[str]) -> Any: ...

    def producer(self, tensor: Any) -> Any: ...

    def number(self, tensor: Any) -> float | None: ...


@dataclasses.dataclass(frozen=True)
class Pattern:
    """Matches a tensor. A name that occurs twice must stand for the same tensor both times."""

    types: frozenset[str] = frozenset()
    """The ops that may produce it. Empty allows any."""
    inputs: tuple["Pattern", ...] = ()
    name: str = ""
    is_number: bool = False

    def match(
        self,
        flow: Flow,
        tensor: Any,
        found: Captures | None = None,
        through: frozenset[str] = op_types.TRANSPARENT,
    ) -> Captures | None:
        """Returns the named parts, or None. The `through` types are looked through."""
        tensor, found = flow.origin(tensor, through), found or {}
        op = flow.producer(tensor)
        if (self.types and op.type not in self.types) or found.get(self.name, tensor) != tensor:
            return None
        if self.is_number and flow.number(tensor) is None:
            return None
        found = found | {self.name: tensor} if self.name else found
        orders = itertools.permutations(op.inputs) if op.type in _COMMUTATIVE else [op.inputs]
        for order in orders:
            captured: Captures | None = found
            for pattern, source in zip(self.inputs, order, strict=False):
                if captured is not None:
                    captured = pattern.match(flow, source, captured, through)
            if captured is not None:
                return captured
        return None


def made_by(types: str | frozenset[str], *inputs: Pattern, name: str = "") -> Pattern:
    return Pattern(frozenset([types]) if isinstance(types, str) else types, inputs, name)


def anything(name: str = "") -> Pattern:
    return Pattern(name=name)


def number(name: str) -> Pattern:
    return Pattern(name=name, is_number=True)


def variable(name: str) -> Pattern:
    """Matches a variable in a graph, and a read of one in the generator's IR."""
    return Pattern(op_types.VARIABLES | {"Read"}, name=name)
