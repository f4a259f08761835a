"""Decides which stretch of a block each `GradientTape` records."""

import dataclasses
from collections.abc import Sequence

from converters.generate.ir.nodes import Gradient
from converters.generate.ir.structure import Block, Node, needed_by


@dataclasses.dataclass
class Zone:
    """The first and the last place in the block's order that a tape must see."""

    gradient: Gradient
    start: int
    end: int


def zones_of(block: Block, ordered: Sequence[Node], snapshots: set[Node]) -> list[Zone]:
    """Returns zones that either nest or lie apart, outer ones first."""
    place = {node: index for index, node in enumerate(ordered)}
    zones = []
    for gradient in (node for node in ordered if isinstance(node, Gradient)):
        tensors, variables = set(gradient.tensors), set(gradient.keys)
        reached: set[Node] = set()
        for node in needed_by(gradient.targets):
            is_held = node in snapshots and node.value.variable in variables
            needs = node.dependencies()
            if is_held or any(
                v in tensors or v.node in reached or v.variable in variables for v in needs
            ):
                reached.add(node)
        places = [place[n] for n in map(block.ancestor_of, reached) if n in place]
        last = max(places, default=place[gradient] - 1)
        zones.append(Zone(gradient, min(places, default=last), last))
    zones.sort(key=lambda zone: (-zone.end, zone.start, -place[zone.gradient]))
    for index in reversed(range(len(zones))):
        for inner in zones[index + 1 :]:
            if inner.start < zones[index].start <= inner.end:
                zones[index].start = inner.start
    return sorted(zones, key=lambda zone: (zone.start, -zone.end))
