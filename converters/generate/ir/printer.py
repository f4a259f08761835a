"""Shows a function's IR as text, for tests and for `--verbosity=1`."""

import dataclasses
from collections.abc import Iterator

from converters.generate.ir.nodes import Op
from converters.generate.ir.structure import (
    Block,
    Const,
    Function,
    Input,
    Leaf,
    Node,
    Read,
    Setting,
    Value,
)


def ir_text(function: Function) -> str:
    """`%3` is a result, `@w` a variable, and `@w'1` that variable after its first write."""
    nodes = function.body.nodes()
    numbers: dict[Node, int] = {}

    def name_of(value: Value) -> str:
        match value.node:
            case Const(array=array):
                return str(array.tolist()) if array.size <= 8 else f"array{list(array.shape)}"
            case Setting(identifier=name) | Input(name=name):
                return name
            case Read(variable=variable, version=version):
                return f"@{variable}'{version}" if version else f"@{variable}"
        number = numbers.setdefault(value.node, len(numbers))
        return f"%{number}.{value.port}" if value.port else f"%{number}"

    def lines_of(block: Block, header: str) -> Iterator[str]:
        yield f"{header}({', '.join(name_of(param.value) for param in block.params)}):"
        for node in (node for node in nodes if node.block is block and not isinstance(node, Leaf)):
            arguments = ", ".join([*map(name_of, node.inputs), *_fields_of(node)])
            writes = f" writes {', '.join(node.writes)}" if node.writes else ""
            place = f"  # {node.origin.place}" if node.origin else ""
            yield f"  {name_of(node.value)} = {node.type}({arguments}){writes}{place}"
            for inner in node.blocks:
                yield from (f"    {line}" for line in lines_of(inner, "block"))
        yield f"  return {', '.join(map(name_of, block.results))}".rstrip()

    return "\n".join(lines_of(function.body, function.name))


def _fields_of(node: Node) -> Iterator[str]:
    for field in dataclasses.fields(node) if not isinstance(node, Op) else ():
        if (value := getattr(node, field.name)) not in (None, "", {}, ()):
            yield f"{field.name}={value!r}"
