"""The objects that hold a port's variables: layers, the model's tree, optimizers and averages."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from converters.graphs.training import TrainingStep


@dataclasses.dataclass(eq=False)
class KerasLayer:
    kind: str
    """Its class."""
    variables: dict[str, str]
    """The graph's variable for each of its attributes, in the order in which it makes them."""
    settings: dict[str, Any]
    channels: int
    rank: int | None = None
    """The input's rank, if `build()` needs it."""
    updates: set[bool] = dataclasses.field(default_factory=set)
    """For batch norm, whether its calls in training mode move its statistics."""

    def __repr__(self) -> str:
        return f"{self.kind}({', '.join(self.variables.values())})"


@dataclasses.dataclass(eq=False)
class Member:
    """The model, or one of its attributes: a variable, a layer, or a block of further members."""

    scope: tuple[str, ...]
    """In the graph."""
    label: str
    variable: str | None = None
    layer: KerasLayer | None = None
    children: list["Member"] = dataclasses.field(default_factory=list)
    parent: "Member | None" = None
    attribute: str = ""
    index: int | None = None
    """Its place, if its attribute is a list of blocks."""

    def __repr__(self) -> str:
        return self.label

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


@dataclasses.dataclass(eq=False)
class Optimizer:
    kind: str
    settings: dict[str, Any]
    rate: float | str | None
    """A constant, the tensor of a schedule, or None if each step gives the rate."""
    step: TrainingStep = dataclasses.field(repr=False)
    slots: dict[str, list[str]] = dataclasses.field(default_factory=dict, repr=False)
    """By the variable that they serve."""
    powers: list[str] = dataclasses.field(default_factory=list, repr=False)


@dataclasses.dataclass(eq=False)
class Averages:
    decay: float
    counter: str | None
    shadows: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)
