"""All the functions of a port, with the objects that they share."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from converters.generate.ir.nodes import VariableList
from converters.generate.ir.state import Averages, KerasLayer, Member, Optimizer
from converters.generate.ir.structure import Function, Node, Read, UnsupportedPattern
from converters.graphs.saved import SavedGraph
from converters.graphs.training import TrainingStep


@dataclasses.dataclass
class Program:
    graph: SavedGraph
    steps: dict[TrainingStep, Function] = dataclasses.field(default_factory=dict)
    """The method of each step, `predict` among them."""
    predict: Function | None = None
    rates: dict[Optimizer, Function] = dataclasses.field(default_factory=dict)
    """The learning rates that follow a schedule."""
    optimizers: dict[Any, Optimizer] = dataclasses.field(default_factory=dict)
    averages: dict[Any, Averages] = dataclasses.field(default_factory=dict)
    holders: dict[str, Optimizer | Averages] = dataclasses.field(default_factory=dict)
    """The owner of each slot, power and shadow."""
    layers: dict[str, KerasLayer] = dataclasses.field(default_factory=dict)
    """By variable. A variable belongs to at most one."""
    model: Member = dataclasses.field(default_factory=lambda: Member((), "model"))

    @property
    def functions(self) -> list[Function]:
        return [*self.steps.values(), *self.rates.values()]

    def nodes(self) -> Iterator[Node]:
        for function in self.functions:
            yield from function.body.nodes()

    def hold(self, variable: str, holder: Optimizer | Averages) -> None:
        if self.holders.setdefault(variable, holder) is not holder:
            raise UnsupportedPattern(f"two optimizers share {variable}")

    def variables(self) -> list[str]:
        """Returns the variables that the code holds, in the order in which TF1 made them."""
        used = {*self.layers, *self.holders}
        for node in self.nodes():
            used.update(node.writes)
            if isinstance(node, Read):
                used.add(node.variable)
            elif isinstance(node, VariableList):
                used.update(node.members.values())
        return [name for name in self.graph.nodes if name in used]

    def trained(self) -> set[str]:
        """Returns the variables that TF1 called trainable, or that a step has a gradient for."""
        calls = (call for step in self.steps for call in step.gradients.values())
        return {*self.graph.collection("trainable_variables")}.union(*calls)
