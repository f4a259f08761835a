"""Decides which stretch of a block each `GradientTape` records."""

import dataclasses
from collections.abc import Sequence

from converters.generate.program import Block, Node, Value


@dataclasses.dataclass
class Zone:
    """The first and the last place in the block's order that a tape must see."""

    gradient: Node
    start: int
    end: int


def tensor_sources(gradient: Node) -> list[Value]:
    """Returns what a gradient is taken for, other than variables."""
    count = sum(not isinstance(key, str) for key in gradient.attrs["keys"])
    return gradient.inputs[gradient.attrs["given"] :][:count]


def zones_of(block: Block, ordered: Sequence[Node], snapshots: set[Node]) -> list[Zone]:
    """Returns zones that either nest or lie apart, outer ones first."""
    place = {node: index for index, node in enumerate(ordered)}
    zones = []
    for gradient in (node for node in ordered if node.type == "Gradient"):
        sources, keys = set(tensor_sources(gradient)), gradient.attrs["keys"]
        variables = {key for key in keys if isinstance(key, str)}
        reached: set[Node] = set()
        for node in Block(results=gradient.inputs[: gradient.attrs["targets"]]).nodes():
            is_held = node in snapshots and Value(node).variable in variables
            needs = (
                v in sources or v.node in reached or v.variable in variables for v in node.needs()
            )
            reached |= {node} if is_held or any(needs) else set()
        places = [place[n] for n in map(block.member_for, reached) if n in place]
        last = max(places, default=place[gradient] - 1)
        zones.append(Zone(gradient, min(places, default=last), last))
    zones.sort(key=lambda zone: (-zone.end, zone.start, -place[zone.gradient]))
    for index in reversed(range(len(zones))):
        for inner in zones[index + 1 :]:
            if inner.start < zones[index].start <= inner.end:
                zones[index].start = inner.start
    return sorted(zones, key=lambda zone: (zone.start, -zone.end))
