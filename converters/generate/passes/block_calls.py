"""Gives the model its classes, and makes each use of one a single call."""

import collections
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from converters.generate.ir.nodes import (
    BlockCall,
    Gradient,
    Item,
    Keyed,
    Recurrence,
    SparsePart,
    gives_tensor_array,
    is_plain_write,
)
from converters.generate.ir.program import Program
from converters.generate.ir.schedule import Writers
from converters.generate.ir.state import Member
from converters.generate.ir.structure import Block, Input, Leaf, Node, Read, Value, needed_by
from converters.generate.passes.model_tree import arrange_by_scope

_OF_THE_TRAINER = (Keyed, Item, SparsePart)
Nesting = dict[str, list[Member]]
"""The blocks that hold each variable, from the model inwards."""


def find_block_calls(program: Program) -> None:
    arrange_by_scope(program)
    nesting: Nesting = collections.defaultdict(list)
    for member in (member for member in program.model.walk() if member.children):
        for name in member.variables():
            nesting[name].append(member)
    for function in program.steps.values():
        _outline_scopes(function.body, nesting)
    if program.predict and (served := list(_weighted_nodes(program.predict.body, nesting))):
        _outline_network(program, served, nesting)


def _outline_scopes(body: Block, nesting: Nesting) -> None:
    """Makes a call of the nodes in each name scope that uses a block, from the inside out."""
    scopes: dict[int, dict[str, Member]] = collections.defaultdict(dict)
    for node in filter(_may_move, body.nodes()):
        for name in (value.variable for value in (*node.inputs, *node.reads)):
            for scope, member in _aligned(node.name, nesting.get(name or "", [])[1:]):
                scopes[scope.count("/")].setdefault(scope, member)
    for depth in sorted(scopes, reverse=True):
        outliner, groups = _Outliner(body), collections.defaultdict(list)
        for node in filter(_may_move, outliner.nodes):
            scope = "/".join(f"{node.name}/".split("/")[: depth + 1])
            owner = node.block.owner if node.block else None
            is_whole = owner is None or not f"{owner.name}/".startswith(f"{scope}/")
            if scope in scopes[depth] and is_whole and not isinstance(owner, BlockCall | Keyed):
                groups[scope, node.block].append(node)
        for (scope, _), nodes in groups.items():
            outliner.extract(scopes[depth][scope], scope, nodes)


def _outline_network(program: Program, served: Sequence[object], nesting: Nesting) -> None:
    """Makes a call of the model itself, in each method that applies all of `predict`'s weights."""
    weighted = {f.body: _weighted_nodes(f.body, nesting) for f in program.steps.values()}
    weighted = {body: found for body, found in weighted.items() if found.keys() >= set(served)}
    shared = set.intersection(*({node.name for node in body.nodes()} for body in weighted)) - {""}
    parts = {}
    for body, found in weighted.items():
        outliner = _Outliner(body)
        inside = set(needed_by(node.value for key in served for node in found[key]))
        for node in outliner.nodes if len(weighted) > 1 else ():  # What all go on to compute.
            sources = {value.node for value in node.dependencies() if not value.is_fixed}
            is_movable = _may_move(node) and node.value.shape != ()
            if node.name in shared and sources and sources <= inside and is_movable:
                inside.add(node)
        own = (node for node in outliner.nodes if node in inside and node.block is body)
        parts[outliner] = [node for node in own if not isinstance(node, Leaf)]
    # One method serves all if it returns what any of them needs.
    wanted = {_identity(v) for outliner, nodes in parts.items() for v in outliner.results_of(nodes)}
    for outliner, nodes in parts.items():
        values = (value for node in nodes if node.blocks for value in node.values)
        outliner.returned_anyway.update(v for v in values if _identity(v) in wanted)
        outliner.extract(program.model, "", nodes)


def _weighted_nodes(body: Block, nesting: Nesting) -> dict[object, list[Node]]:
    """Returns the nodes that apply weights to data, by what they are in either mode."""
    found: dict[object, list[Node]] = collections.defaultdict(list)
    data, after_gradients, weights = set[Node](), set[Node](), dict[Node, list[str]]()
    for node in body.nodes():
        sources = {value.node for value in node.dependencies()}
        if isinstance(node, _OF_THE_TRAINER) or sources & after_gradients:
            after_gradients.add(node)
        used = [name for name in _variables_of(node) if name in nesting]
        used += sorted(name for source in sources for name in weights.get(source, ()))
        if not isinstance(node, Input) and not sources & data:
            weights[node] = used[:1]
            continue
        data.add(node)
        if used and node.block is body and node not in after_gradients and _may_move(node):
            found[used[0], node.name.partition("/")[0]].append(node)
    return dict(found)


