"""Tells where each of the graph's variables lives in the generated code."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from converters.generate.lifting import variable_type
from converters.generate.modules import Member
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
                self.of_model[member.variable] = member.attribute
                self.trainable |= {member.variable} if member.variable in self.trained else set()
            elif member.layer:
                self._add_layer(member)
        self._rank = {name: rank for rank, name in enumerate(self._in_keras_order(self.root))}

    def member(self, path: Sequence[str], scope: Member | None) -> str:
        """Spells a part of the model, inside the block `scope` or else in the trainer."""
        return ".".join(["self", *(path[len(scope.attribute) :] if scope else ["model", *path])])

    def variable(self, name: str, scope: Member | None = None) -> str:
        """Spells it as a `tf.Variable`."""
        if name in self.of_trainer:
            return self.of_trainer[name]
        return self.member(self.of_model[name], scope) + ".value" * (self.keras == 3)

    def in_order(self, keys: Collection[str]) -> list[str]:
        """Returns the one order that all lists with these keys have."""
        return sorted(keys, key=lambda key: (self._rank.get(key, len(self._rank)), key))

    def variables(self, members: Mapping[str, str]) -> str:
        """Spells a list of variables, by the model's own lists where those fit."""
        names = [members[key] for key in self.in_order(members)]
        if not all(name in self.of_model for name in names):
            return f"[{', '.join(map(self.variable, names))}]"
        parts = list(self._runs(names))
        whole = parts[0][1:] if len(parts) == 1 and parts[0][0] == "*" else f"[{', '.join(parts)}]"
        element, condition = "w.value" if self.keras == 3 else "w", ""
        for member in self.root.walk() if len(parts) >= _FEWEST_TO_FILTER else ():
            for test, fits in _RANK_TESTS.items():
                own = self._lists(member)["trainable"]
                if not condition and names == [name for name in own if fits(self._rank_of(name))]:
                    whole = f"{self.member(member.attribute, None)}.trainable_variables"
                    condition = f" if len(w.shape) {test}"
        return f"[{element} for w in {whole}{condition}]" if condition or element != "w" else whole

    def _add_layer(self, member: Member) -> None:
        assert member.layer is not None
        variables = member.layer.variables
        for attribute, name in variables.items():
            is_renamed = (member.layer.kind, attribute, self.keras) == (
                "DepthwiseConv2D",
                "kernel",
                2,
            )
            self.of_model[name] = (*member.attribute, "depthwise_" * is_renamed + attribute)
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
                text = f"*{self.member(member.attribute, None)}.{kind}_variables"
                runs.setdefault(run[0] if run[1:] else "", []).append((run, text))
        start = 0
        while start < len(names):
            alone = [names[start]], self.member(self.of_model[names[start]], None)
            fitting = (r for r in runs.get(names[start], ()) if names[start:][: len(r[0])] == r[0])
            run, text = next(fitting, alone)
            start += len(run)
            yield text

    def _rank_of(self, name: str) -> int:
        """Returns a variable's rank in the code, where any bias is a vector."""
        return 1 if name in self._biases else len(variable_type(self.graph.nodes[name])[1])
