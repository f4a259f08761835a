"""A graph's nodes as one flat list, in which TF2's control flow looks like TF1's."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from converters.internals import definition_of

_BRANCHES = ("If", "StatelessIf")
_LOOPS = ("While", "StatelessWhile")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_ON_REFERENCES = ("RefSwitch", "RefMerge", "RefEnter", "RefExit", "RefIdentity")


@dataclasses.dataclass(eq=False)
class Op:
    name: str
    type: str
    inputs: list[str]
    """Tensors, each as `name:index`."""
    outputs: list[str]
    attr: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    controls: Sequence[str] = ()
    in_function: bool = False
    types: Sequence[int] = ()
    """Each output's `DataType`."""
    within: tuple[tuple[str, str], ...] = ()
    """The `If` and `While` ops around it, each with the attribute that names the function."""
    caller: "Op | None" = None
    """The `If` or `While` op whose argument or result it stands for."""

    def setting(self, name: str, default: Any = None) -> Any:
        """Returns an attribute as a number, a string or a list of whole numbers."""
        kind = self.attr[name].WhichOneof("value") if name in self.attr else None
        if kind is None:
            return default
        value = getattr(self.attr[name], kind)
        return list(value.i) if kind == "list" else value.decode() if kind == "s" else value


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def output_types(node: Any) -> list[tuple[str, int]]:
    """Lists each output's argument name and `DataType`. The list is empty for an unknown op."""
    definition = definition_of(node.op)
    if definition is None:
        return []

    def attribute(name: str) -> Any:
        if name in node.attr:
            return node.attr[name]
        return next(attr.default_value for attr in definition.attr if attr.name == name)

    outputs: list[tuple[str, int]] = []
    for argument in definition.output_arg:
        if argument.type_list_attr:
            types = list(attribute(argument.type_list_attr).list.type)
        else:
            count = attribute(argument.number_attr).i if argument.number_attr else 1
            types = [argument.type or attribute(argument.type_attr).type] * count
        outputs += [(argument.name, data_type) for data_type in types]
    return outputs


def flatten(graph_def: Any) -> list[Op]:
    """Lists a graph's ops, with each function's body where it is called, behind `Switch` or
    `Enter`.
    """
    functions = {function.signature.name: function for function in graph_def.library.function}
    return list(_Flattener(functions).nodes(graph_def.node, "", tensor_name))


@dataclasses.dataclass(frozen=True)
class _Flattener:
    functions: Mapping[str, Any]

    def nodes(
        self, nodes: Sequence[Any], scope: str, resolve: Callable[[str], str], within: Any = ()
    ) -> Iterator[Op]:
        for node in nodes:
            name, types = scope + node.name, [data_type for _, data_type in output_types(node)]
            if node.op in self.functions:  # A `Defun`, which is called by its own name.
                results = self.functions[node.op].signature.output_arg
                types = [result.type or node.attr[result.type_attr].type for result in results]
            op = Op(
                name,
                node.op.removeprefix("Ref") if node.op in _ON_REFERENCES else node.op,
                [resolve(tensor) for tensor in node.input if not tensor.startswith("^")],
                [f"{name}:{index}" for index in range(max(1, len(types)))],
                node.attr,
                [scope + tensor[1:] for tensor in node.input if tensor.startswith("^")],
                bool(scope),
                types,
                within,
            )
            if op.type in _BRANCHES:
                yield from self._branch(op)
            elif op.type in _LOOPS:
                yield from self._call(op, "body", "Enter", "Exit")
            elif op.type in _CALLS:
                yield from self._call(op, "f", "Identity", "Identity")
            else:
                yield op

    def _branch(self, op: Op) -> Iterator[Op]:
        condition, *arguments = op.inputs
        names = [f"{op.name}/switch_{index}" for index in range(len(arguments))]
        for name, argument in zip(names, arguments, strict=True):
            ports = [f"{name}:0", f"{name}:1"]
            yield Op(name, "Switch", [argument, condition], ports, in_function=True, caller=op)
        results = []
        for port, branch in enumerate(("else_branch", "then_branch")):
            body, returned = self._body(op, branch, [f"{name}:{port}" for name in names])
            yield from body
            results.append(returned)
        for index, sources in enumerate(zip(*results, strict=False)):
            yield _result(op, index, "Merge", list(sources))

    def _call(self, op: Op, attribute: str, entering: str, leaving: str) -> Iterator[Op]:
        names = [f"{op.name}/argument_{index}" for index in range(len(op.inputs))]
        for name, argument in zip(names, op.inputs, strict=True):
            yield Op(name, entering, [argument], [f"{name}:0"], in_function=True, caller=op)
        body, returned = self._body(op, attribute, [f"{name}:0" for name in names])
        yield from body
        waits = []
        if op.type in _LOOPS:
            test, goes_on = self._body(op, "cond", [f"{name}:0" for name in names])
            waits, within = [f"{op.name}/goes_on"], (*op.within, (op.name, "body"))
            yield from test
            yield Op(waits[0], "LoopCond", goes_on, [f"{waits[0]}:0"], {}, (), True, (), within)
        for index, source in enumerate(returned):
            yield dataclasses.replace(_result(op, index, leaving, [source]), controls=waits)

    def _body(self, op: Op, attribute: str, arguments: list[str]) -> tuple[list[Op], list[str]]:
        function = self.functions.get(op.attr[attribute].func.name)
        if function is None:
            return [], []
        scope = f"{op.name}/{attribute}/"
        given = dict(zip((a.name for a in function.signature.input_arg), arguments, strict=False))
        nodes = {node.name: node for node in function.node_def}

        def resolve(tensor: str) -> str:
            if tensor in given:
                return given[tensor]
            name, argument, index = tensor.split(":")
            names = [output for output, _ in output_types(nodes[name])]
            offset = names.index(argument) if argument in names else 0
            return f"{scope}{name}:{offset + int(index)}"

        returned = [resolve(function.ret[result.name]) for result in function.signature.output_arg]
        part = () if op.type in _CALLS else ((op.name, attribute.replace("cond", "body")),)
        return list(self.nodes(function.node_def, scope, resolve, op.within + part)), returned


def _result(caller: Op, index: int, op_type: str, sources: list[str]) -> Op:
    """Makes an op for one output of an op that calls a function."""
    output, types = f"{caller.name}:{index}", caller.types[index : index + 1]
    name = output.removesuffix(":0")
    return Op(
        name, op_type, sources, [output], {}, (), caller.in_function, types, caller.within, caller
    )