class _Outliner:
    """Moves groups of one function's nodes into calls."""

    def __init__(self, body: Block) -> None:
        self._body, self.nodes = body, body.nodes()
        self._writers = Writers(self.nodes)
        self.returned_anyway: set[Value] = set()

    def results_of(self, nodes: Sequence[Node]) -> list[Value]:
        """Returns those of the nodes' values that anything else uses."""
        inside = _with_inner_nodes(nodes)
        values = (value for node in _in_order(nodes) for value in node.values or [node.value])
        return [v for v in values if self._is_returned_anyway(v) or _users(v) - inside]

    def _is_returned_anyway(self, value: Value) -> bool:
        """One method then serves the steps that take a recurrence's outputs, and its states."""
        is_spare = isinstance(value.node, Recurrence) and not value.users()
        return is_spare or value in self.returned_anyway

    def extract(self, member: Member, scope: str, nodes: list[Node]) -> None:
        """Replaces these nodes by a call of `member`, if they form one."""
        inside, own, results = (
            _with_inner_nodes(nodes),
            set(member.variables()),
            self.results_of(nodes),
        )
        needs = dict.fromkeys(value for node in _in_order(inside) for value in node.dependencies())
        free = [value for value in needs if value.node not in inside and not value.is_fixed]
        arguments = [value for value in free if value.variable not in own]
        reads = [value for value in free if value.variable in own]
        if all(isinstance(node, BlockCall) for node in nodes) and (results[1:] or not nodes[1:]):
            return  # Its user may as well call its parts.
        if not reads or not results or any(v.variable not in own for n in inside for v in n.reads):
            return
        if any(_is_watched(value) and _users(value) & inside for value in results):
            return  # A tape must be told of it before the rest of the call runs.
        if not all(isinstance(node, Leaf) or _may_move(node) for node in inside):
            return
        passed = (value.node for value in (*arguments, *results))
        if any(gives_tensor_array(node) or "TensorArray" in node.type for node in passed):
            return
        if self._leads_back(free, inside):
            return
        if member.parent is None:
            arguments.sort(key=lambda v: v.node.position if isinstance(v.node, Input) else ())
        call = BlockCall(member).placed(nodes[0].block, max(node.order for node in nodes), scope)
        call.reads, call.origin = reads, nodes[0].origin
        _move_into(call, nodes, inside, arguments, results)

    def _leads_back(self, free: list[Value], inside: Collection[Node]) -> bool:
        """Returns whether these values need one of the nodes that need them."""
        first = min(node.order for node in inside if not isinstance(node, Leaf))
        pending, seen = [value.node for value in free], set()
        for node in inside:
            pending += self._outer(w for w in self._writers.preceding(node) if w not in inside)
        while pending:
            node = pending.pop()
            if node in inside:
                return True
            if node not in seen and (node.order >= first - 1 or isinstance(node, Read)):
                seen.add(node)
                pending += [value.node for value in node.dependencies()]
                pending += [w for w in self._writers.before(node) if w not in inside]
                pending += self._outer(self._writers.preceding(node))
        return False

    def _outer(self, nodes: Iterable[Node]) -> list[Node]:
        return [self._body.ancestor_of(node) or node for node in nodes]


def _move_into(
    call: BlockCall,
    nodes: list[Node],
    inside: set[Node],
    arguments: list[Value],
    results: list[Value],
) -> None:
    around, body = call.block, call.add_block()
    assert around is not None
    call.dtypes, call.shapes = [v.dtype for v in results], [v.shape for v in results]
    call.hints = {port: value.hint for port, value in enumerate(results) if value.hint}
    for value, returned in zip(results, call.values, strict=True):
        for user in value.users():
            if _node_of(user) not in inside:
                user.replace_operands({value: returned})
    params = {value: body.add_param(value.dtype, value.shape) for value in arguments}
    for node in inside:
        node.replace_operands(params)
        for block in node.blocks:
            block.replace_operands(params)
    for node in nodes:
        node.block = body
    call.inputs, body.results = arguments, results
    body.effects = [node for node in around.effects if node in inside]
    if body.effects:
        around.effects = [*(node for node in around.effects if node not in inside), call]


def _node_of(user: Node | Block) -> Node | None:
    """Returns None for a function's body."""
    return user.owner if isinstance(user, Block) else user


def _users(value: Value) -> set[Node | None]:
    return set(map(_node_of, value.users()))


def _is_watched(value: Value) -> bool:
    return any(isinstance(user, Gradient) and value in user.tensors for user in value.users())


def _aligned(name: str, blocks: Sequence[Member]) -> Iterator[tuple[str, Member]]:
    """Yields the name scopes of an op that are uses of these nested blocks."""
    steps, start = name.split("/"), 0
    for block in blocks:
        numbered = re.compile(re.escape(block.label) + r"(_\d+)?")
        for index in range(start, len(steps) - 1):
            if numbered.fullmatch(steps[index]):
                start = index + 1
                yield "/".join(steps[:start]), block
                break


def _may_move(node: Node) -> bool:
    """Returns whether a node may be part of the model, and is not the trainer's own."""
    is_penalty = "/Regularizer/" in node.name or node.type == "L2Loss"
    return not (isinstance(node, (Leaf, *_OF_THE_TRAINER)) or is_plain_write(node) or is_penalty)


def _identity(value: Value) -> tuple[str, str, int]:
    """Returns what a value has in common with its twin in another method."""
    return value.node.type, value.node.name, value.port


def _with_inner_nodes(nodes: Sequence[Node]) -> set[Node]:
    return set(nodes) | {inner for node in nodes for inner in _within(node)}


def _within(node: Node) -> Iterator[Node]:
    for block in node.blocks:
        pending = [*block.effects, *(value.node for value in block.results)]
        seen: set[Node] = set(block.params)
        while pending:
            if (inner := pending.pop()) not in seen and block.ancestor_of(inner):
                seen.add(inner)
                pending += [value.node for value in inner.dependencies()]
        yield from seen


def _variables_of(node: Node) -> list[str]:
    values = (value for part in (node, *_within(node)) for value in part.dependencies())
    return sorted({value.variable for value in values if value.variable})


def _in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: (node.order, node.name, node.type))
