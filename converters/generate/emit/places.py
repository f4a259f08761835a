"""Tells where each of the graph's variables lives in the generated code."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from converters.generate.ir.state import Member
from converters.graphs.saved import SavedGraph

_STATISTICS = ("moving_mean", "moving_variance")
_FEWEST_TO_FILTER = 3
_RANK_TESTS: dict[str, Callable[[int], bool]] = {
    "> 1": lambda rank: rank > 1,
    "== 2": lambda rank: rank == 2,
    "== 4": lambda rank: rank == 4,
}


@dataclasses.dataclass
class Places:
    graph: SavedGraph
    root: Member
    trained: Collection[str]
    """The variables that TF1 called trainable, or that a step has a gradient for."""
    keras: int
    of_trainer: dict[str, str] = dataclasses.field(default_factory=dict)
    """The expression for each variable outside the model."""
    holders: dict[object, str] = dataclasses.field(default_factory=dict)
    """The trainer's attribute for each optimizer and each set of averages."""

    def __post_init__(self) -> None:
        self.of_model: dict[str, tuple[str, ...]] = {}
        self.of_layer = {member.layer: member for member in self.root.walk() if member.layer}
        self.trainable: set[str] = set()
        self._biases = {layer.variables.get("bias") for layer in self.of_layer}
        for member in self.root.walk():
            if member.variable:
                self.of_model[member.variable] = path_of(member)
                if member.variable in self.trained:
                    self.trainable.add(member.variable)
            elif member.layer:
                self._add_layer(member)
        self._rank = {name: rank for rank, name in enumerate(self._in_keras_order(self.root))}

    def member(self, member: Member, scope: Member | None = None) -> str:
        """Returns the expression for it, inside the block `scope` or else in the trainer."""
        return _seen_from(scope, path_of(member))

    def members(self, members: Sequence[Member], scope: Member | None) -> str:
        """Returns the expression for neighbours in a list of blocks."""
        first, parent = members[0], members[0].parent
        assert parent is not None and first.index is not None
        length = sum(child.attribute == first.attribute for child in parent.children)
        whole, end = f"{self.member(parent, scope)}.{first.attribute}", first.index + len(members)
        if len(members) == length:
            return whole
        return f"{whole}[{first.index or ''}:{end if end < length else ''}]"

    def variable(self, name: str, scope: Member | None = None) -> str:
        """Returns the expression for it as a `tf.Variable`."""
        if name in self.of_trainer:
            return self.of_trainer[name]
        place = _seen_from(scope, self.of_model[name])
        return f"{place}.value" if self.keras == 3 else place

    def in_order(self, keys: Collection[str]) -> list[str]:
        """Returns the one order that all lists with these keys have."""
        return sorted(keys, key=lambda key: (self._rank.get(key, len(self._rank)), key))

    def variables(self, members: Mapping[str, str]) -> str:
        """Returns the expression for a list of variables, by the model's own lists if they fit."""
        names = [members[key] for key in self.in_order(members)]
        if not all(name in self.of_model for name in names):
            return f"[{', '.join(map(self.variable, names))}]"
        source = self.filtered(members)
        if source is None:
            parts = list(self._runs(names))
            is_whole = len(parts) == 1 and parts[0].startswith("*")
            source = parts[0].removeprefix("*") if is_whole else f"[{', '.join(parts)}]"
        elif self.keras == 2:
            return f"[w for w in {source}]"
        return f"[w.value for w in {source}]" if self.keras == 3 else source

    def filtered(self, members: Mapping[str, str]) -> str | None:
        """Returns what follows `for w in`, if the list is a block's weights of certain ranks."""
        names = [members[key] for key in self.in_order(members)]
        if not set(names) <= self.of_model.keys() or len([*self._runs(names)]) < _FEWEST_TO_FILTER:
            return None
        for member in self.root.walk():
            own = self._lists(member)["trainable"]
            for test, fits in _RANK_TESTS.items():
                if names == [name for name in own if fits(self._rank_of(name))]:
                    return f"{self.member(member)}.trainable_variables if len(w.shape) {test}"
        return None

    def _add_layer(self, member: Member) -> None:
        assert member.layer is not None
        variables = member.layer.variables
        for attribute, name in variables.items():
            if (member.layer.kind, attribute, self.keras) == ("DepthwiseConv2D", "kernel", 2):
                attribute = "depthwise_kernel"
            self.of_model[name] = (*path_of(member), attribute)
        if any(name in self.trained for name in variables.values()):
            self.trainable |= {name for key, name in variables.items() if key not in _STATISTICS}

    def _in_keras_order(self, member: Member) -> list[str]:
        """Keras 2 lists a model's own weights after its layers', and a layer's before."""
        if member is self.root and self.keras == 2:
            children = sorted(member.children, key=lambda child: child.variable is not None)
            return [name for child in children for name in child.variables()]
        return member.variables()

    def _lists(self, member: Member) -> dict[str, list[str]]:
        names = self._in_keras_order(member)
        trainable = [name for name in names if name in self.trainable]
        return {"trainable": trainable, "non_trainable": [] if trainable else names}

    def _runs(self, names: list[str]) -> Iterator[str]:
        runs: dict[str, list[tuple[list[str], str]]] = {}
        for member in (member for member in self.root.walk() if not member.variable):
            for kind, run in self._lists(member).items():
                text = f"*{self.member(member)}.{kind}_variables"
                runs.setdefault(run[0] if run[1:] else "", []).append((run, text))
        start = 0
        while start < len(names):
            alone = [names[start]], _seen_from(None, self.of_model[names[start]])
            fitting = (r for r in runs.get(names[start], ()) if names[start:][: len(r[0])] == r[0])
            run, text = next(fitting, alone)
            start += len(run)
            yield text

    def _rank_of(self, name: str) -> int:
        """Returns a variable's rank in the code, where any bias is a vector."""
        return 1 if name in self._biases else len(self.graph.shape_of_variable(name))


def path_of(member: Member) -> tuple[str, ...]:
    """Returns the way to it from the model, such as `("blocks[0]", "conv1")`."""
    if member.parent is None:
        return ()
    step = member.attribute if member.index is None else f"{member.attribute}[{member.index}]"
    return (*path_of(member.parent), step)


def _seen_from(scope: Member | None, path: Sequence[str]) -> str:
    steps = path[len(path_of(scope)) :] if scope else ["model", *path]
    return ".".join(["self", *steps])
