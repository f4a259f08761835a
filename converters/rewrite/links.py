"""Where a step gets a value: from a block, from an input, or from what all steps share."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from converters.rewrite.blocks import Block


class Instance(NamedTuple):
    """A block in one call of its builder."""

    frame: int
    block: Block


class Output(NamedTuple):
    instance: Instance
    symbol: str
    suffix: str = ""
    """The subscripts that lead to a part of it."""


class Input(NamedTuple):
    root: int
    """The value that was declared as a whole."""
    suffix: str = ""


class Fixed(NamedTuple):
    """Something that is the same in all steps, as a builder's symbol holds it."""

    frame: int
    symbol: str


class Gathered(NamedTuple):
    kind: str
    parts: tuple[tuple[Any, Any], ...]


Link = Output | Input | Fixed | Gathered | str
"""A string is a literal."""


def flattened(links: Iterable[Link]) -> Iterator[Link]:
    for link in links:
        yield from (
            flattened(part for _, part in link.parts) if isinstance(link, Gathered) else [link]
        )


def instances_in(links: Iterable[Link]) -> list[Instance]:
    return [link.instance for link in flattened(links) if isinstance(link, Output)]
