"""What is to be ported."""

import dataclasses
from collections.abc import Mapping

from converters.graphs.calls import Call
from converters.graphs.saved import SavedGraph
from converters.graphs.training import TrainingStep
from lockstep_common.checkpoints.captures import Kind, Role
from lockstep_common.tensors import Array, Feed

Schedule = list[tuple[int, tuple[TrainingStep, ...]]]
"""For so many batches in a row, these steps run on each. After the last it starts again."""


@dataclasses.dataclass
class SetUp:
    """What the script did to new variables before it trained them."""

    actions: list[Call | list[str]] = dataclasses.field(default_factory=list)
    """In order: a call to repeat, or the variables that it filled with arrays."""
    rates: dict[str, Array] = dataclasses.field(default_factory=dict)
    """The value of each learning rate whose initializer gives 0, and that no action sets."""
    obstacle: str = ""
    """Why it cannot be repeated."""


@dataclasses.dataclass
class Task:
    graph: SavedGraph
    steps: Mapping[TrainingStep, Feed]
    """The step of each method, with one of its batches."""
    predict: TrainingStep | None
    schedule: Schedule
    """It is empty where the order of the steps is unknown."""
    set_up: SetUp

    @property
    def rollbacks(self) -> list[Kind]:
        """Returns the calls with which the script goes back to what it saved earlier."""
        kinds = self.graph.checkpoint.capture.kinds if self.graph.checkpoint.capture else []
        return [kind for kind in kinds if kind.role is Role.RESTORE and kind.replaces]
