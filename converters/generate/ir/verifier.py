"""Checks what every pass must leave true of a function."""

from collections.abc import Iterator

from converters.generate.ir.nodes import BlockCall, Cond, Loop
from converters.generate.ir.structure import Block, Function, Node, Param


class MalformedIR(Exception):
    """A fault of the generator, which no plainer form may hide."""


def verify(function: Function, stage: str) -> None:
    nodes = function.body.nodes()
    seen: set[Node] = set()
    problems = [f"its body {problem}" for problem in _block_problems(function.body)]
    for node in nodes:
        problems += (f"{node.label} {problem}" for problem in _node_problems(node, seen))
        seen.add(node)
    if problems:
        raise MalformedIR(f"In {function.name}, after {stage}, {problems[0]}.")


def _node_problems(node: Node, earlier: set[Node]) -> Iterator[str]:
    if any(value.node not in earlier for value in node.dependencies()):
        yield "depends on itself"
    if any(value.variable is None for value in node.reads):
        yield "reads something that is no variable"
    if isinstance(node, Param) and (node.block is None or node not in node.block.params):
        yield "is no parameter of its block"
    yield from _operand_problems(node)
    for block in node.blocks:
        if block.owner is not node:
            yield "holds another node's block"
        yield from _block_problems(block)
    if isinstance(node, Loop | BlockCall):
        if any(len(block.params) != len(node.inputs) for block in node.blocks):
            yield "has not one input for each parameter"
        if len(node.blocks[-1].results) != len(node.dtypes):
            yield "has other results than its body"
    if isinstance(node, Cond) and {len(b.results) for b in node.blocks} != {len(node.dtypes)}:
        yield "has other results than its branches"


def _block_problems(block: Block) -> Iterator[str]:
    yield from _operand_problems(block)
    if any(effect.block is not block for effect in block.effects):
        yield "has an effect that lies in another block"


def _operand_problems(user: Node | Block) -> Iterator[str]:
    for value in user.operands:
        if user not in value.node.users:
            yield f"is missing from the users of {value.node.label}"
        if value.node.dtypes and value.port >= len(value.node.dtypes):
            yield f"uses a result that {value.node.label} does not have"
