"""Finds like assignments to several variables, as for a target network."""

import collections

from converters.generate.ir.nodes import AssignLoop, VariableList
from converters.generate.ir.structure import Block
from converters.generate.passes.lists import FEWEST_ALIKE, Elementwise, skeleton_of


def find_assign_loops(body: Block) -> None:
    groups = collections.defaultdict(list)
    for write in body.effects:
        if write.type.startswith("Assign") and len(write.writes) == 1:
            groups[write.type, skeleton_of(write.inputs[0])].append(write)
    for (op_type, _), writes in groups.items():
        versions = {name: version for write in writes for name, version in write.writes.items()}
        if not FEWEST_ALIKE <= len(writes) == len(versions):
            continue
        loop = AssignLoop([*versions], op_type).placed(body, writes[0].order)
        elementwise = Elementwise(loop)
        written = elementwise.variables(loop.keys)
        value = elementwise.expression_for([write.inputs[0] for write in writes])
        if value and not _reads_what_another_iteration_writes(loop):
            loop.blocks[0].results, loop.writes = [written, value], versions
            body.effects = [*(node for node in body.effects if node not in writes), loop]


def _reads_what_another_iteration_writes(loop: AssignLoop) -> bool:
    lists = (value.node for value in loop.inputs if isinstance(value.node, VariableList))
    pairs = (pair for variables in lists for pair in variables.members.items())
    return any(member != key and member in loop.keys for key, member in pairs)
