"""Puts a block's nodes in an order in which each read sees the writes that it saw in the graph."""

import collections
import heapq
from collections.abc import Iterable, Iterator

from converters.generate.ir.nodes import is_plain_write
from converters.generate.ir.structure import Block, Node, Read, UnsupportedPattern


class Writers:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self._of: dict[str, list[tuple[int, Node]]] = collections.defaultdict(list)
        for node in nodes:
            for variable, version in node.writes.items():
                self._of[variable].append((version, node))
        for writes in self._of.values():
            writes.sort(key=lambda write: write[0])

    def before(self, read: Node) -> list[Node]:
        """Returns the write whose result a `Read` has, if there is one."""
        if not isinstance(read, Read):
            return []
        return [node for version, node in self._of[read.variable] if version <= read.version][-1:]

    def after(self, read: Node) -> list[Node]:
        """Returns the write that ends the value which a `Read` has, if there is one."""
        if not isinstance(read, Read) or read.version < 0:
            return []
        return [node for version, node in self._of[read.variable] if version > read.version][:1]

    def preceding(self, write: Node) -> Iterator[Node]:
        """Yields, for each variable that a node writes, the write before its own."""
        for variable, version in write.writes.items():
            yield from [other for number, other in self._of[variable] if number < version][-1:]


def in_order(block: Block, nodes: list[Node], writers: Writers) -> list[Node]:
    """Returns the block's own nodes, given all that it needs. Writes wait as long as they can."""
    waits: dict[Node, set[Node]] = {node: set() for node in nodes if node.block is block}
    for earlier, later in _constraints(nodes, writers):
        first, second = block.ancestor_of(earlier), block.ancestor_of(later)
        if first in waits and second in waits and first is not second:
            waits[second].add(first)
    followers = collections.defaultdict(list)
    for node, others in waits.items():
        for other in others:
            followers[other].append(node)
    keys = {
        node: (is_plain_write(node), node.order, place, node) for place, node in enumerate(waits)
    }
    ready = sorted(keys[node] for node, others in waits.items() if not others)
    ordered = []
    while ready:
        ordered.append(node := heapq.heappop(ready)[-1])
        for follower in followers[node]:
            waits[follower].discard(node)
            if not waits[follower]:
                heapq.heappush(ready, keys[follower])
    if len(ordered) < len(waits):
        stuck = next(node for node in waits if waits[node])
        raise UnsupportedPattern(f"{stuck.label} needs a variable's value from before a write")
    return ordered


def _constraints(nodes: list[Node], writers: Writers) -> Iterator[tuple[Node, Node]]:
    for node in nodes:
        yield from ((value.node, node) for value in node.dependencies())
        for read in (node, *(value.node for value in node.reads)):
            yield from ((write, node) for write in writers.before(read))
            yield from ((node, write) for write in writers.after(read))
        yield from ((write, node) for write in writers.preceding(node))
