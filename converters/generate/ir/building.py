"""Makes constants and calls, and finds patterns among nodes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from converters.generate.ir.nodes import LibraryCall, MethodCall, Op, Operand
from converters.generate.ir.structure import Block, Const, Node, Value
from converters.graphs.patterns import Captures, Pattern

Rule = Callable[[Any], Value | None]
"""Returns what replaces a node's first result, or None to leave it."""


class AsTensor(NamedTuple):
    """Marks an argument for which a Python number or list would not do."""

    value: Value


def constant(value: Any, dtype: Any = None) -> Value:
    array = np.asarray(value, dtype)
    name = "string" if array.dtype.kind in "OS" else array.dtype.name
    return Const(array).typed(name, array.shape).value


def library_call(
    place: Node, function: str, *arguments: Any, stem: str = "", **keywords: Any
) -> Value:
    """Makes a call in a node's place. An argument is a `Value`, an `AsTensor` or a Python value."""
    return _call(LibraryCall(function, stem=stem), place, [], arguments, keywords)


def method_call(place: Node, receiver: Value, name: str, *arguments: Any, stem: str = "") -> Value:
    return _call(MethodCall(name, stem=stem), place, [receiver], arguments, {})


def _call(
    call: LibraryCall,
    place: Node,
    inputs: list[Value],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Value:
    def taken_in(argument: Any) -> Any:
        if not isinstance(argument, Value | AsTensor):
            return argument
        inputs.append(argument.value if isinstance(argument, AsTensor) else argument)
        return Operand(len(inputs) - 1, isinstance(argument, AsTensor))

    call.arguments = tuple(map(taken_in, arguments))
    call.keywords = {name: taken_in(argument) for name, argument in keywords.items()}
    return place.derive(call, *inputs).value


def apply_rules(body: Block, rules: Mapping[str, Sequence[Rule]]) -> None:
    """Replaces each node by what the first fitting rule for its type gives."""
    for node in body.nodes():
        for rule in rules.get(node.type, ()):
            if (replacement := rule(node)) is not None:
                node.value.replace_all_uses_with(replacement)
                break


def ops_in(body: Block) -> list[Op]:
    return [node for node in body.nodes() if isinstance(node, Op)]


def number_of(value: Value) -> float | None:
    """Returns a constant scalar, with as few digits as its type needs."""
    array = value.array
    is_number = array is not None and array.shape == () and array.dtype.kind in "fiu"
    return float(str(array)) if is_number else None


def is_filled_with(value: Value, number: float) -> bool:
    return value.array is not None and value.array.size > 0 and bool(np.all(value.array == number))


def rounded(number: float) -> float:
    """Returns the short decimal that a float32 result such as 1 - 0.9 stands for."""
    candidates = (float(f"{number:.{digits}g}") for digits in range(1, 8))
    return next((short for short in candidates if abs(short - number) < 6e-8), number)


class _Flow:
    """Lets the patterns that read graphs read nodes too."""

    def origin(self, tensor: Value, through: frozenset[str]) -> Value:
        return tensor

    def producer(self, tensor: Value) -> Node:
        return tensor.node

    def number(self, tensor: Value) -> float | None:
        return number_of(tensor)


def match(value: Node | Value, *patterns: Pattern) -> Captures | None:
    """Returns the named parts of the first pattern that fits."""
    value = value if isinstance(value, Value) else value.value
    found = (pattern.match(_Flow(), value) for pattern in patterns)
    return next((parts for parts in found if parts is not None), None)
