"""Arranges the model's variables and layers in a tree of classes."""

import collections
import re

from converters.generate.ir.program import Program
from converters.generate.ir.state import Member
from converters.generate.naming import attributes_of_layers, identifier, stem_of, unused

_FEWEST_IN_A_LIST = 3
_STEMS = {"BatchNorm": "norm", "LayerNormalization": "norm", "Dense": "dense", "LSTMCell": "cell"}
_PART = re.compile(
    r"(?<![a-z])(kernels?|weights?|w|matrix|filters?|variable|gamma|beta|moving_mean)(?![a-z])"
)


def arrange_flat(program: Program) -> None:
    """Makes each variable and layer an attribute of the model itself."""
    leaves = _leaves(program)
    for leaf in leaves:
        leaf.label = "_".join(leaf.scope)
    _adopt(program, leaves)


def arrange_by_scope(program: Program) -> None:
    """Makes a block of each scope that holds several things."""
    members = _grouped(_leaves(program), 0)
    while len(members) == 1 and members[0].children:
        members = members[0].children
    _adopt(program, members)


def _adopt(program: Program, members: list[Member]) -> None:
    program.model = Member((), "model", children=members)
    _name_children(program.model)


def _leaves(program: Program) -> list[Member]:
    """Counters, optimizer state and scalars that only training uses stay with the trainer."""
    served = program.predict.body.nodes() if program.predict else []
    needed = {*program.trained(), *program.layers, *(node.value.variable for node in served)}
    excluded = {*program.holders, *(name for step in program.steps for name in step.counters)}
    leaves: dict[object, Member] = {}
    for name in program.variables():
        if name in excluded or not (name in needed or program.graph.shape_of_variable(name)):
            continue
        layer = program.layers.get(name)
        *scopes, leaf = (next(iter(layer.variables.values())) if layer else name).split("/")
        if layer:
            rest = _PART.sub("", identifier(leaf)).strip("_")
            leaf = rest if re.search("[a-z]{2}", rest) else _STEMS.get(layer.kind, "conv")
        leaves.setdefault(
            layer or name, Member((*scopes, leaf), leaf, None if layer else name, layer)
        )
    return list(leaves.values())


def _grouped(leaves: list[Member], depth: int) -> list[Member]:
    groups = collections.defaultdict(list)
    for leaf in leaves:
        groups[leaf.scope[depth] if leaf.scope[depth + 1 :] else leaf].append(leaf)
    members = []
    for first, *others in groups.values():
        scope = first.scope[depth]
        if others:
            children = _grouped([first, *others], depth + 1)
            while len(children) == 1:
                children = children[0].children
            members.append(Member(first.scope[: depth + 1], scope, children=children))
            continue
        if first.scope[depth + 1 :] and scope not in ("BatchNorm", "LayerNorm"):
            first.label = f"{scope}_{first.label}" if first.variable else scope
        members.append(first)
    return members


def _name_children(parent: Member) -> None:
    series = collections.defaultdict(list)
    for child in (child for child in parent.children if child.children):
        series[stem_of(identifier(child.label, "block"))].append(child)
    taken = set(attributes_of_layers()) if parent.children else set()
    ordered: list[Member] = []
    # A number that all of them end in tells their block from its siblings, not them apart.
    endings = {re.sub(r".*?(_\d+)?$", r"\1", child.label, count=1) for child in parent.children}
    ending = endings.pop() if len(endings) == 1 and parent.scope else ""
    for child in (child for child in parent.children if child not in ordered):
        name = identifier(child.label.removesuffix(ending), "block" if child.children else "weight")
        name = f"{name}_layer" if name in attributes_of_layers() else name
        alike = series.get(stem_of(name), [])
        is_list = len(alike) >= _FEWEST_IN_A_LIST and child in alike and stem_of(name) != "conv"
        if is_list:
            name = identifier(f"{stem_of(name)}s".replace("layers", "blocks"))
        taken.add(name := unused(name, taken))
        for index, member in enumerate(alike if is_list else [child]):
            member.parent, member.attribute = parent, name
            member.index = index if is_list else None
            _name_children(member)
            ordered.append(member)
    parent.children = ordered
