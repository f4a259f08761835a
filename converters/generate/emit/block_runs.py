"""Finds the calls of a list's blocks that follow one another, and so become one `for` loop."""

import dataclasses
from collections.abc import Collection, Sequence

from converters.generate.emit.method_text import MethodText
from converters.generate.emit.tapes import Zone
from converters.generate.ir.nodes import BlockCall
from converters.generate.ir.structure import Leaf, Node


@dataclasses.dataclass
class Run:
    calls: list[BlockCall]
    carried: int
    """The argument that takes each call's result to the next."""


def runs_of(
    method: MethodText, ordered: Sequence[Node], snapshots: Collection[Node], zones: Sequence[Zone]
) -> dict[Node, Run]:
    """Returns the run of each call that is in one. A tape starts or ends inside none."""
    edges = {zone.start for zone in zones} | {zone.end + 1 for zone in zones}
    runs: dict[Node, Run] = {}
    previous: Node | None = None
    for index, node in enumerate(ordered):
        if index in edges:
            previous = None
        if isinstance(node, Leaf) and node not in snapshots:
            continue
        if isinstance(previous, BlockCall) and isinstance(node, BlockCall):
            carried = _carried_argument(method, previous, node)
            if (
                carried is not None
                and runs.setdefault(previous, Run([previous], carried)).carried == carried
            ):
                runs[node] = runs[previous]
                runs[node].calls.append(node)
        previous = node
    return runs


def _carried_argument(method: MethodText, first: BlockCall, second: BlockCall) -> int | None:
    """Returns the one argument in which the second call differs, if that is the first's result."""
    one, other, shared = first.member, second.member, method.shared
    is_same_list = (one.parent, one.attribute) == (other.parent, other.attribute)
    if not is_same_list or one.index is None or other.index != one.index + 1:
        return None
    forms = [
        (shared.method_of[call], shared.flags_of[call], len(call.inputs), len(call.dtypes))
        for call in (first, second)
    ]
    is_passing = method.outline.uses[first.value] == 1 and first.value not in method.watched
    if forms[0] != forms[1] or len(first.dtypes) != 1 or not is_passing:
        return None
    differing = [place for place, value in enumerate(second.inputs) if value != first.inputs[place]]
    return differing[0] if [second.inputs[place] for place in differing] == [first.value] else None
