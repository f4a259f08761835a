"""Makes one list or comprehension of what a graph does to many variables alike."""

from collections.abc import Hashable, Mapping, Sequence

from converters.generate.ir.nodes import (
    Comprehension,
    Gradient,
    Item,
    Keyed,
    LayerCall,
    Op,
    SparsePart,
    ValueList,
    VariableList,
    is_random,
)
from converters.generate.ir.structure import Const, Leaf, Node, Read, Value

FEWEST_ALIKE = 3
_MOST_NODES_IN_A_LINE = 16


def variable_list(keys: Sequence[str], user: Node, members: Sequence[str] = ()) -> Value:
    """Returns the list that has each of `members` under its key, or else the keys themselves."""
    node = VariableList(list(keys), dict(zip(keys, members or keys, strict=True)))
    return node.placed(user.block, user.order - 0.5).value


def value_list(items: Mapping[str, Value], user: Node) -> Value:
    """Returns a list of these values, as a comprehension if they are computed alike."""
    each = Comprehension([*items]).placed(user.block, user.order - 0.25, user.name)
    if (element := Elementwise(each).expression_for([*items.values()])) is None:
        plain = ValueList([*items]).placed(user.block, each.order)
        plain.inputs = items.values()
        return plain.value
    each.blocks[0].results = [element]
    return each.inputs[0] if element.node in each.blocks[0].params else each.value


class Elementwise:
    """Builds the block of a node that goes over lists, and gives it the lists that it needs."""

    def __init__(self, loop: Keyed) -> None:
        self._loop, self._block = loop, loop.add_block()
        self._elements: dict[Hashable, Value] = {}

    def variables(self, members: Sequence[str]) -> Value:
        """Returns the element of a list of variables."""
        return self._element(tuple(members), variable_list(self._loop.keys, self._loop, members))

    def expression_for(self, column: Sequence[Value]) -> Value | None:
        """Returns one expression for these values, of which there is one for each key."""
        first, nodes, keys = column[0].node, [value.node for value in column], self._loop.keys
        if len({(value.node.type, value.port, len(value.node.inputs)) for value in column}) > 1:
            return None
        if [node.key for node in nodes if isinstance(node, Item)] == keys:
            (source, *others) = {node.inputs[0] for node in nodes}
            is_whole = not others and _has_only(source.node, keys)
            return self._element(source, source) if is_whole else None
        if isinstance(first, Read) and (len(set(column)) > 1 or [first.variable] == keys):
            self._loop.reads += column
            return self.variables([value.variable or "" for value in column])
        if len(set(column)) == 1 and (len(column) > 1 or isinstance(first, Leaf)):
            return column[0]
        if isinstance(first, Const):
            return column[0] if len(set(map(skeleton_of, column))) == 1 else None
        if isinstance(first, Item | LayerCall) or is_random(first) or first.dtypes[1:]:
            return None
        if not all(map(first.computes_like, nodes)) or skeleton_of(column[0]) is None:
            return None
        inputs = []
        for operands in zip(*map(_operands_of, nodes), strict=True):
            if (expression := self.expression_for(operands)) is None:
                return None
            inputs.append(expression)
        copy = first.derive(first.blank_copy(), *inputs)
        copy.block = self._block
        return copy.value

    def _element(self, key: Hashable, source: Value) -> Value:
        if key not in self._elements:
            self._loop.inputs += (source,)
            self._elements[key] = self._block.add_param()
        return self._elements[key]


def whole_gradient(values: Value, indices: Value) -> Value | None:
    """Returns the sparse gradient of which these are the parts."""
    parts = [value.node.part for value in (values, indices) if isinstance(value.node, SparsePart)]
    are_parts = parts == ["values", "indices"] and variable_of(values) == variable_of(indices)
    return values.node.inputs[0] if are_parts else None


def variable_of(gradient: Value) -> str | None:
    """Returns the variable whose gradient a value is, or is made from."""
    node = gradient.node
    if isinstance(node, Item):
        return node.key if isinstance(node.key, str) else None
    return variable_of(node.inputs[0]) if node.inputs else None


def short_expression(value: Value) -> list[Node] | None:
    """Lists the nodes of an expression, if it fits a line."""
    found = [value.node]
    for node in found:
        if node.blocks or len(found) > _MOST_NODES_IN_A_LINE:
            return None
        if not isinstance(node, Item):
            found += [given.node for given in _operands_of(node)]
    return found


def skeleton_of(value: Value) -> Hashable:
    """Returns what two short expressions have in common if they differ only in their variables."""
    if (nodes := short_expression(value)) is None:
        return None
    return tuple(
        (node.array.shape, node.array.tobytes()) if isinstance(node, Const) else node.type
        for node in nodes
    )


def _operands_of(node: Node) -> tuple[Value, ...]:
    """Leaves out the axes of a total, which depend on the variable's rank."""
    return node.inputs[:1] if isinstance(node, Op) and node.reduces_all else node.inputs


def _has_only(source: Node, keys: Sequence[str]) -> bool:
    has_tensors = isinstance(source, Gradient) and source.tensor_count
    return isinstance(source, Keyed) and set(source.keys) == set(keys) and not has_tensors
