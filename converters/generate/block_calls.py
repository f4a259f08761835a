"""Finds each use of a block of the model, and makes it one call."""

import collections
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from converters.generate.modules import Member
from converters.generate.program import LEAVES, Block, Function, Node, Value
from converters.generate.schedule import Writers

_OF_THE_TRAINER = (
    "Gradient",
    "Variables",
    "List",
    "Each",
    "For",
    "Item",
    "Part",
    "Apply",
    "Average",
)


class CallFinder:
    """Replaces the nodes of each use of a block by one `Call` node."""

    def __init__(self, root: Member) -> None:
        self._root = root
        self._around: dict[str, list[Member]] = collections.defaultdict(list)
        for member in (member for member in root.walk() if member.children):
            for name in member.variables():
                self._around[name].append(member)

    def find(self, functions: Sequence[Function], predict: Function | None) -> None:
        for function in functions:
            self._find_blocks(function.body)
        keys = list(self._network(predict.body)) if predict else []
        networks = {f.body: self._network(f.body) for f in functions if keys}
        networks = {body: found for body, found in networks.items() if found.keys() >= set(keys)}
        names = [{node.name for node in body.nodes()} for body in networks]
        parts = {}
        for body, found in networks.items():
            nodes = body.nodes()
            inside = set(Block(results=[Value(n) for key in keys for n in found[key]]).nodes())
            for node in nodes if names[1:] else ():  # What all methods go on to compute.
                sources = {value.node for value in node.needs() if value.array is None}
                is_shared = node.name and all(node.name in others for others in names)
                if (
                    is_shared
                    and sources
                    and sources <= inside
                    and _may_move(node)
                    and Value(node).shape != ()
                ):
                    inside.add(node)
            members = [n for n in nodes if n in inside and n.block is body and n.type not in LEAVES]
            parts[body] = members, _Uses(body, nodes)
        # One method serves all if it returns what any of them needs.
        wanted = {
            _identity(value)
            for members, uses in parts.values()
            for inside in [_with_inner_nodes(members)]
            for node in members
            for value in uses.from_outside(node, inside)
        }
        for members, uses in parts.values():
            values = (Value(node, port) for node in members for port in range(len(node.dtypes)))
            for value in (v for v in values if v.node.blocks and _identity(v) in wanted):
                uses.users[value].add(None)
            self._extract(self._root, "", members, uses)

    def _network(self, body: Block) -> dict[object, list[Node]]:
        """Returns the nodes that apply weights to data, by what they are in either mode."""
        found: dict[object, list[Node]] = {}
        data, later, weights = set[Node](), set[Node](), dict[Node, list[str]]()
        for node in body.nodes():
            sources = {value.node for value in node.needs()}
            data |= {node} if node.type == "Input" or sources & data else set()
            later |= {node} if node.type in _OF_THE_TRAINER or sources & later else set()
            used = [name for name in _variables_of(node) if name in self._around]
            used += sorted(name for source in sources for name in weights.get(source, ()))
            weights |= {} if node in data else {node: used[:1]}
            if (
                used
                and node.block is body
                and node in data
                and node not in later
                and _may_move(node)
            ):
                found.setdefault((used[0], node.name.partition("/")[0]), []).append(node)
        return found

    def _find_blocks(self, body: Block) -> None:
        scopes: dict[int, dict[str, Member]] = collections.defaultdict(dict)
        for node in filter(_may_move, body.nodes()):
            for name in (value.variable for value in (*node.inputs, *node.reads)):
                for scope, member in _aligned(node.name, self._around.get(name or "", [])[1:]):
                    scopes[scope.count("/")].setdefault(scope, member)
        for depth in sorted(scopes, reverse=True):
            nodes, groups = body.nodes(), collections.defaultdict(list)
            uses = _Uses(body, nodes)
            for node in filter(_may_move, nodes):
                scope = "/".join(f"{node.name}/".split("/")[: depth + 1])
                owner = node.block.owner if node.block else None
                is_whole = owner is None or not f"{owner.name}/".startswith(f"{scope}/")
                if (
                    scope in scopes[depth]
                    and is_whole
                    and not (owner and owner.type in ("Call", "Each", "For"))
                ):
                    groups[scope, node.block].append(node)
            for (scope, _), members in groups.items():
                self._extract(scopes[depth][scope], scope, members, uses)

    def _extract(self, block: Member, scope: str, members: list[Node], uses: "_Uses") -> None:
        inside = _with_inner_nodes(members)
        around, own = members[0].block, set(block.variables())
        assert around is not None
        needs = [value.current() for node in _in_order(inside) for value in node.needs()]
        free = [v for v in dict.fromkeys(needs) if v.node not in inside and v.array is None]
        held = {value.variable for node in inside for value in node.reads}
        arguments = [value for value in free if value.variable not in own]
        if block is self._root:
            arguments.sort(key=lambda value: value.node.attrs.get("place", ()))
        results = [
            value for node in _in_order(members) for value in uses.from_outside(node, inside)
        ]
        if all(node.type == "Call" for node in members) and (results[1:] or not members[1:]):
            return  # Its user may as well call its parts.
        are_apart = any(v in uses.watched and uses.users[v] & inside for v in results)
        if (
            not held <= own
            or not own & {value.variable for value in free}
            or are_apart
            or not results
        ):
            return
        if not all(
            map(_may_move, inside - {n for n in inside if n.type in LEAVES})
        ) or uses.leads_back(free, inside):
            return
        if any(
            value.node.attrs.get("stem") == "array" or "TensorArray" in value.node.type
            for value in (*arguments, *results)
        ):
            return
        call = Node(
            "Call", arguments, {"block": block}, scope, max(node.order for node in members), around
        )
        call.blocks = [inner := Block(call, results=results)]
        call.reads = [value for value in free if value.variable in own]
        call.dtypes, call.shapes = [v.dtype for v in results], [v.shape for v in results]
        call.hints = {
            port: v.node.hints[v.port] for port, v in enumerate(results) if v.port in v.node.hints
        }
        inner.params = [
            Node("Param", [], {"for": v}, "", -1, inner, [v.dtype], [v.shape]) for v in arguments
        ]
        inner.effects = [node for node in around.effects if node in inside]
        around.effects = [node for node in around.effects if node not in inside] + [call] * bool(
            inner.effects
        )
        for node in members:
            node.block = inner
        uses.swap(inside, dict(zip(arguments, map(Value, inner.params), strict=True)))
        uses.redirect(call, results, inside)
        block.calls.append(call)


