"""Gives tapes and optimizers lists, in place of single variables and gradients."""

from collections.abc import Hashable

from converters.generate.ir.nodes import ApplyGradients, Gradient, LibraryCall, VariableList
from converters.generate.ir.structure import Block, Value
from converters.generate.passes.lists import value_list, variable_list, whole_gradient


def gather_gradients(body: Block) -> None:
    for node in body.nodes():
        if isinstance(node, Gradient) and node.keys:
            node.inputs += (variable_list(node.keys, node),)
        elif isinstance(node, ApplyGradients):
            count = len(node.keys)
            gradients = dict(zip(node.keys, map(_whole, node.inputs[:count]), strict=True))
            rate = node.inputs[count:]
            node.inputs = [value_list(gradients, node), variable_list(node.keys, node), *rate]
            if 0 < len(node.decayed) < count:
                node.inputs += (variable_list(node.decayed, node),)
    _merge_equal_lists(body)


def _whole(gradient: Value) -> Value:
    node = gradient.node
    if isinstance(node, LibraryCall) and node.function == "tf.IndexedSlices":
        return whole_gradient(*node.inputs) or gradient
    return gradient


def _merge_equal_lists(body: Block) -> None:
    firsts: dict[Hashable, VariableList] = {}
    lists = (node for node in body.nodes() if isinstance(node, VariableList))
    for node in sorted(lists, key=lambda node: node.order):
        first = firsts.setdefault((frozenset(node.members.items()), node.block), node)
        node.value.replace_all_uses_with(first.value)
