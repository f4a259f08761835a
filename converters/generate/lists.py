"""Turns what a graph does to many variables alike into one list, comprehension or loop.

A list's elements go by `keys`, which are variables. Lists with the same keys have the same order.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from converters.generate.program import LEAVES, Block, Node, Value, match, number_of
from converters.graphs.op_types import ADDITIONS, DRAWS
from converters.graphs.patterns import anything, made_by, number

_FEWEST_ALIKE = 3
_MOST_OPS_IN_A_LINE = 8
_X, _SELECT = anything("x"), frozenset({"Select", "SelectV2"})
_SQUARES = made_by("Sum", made_by("Mul", _X, _X), name="sum")
_NORMS = (made_by(_SELECT, anything(), made_by("Sqrt"), _SQUARES), made_by("Sqrt", _SQUARES))
_SCALED = (made_by("Mul", _X, number("factor")), _X)
_CLIPPED = [
    made_by("RealDiv", scaled, made_by("Maximum", norm, number("limit")))
    for scaled in _SCALED
    for norm in _NORMS
]
_HALF_SQUARES = made_by("Sum", made_by("Pack", name="halves"))
_GLOBAL_NORM = made_by("Sqrt", made_by("Mul", _HALF_SQUARES, number("two")))
_LEAST = made_by("Minimum", made_by("RealDiv", number("one"), _GLOBAL_NORM), number("inverse"))
_GLOBAL_SCALES = [
    guarded
    for scale in (made_by("Mul", number("limit"), _LEAST), _LEAST)
    for guarded in (
        scale,
        made_by(_SELECT, made_by("IsFinite"), scale),
        made_by(ADDITIONS, scale, made_by("Sub")),
    )
]


class Lists:
    """The lists of one method."""

    def __init__(self) -> None:
        self._variables: dict[Any, Node] = {}

    def variables(self, members: Mapping[str, str], place: Node) -> Value:
        """Returns the list that has, under each key, that key's member."""
        if (key := (frozenset(members.items()), place.block)) not in self._variables:
            self._variables[key] = Node(
                "Variables", [], {"members": dict(members), "keys": [*members]}
            )
            self._variables[key].order, self._variables[key].block = place.order - 0.5, place.block
        node = self._variables[key]
        node.order = min(node.order, place.order - 0.5)
        return Value(node)

    def of(self, items: Mapping[str, Value], place: Node) -> Value:
        """Returns a list of these values, as a comprehension if they are computed alike."""
        items = {key: value.current() for key, value in items.items()}
        each = Node("Each", [], {"keys": [*items]}, place.name, place.order - 0.25, place.block)
        each.blocks = [Block(each)]
        if (result := self._alike(list(items), list(items.values()), each, {})) is None:
            return Value(
                Node("List", list(items.values()), {"keys": [*items]}, "", each.order, place.block)
            )
        each.blocks[0].results = [result]
        return (
            each.inputs[0]
            if result.node.type == "Param" and result.node.block is each.blocks[0]
            else Value(each)
        )

    def find_clipping(self, body: Block) -> None:
        clipped: dict[Value, Node] = {}
        for node in body.nodes():
            node.inputs = [value.current() for value in node.inputs]
            if node.type == "RealDiv" and "clip_by_norm" in node.name:
                _clip_by_norm(node)
            elif node.type == "Mul" and "clip_by_global_norm" in node.name:
                self._clip_by_global_norm(node, clipped)
            elif node.type == "UnsortedSegmentSum" and (whole := whole_gradient(*node.inputs[:2])):
                node.become("tf.convert_to_tensor({0})", "gradient", whole)

    def find_sums(self, body: Block) -> None:
        """Finds penalties: sums with a like term for each of several variables."""
        uses, inner = body.uses(), set[Node]()
        for node in reversed(body.nodes()):
            if (
                node.type not in ("AddN", "Add", "AddV2")
                or node in inner
                or Value(node).shape != ()
            ):
                continue
            terms, pending = [], list(node.inputs)
            while pending:
                term = pending.pop(0)
                if (
                    term.node.type in ("AddN", "Add", "AddV2")
                    and uses[term] == 1
                    and not _only_variable(term)
                ):
                    inner.add(term.node)
                    pending[:0] = term.node.inputs
                else:
                    terms.append(term)
            self._sum(node, terms)

    def find_loops(self, body: Block) -> None:
        """Finds like assignments to several variables, as for a target network."""
        groups: dict[Any, list[Node]] = collections.defaultdict(list)
        for write in body.effects:
            if write.type.startswith("Assign") and len(write.writes) == 1:
                groups[write.type, _outline(write.inputs[0].current())].append(write)
        for writes in (group for group in groups.values() if len(group) >= _FEWEST_ALIKE):
            keys = [write.attrs["variables"][0] for write in writes]
            loop = Node(
                "For", [], {"keys": keys, "write": writes[0].type}, "", writes[0].order, body
            )
            loop.blocks = [Block(loop)]
            made: dict[Any, Value] = {}
            own = self._param(self.variables(dict(zip(keys, keys, strict=True)), loop), loop, made)
            value = self._alike(keys, [write.inputs[0].current() for write in writes], loop, made)
            read = {v.variable for v in loop.reads}
            if value and len(set(keys)) == len(keys) and not self._crosses(loop, read & set(keys)):
                loop.blocks[0].results = [own, value]
                loop.writes = {
                    name: version for write in writes for name, version in write.writes.items()
                }
                body.effects = [*(node for node in body.effects if node not in writes), loop]

    def _crosses(self, loop: Node, written: set[Any]) -> bool:
        """Returns whether one turn of a loop would read what another writes."""
        members = (
            item for value in loop.inputs for item in value.node.attrs.get("members", {}).items()
        )
        return any(member in written and member != key for key, member in members)

    def _sum(self, node: Node, terms: list[Value]) -> None:
        groups: dict[Any, dict[str, Value]] = {}
        rest = []
        for term in terms:
            variable = _only_variable(term)
            if variable and variable not in (group := groups.setdefault(_outline(term), {})):
                group[variable] = term
            else:
                rest.append(term)
        if max(map(len, groups.values()), default=0) < _FEWEST_ALIKE:
            return
        for group in groups.values():
            if len(group) < _FEWEST_ALIKE:
                rest += group.values()
            else:
                total = node.derived(
                    "Form", [self.of(group, node)], form="tf.add_n({0})", stem="penalty"
                )
                total.hints, total.name = {0: "penalty"}, ""
                rest.append(Value(total))
        result = rest[0]
        for term in rest[1:]:
            result = Value(node.derived("AddV2", [result, term]))
        node.replace(result)

    def _clip_by_global_norm(self, node: Node, clipped: dict[Value, Node]) -> None:
        gradient, scale = node.inputs
        found = match(scale, *_GLOBAL_SCALES)
        if not found or (number_of(found["one"]), number_of(found["two"])) != (1, 2):
            return
        limit, halves = found.get("limit") or found["one"], found["halves"].node.inputs
        if abs((number_of(limit) or 0) * (number_of(found["inverse"]) or 0) - 1) > 1e-6:
            return
        parts = [
            half.current().node.inputs[0].current() for half in halves if half.node.type == "L2Loss"
        ]
        items = {_key_of(part): _without_part(part) for part in parts}
        if None in items or len(items) != len(halves) or gradient not in parts:
            return
        if scale not in clipped:
            inputs = [self.of(items, scale.node), limit]  # type: ignore[arg-type]
            form = "tf.clip_by_global_norm({0}, {1})[0]"
            clipped[scale] = scale.node.derived(
                "Form", inputs, form=form, stem="gradients", keys=[*items]
            )
        item = node.derived("Item", [Value(clipped[scale])], key=_key_of(gradient))
        node.replace(_as_part(item, gradient))

    def _alike(
        self, keys: list[str], values: list[Value], each: Node, made: dict[Any, Value]
    ) -> Value | None:
        """Returns one expression for all these values, in terms of the parameters of `each`."""
        first, nodes = values[0].node, [value.node for value in values]
        if len({(value.node.type, value.port, len(value.node.inputs)) for value in values}) > 1:
            return None
        if first.type == "Item" and [node.attrs["key"] for node in nodes] == keys:
            sources = {node.inputs[0].current() for node in nodes}
            is_whole = len(sources) == 1 and set(
                first.inputs[0].current().node.attrs["keys"]
            ) == set(keys)
            return self._param(sources.pop(), each, made) if is_whole else None
        if first.type == "Read" and (len(set(values)) > 1 or [first.attrs["variable"]] == keys):
            each.reads += values
            members = dict(zip(keys, (node.attrs["variable"] for node in nodes), strict=True))
            return self._param(self.variables(members, each), each, made)
        if len(set(values)) == 1 and (len(values) > 1 or first.type in LEAVES):
            return values[0]
        if first.type == "Const":
            return values[0] if len({_outline(value) for value in values}) == 1 else None
        if (
            first.type in (*LEAVES, *DRAWS, "Item", "Layer", "Dropout")
            or first.blocks
            or first.dtypes[1:]
        ):
            return None
        if (
            any(repr(node.attrs) != repr(first.attrs) for node in nodes)
            or _outline(values[0]) is None
        ):
            return None
        is_total = "is_total" in first.attrs
        columns = zip(
            *(node.inputs[:1] if is_total else node.inputs for node in nodes), strict=True
        )
        inputs = [
            self._alike(keys, [v.current() for v in column], each, made) for column in columns
        ]
        if None in inputs:
            return None
        copy = first.derived(first.type, filter(None, inputs), **first.attrs)
        copy.block = each.blocks[0]
        return Value(copy)

    def _param(self, source: Value, each: Node, made: dict[Any, Value]) -> Value:
        if source not in made:
            each.inputs.append(source)
            each.blocks[0].params.append(Node("Param", [], block=each.blocks[0]))
            made[source] = Value(each.blocks[0].params[-1])
        return made[source]


