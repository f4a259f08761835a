"""Finds penalties: sums with a like term for each of several variables."""

import collections
from collections.abc import Hashable

from converters.generate.ir.building import library_call
from converters.generate.ir.nodes import Item, LayerCall, Op
from converters.generate.ir.structure import Block, Leaf, Node, Value
from converters.generate.passes.lists import FEWEST_ALIKE, short_expression, skeleton_of, value_list

_SUMS = ("AddN", "Add", "AddV2")


def find_penalties(body: Block) -> None:
    uses, absorbed = body.use_counts(), set[Node]()
    for node in reversed(body.nodes()):
        if node.type not in _SUMS or node in absorbed or node.value.shape != ():
            continue
        terms, pending = [], list(node.inputs)
        while pending:
            term = pending.pop(0)
            if term.node.type in _SUMS and uses[term] == 1 and not _only_variable(term):
                absorbed.add(term.node)
                pending[:0] = term.node.inputs
            else:
                terms.append(term)
        _regroup(node, terms)


def _regroup(node: Node, terms: list[Value]) -> None:
    groups: dict[Hashable, dict[str, Value]] = collections.defaultdict(dict)
    rest = []
    for term in terms:
        variable = _only_variable(term)
        if variable and variable not in groups[skeleton_of(term)]:
            groups[skeleton_of(term)][variable] = term
        else:
            rest.append(term)
    if max(map(len, groups.values()), default=0) < FEWEST_ALIKE:
        return
    for group in groups.values():
        if len(group) < FEWEST_ALIKE:
            rest += group.values()
        else:
            rest.append(library_call(node, "tf.add_n", value_list(group, node)))
            rest[-1].node.hints, rest[-1].node.name = {0: "penalty"}, ""
    total = rest[0]
    for term in rest[1:]:
        total = node.derive(Op("AddV2"), total, term).value
    node.value.replace_all_uses_with(total)


def _only_variable(value: Value) -> str | None:
    """Returns the variable from which alone a short expression is computed."""
    nodes = short_expression(value) or ()
    ends = [node.value for node in nodes if isinstance(node, Leaf | Item | LayerCall)]
    names = {end.variable for end in ends if not end.is_fixed}
    return names.pop() if len(names) == 1 else None