class _Uses:
    """Who uses each value of a method. It is kept up to date as calls are formed."""

    def __init__(self, body: Block, nodes: list[Node]) -> None:
        self._body, self._writers = body, Writers(nodes)
        self.users: dict[Value, set[Node | None]] = collections.defaultdict(set)
        for node in nodes:
            for value in (
                *node.inputs,
                *(value for block in node.blocks for value in block.results),
            ):
                self.users[value].add(node)
        for value in body.results:
            self.users[value].add(None)
        gradients = (node for node in nodes if node.type == "Gradient")
        self.watched = {value for node in gradients for value in node.inputs[node.attrs["given"] :]}

    def from_outside(self, node: Node, inside: Collection[Node]) -> Iterator[Value]:
        values = (Value(node, port) for port in range(max(1, len(node.dtypes))))
        return (value for value in values if any(user not in inside for user in self.users[value]))

    def leads_back(self, free: list[Value], inside: Collection[Node]) -> bool:
        """Returns whether these values need one of the nodes that need them."""
        first = min(node.order for node in inside if node.type not in LEAVES)
        pending, seen = [value.node for value in free], set()
        for node in inside:
            pending += self._outer(w for w in self._writers.preceding(node) if w not in inside)
        while pending:
            node = pending.pop()
            if node in inside:
                return True
            if node not in seen and (node.order >= first - 1 or node.type == "Read"):
                seen.add(node)
                pending += [value.node for value in node.needs()]
                pending += [w for w in self._writers.before(node) if w not in inside]
                pending += self._outer(self._writers.preceding(node))
        return False

    def _outer(self, nodes: Iterable[Node]) -> list[Node]:
        return [self._body.member_for(node) or node for node in nodes]

    def swap(self, nodes: Iterable[Node | None], new: dict[Value, Value]) -> None:
        for node in nodes:
            if node is not None:
                node.inputs = [new.get(value, value) for value in node.inputs]
            for block in node.blocks if node else [self._body]:
                block.results = [new.get(value, value) for value in block.results]

    def redirect(self, call: Node, results: list[Value], inside: Collection[Node]) -> None:
        for argument in call.inputs:
            self.users[argument] = {user for user in self.users[argument] if user not in inside} | {
                call
            }
        for port, value in enumerate(results):
            outside = {user for user in self.users[value] if user not in inside}
            self.swap(outside, {value: Value(call, port)})
            self.users[Value(call, port)] = outside
            self.watched |= {Value(call, port)} if value in self.watched else set()


def _aligned(name: str, blocks: Sequence[Member]) -> Iterator[tuple[str, Member]]:
    """Yields the name scopes of an op that are uses of these nested blocks."""
    steps, start = name.split("/"), 0
    for block in blocks:
        spelling = re.compile(re.escape(block.label) + r"(_\d+)?")
        found = (
            index for index in range(start, len(steps) - 1) if spelling.fullmatch(steps[index])
        )
        if (index := next(found, None)) is not None:
            start = index + 1
            yield "/".join(steps[:start]), block


def _may_move(node: Node) -> bool:
    """Returns whether a node may be part of the model, and is not the trainer's own."""
    is_write = bool(node.writes) and node.type != "Layer"
    is_penalty = "/Regularizer/" in node.name or node.type == "L2Loss"
    return not (node.type in (*LEAVES, *_OF_THE_TRAINER) or is_write or is_penalty)


def _identity(value: Value) -> tuple[str, str, int]:
    """Returns what a value has in common with its twin in another method."""
    return value.node.type, value.node.name, value.port


def _with_inner_nodes(nodes: Sequence[Node]) -> set[Node]:
    return set(nodes) | {inner for node in nodes for inner in _within(node)}


def _within(node: Node) -> Iterator[Node]:
    for block in node.blocks:
        pending, seen = (
            [*block.effects, *(value.node for value in block.results)],
            set(block.params),
        )
        while pending:
            if (inner := pending.pop()) not in seen and block.member_for(inner):
                seen.add(inner)
                pending += [value.node for value in inner.needs()]
        yield from seen


def _variables_of(node: Node) -> list[str]:
    values = (value for part in (node, *_in_order(_within(node))) for value in part.needs())
    return sorted({value.variable for value in values if value.variable})


def _in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: (node.order, node.name, node.type))
