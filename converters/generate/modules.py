"""Arranges variables and layers in a tree of classes."""

import collections
import dataclasses
import re
from collections.abc import Iterator, Sequence

from converters.generate.layers import Layer
from converters.generate.naming import attributes_of_layers, identifier, stem_of, unused
from converters.generate.program import Node

_FEWEST_IN_A_LIST = 3
_STEMS = {"BatchNorm": "norm", "LayerNormalization": "norm", "Dense": "dense", "LSTMCell": "cell"}
_PART = re.compile(
    r"(?<![a-z])(kernels?|weights?|w|matrix|filters?|variable|gamma|beta|moving_mean)(?![a-z])"
)


@dataclasses.dataclass(eq=False)
class Member:
    """An attribute of the model: a variable, a layer, or a block of further members."""

    path: tuple[str, ...]
    """Its scope in the graph."""
    label: str
    variable: str | None = None
    layer: Layer | None = None
    children: list["Member"] = dataclasses.field(default_factory=list)
    attribute: tuple[str, ...] = ()
    """The way to it from the model, such as `("blocks[0]", "conv1")`."""
    calls: list[Node] = dataclasses.field(default_factory=list)

    def walk(self) -> Iterator["Member"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def variables(self) -> list[str]:
        """Returns its variables in Keras's order, which has its own before its layers'."""
        if not self.children:
            return list(self.layer.variables.values()) if self.layer else [self.variable or ""]
        ordered = sorted(self.children, key=lambda child: child.variable is None)
        return [name for child in ordered for name in child.variables()]


def build_tree(variables: Sequence[str], layers: dict[str, Layer], is_nested: bool) -> Member:
    """Returns the model. A scope becomes a block only if it holds several things."""
    leaves: dict[object, Member] = {}
    for name in variables:
        layer = layers.get(name)
        *scopes, leaf = (next(iter(layer.variables.values())) if layer else name).split("/")
        if layer:
            rest = _PART.sub("", identifier(leaf)).strip("_")
            leaf = rest if re.search("[a-z]{2}", rest) else _STEMS.get(layer.kind, "conv")
        path = (*scopes, leaf) if is_nested else ("_".join([*scopes, leaf]),)
        leaves.setdefault(layer or name, Member(path, leaf, None if layer else name, layer))
    root = Member((), "model", children=_grouped(list(leaves.values()), 0))
    while len(root.children) == 1 and root.children[0].children:
        root.children = root.children[0].children
    _name_children(root)
    return root


def _grouped(leaves: list[Member], depth: int) -> list[Member]:
    groups: dict[object, list[Member]] = {}
    for leaf in leaves:
        groups.setdefault(leaf.path[depth] if leaf.path[depth + 1 :] else leaf, []).append(leaf)
    members = []
    for group in groups.values():
        first = group[0]
        if group[1:]:
            children = _grouped(group, depth + 1)
            while len(children) == 1:
                children = children[0].children
            members.append(Member(first.path[: depth + 1], first.path[depth], children=children))
            continue
        if first.path[depth + 1 :]:
            is_norm = first.path[depth] in ("BatchNorm", "LayerNorm")
            own = f"{first.path[depth]}_{first.label}" if first.variable else first.path[depth]
            first.label = first.label if is_norm else own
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
    ending = endings.pop() if len(endings) == 1 and parent.path else ""
    for child in (child for child in parent.children if child not in ordered):
        name = identifier(child.label.removesuffix(ending), "block" if child.children else "weight")
        name = f"{name}_layer" if name in attributes_of_layers() else name
        alike = series.get(stem_of(name), [])
        if len(alike) >= _FEWEST_IN_A_LIST and child in alike and stem_of(name) != "conv":
            taken.add(
                name := unused(identifier(f"{stem_of(name)}s".replace("layers", "blocks")), taken)
            )
            names = [f"{name}[{index}]" for index in range(len(alike))]
        else:
            taken.add(name := unused(name, taken))
            alike, names = [child], [name]
        for member, step in zip(alike, names, strict=True):
            member.attribute = (*parent.attribute, step)
            _name_children(member)
        ordered += alike
    parent.children = ordered