def whole_gradient(values: Value, indices: Value) -> Value | None:
    """Returns the sparse gradient of which these are the parts."""
    values, indices = values.current(), indices.current()
    are_parts = (values.node.attrs.get("part"), indices.node.attrs.get("part")) == (
        "values",
        "indices",
    )
    return values.node.inputs[0] if are_parts and _key_of(values) == _key_of(indices) else None


def _clip_by_norm(node: Node) -> None:
    found = match(node, *_CLIPPED)
    if found and found["sum"].node.attrs.get("is_total"):
        factor = number_of(found["factor"]) if "factor" in found else 1
        if factor == number_of(found["limit"]):
            inputs = [_without_part(found["x"]), found["limit"]]
            clipped = node.derived("Form", inputs, form="tf.clip_by_norm({0}, {1})", stem="clipped")
            node.replace(_as_part(clipped, found["x"]))


def _without_part(value: Value) -> Value:
    return value.node.inputs[0].current() if value.node.type == "Part" else value


def _as_part(whole: Node, like: Value) -> Node:
    return (
        whole.derived("Part", [Value(whole)], **like.node.attrs)
        if like.node.type == "Part"
        else whole
    )


def _key_of(gradient: Value) -> str | None:
    """Returns the variable whose gradient a value is, or is made from."""
    node = gradient.current().node
    if node.type == "Item":
        return node.attrs["key"] if isinstance(node.attrs["key"], str) else None
    return _key_of(node.inputs[0]) if node.inputs else None


def _parts_of(value: Value) -> Sequence[Node] | None:
    """Lists the nodes of an expression that fits a line."""
    found = [value.current().node]
    for node in found:
        if node.blocks or len(found) > 2 * _MOST_OPS_IN_A_LINE:
            return None
        operands = (
            []
            if node.type == "Item"
            else node.inputs[:1]
            if "is_total" in node.attrs
            else node.inputs
        )
        found += [given.current().node for given in operands]
    return found


def _outline(value: Value) -> Any:
    """Returns what two expressions have in common if they differ only in their variables."""
    parts = _parts_of(value)
    arrays = [Value(node).array for node in parts or ()]
    numbers = [None if array is None else (array.shape, array.tobytes()) for array in arrays]
    return parts and tuple(zip((node.type for node in parts), numbers, strict=True))


def _only_variable(value: Value) -> str | None:
    leaves = [node for node in _parts_of(value) or () if node.type in (*LEAVES, "Item", "Layer")]
    names = {Value(node).variable for node in leaves if node.type != "Const"}
    return names.pop() if len(names) == 1 else None
