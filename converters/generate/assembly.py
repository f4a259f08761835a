"""Lifts a task into the IR and runs the passes, in one style."""

import dataclasses

from converters.generate.first_values import FirstValues
from converters.generate.initializers import Initializers
from converters.generate.lifting.lifter import Lifting
from converters.generate.lifting.methods import MethodLifter, named_constants
from converters.generate.passes.order import DROPOUT, OPTIMIZERS, OPTIONAL, run_passes
from converters.generate.planning.task import Task
from lockstep_common.checkpoints.origins import read_origins

_OF_A_CHECKPOINT = ("root", "save_counter", "read", "write", "restore", "sync")


@dataclasses.dataclass(frozen=True)
class Style:
    """The default is the most readable. Each other choice is closer to the graph."""

    passes: tuple[str, ...] = OPTIONAL
    has_tapes: bool = True
    """Whether gradients come from a `GradientTape`, and not from the graph's own ops."""
    pins_shapes: bool = False
    """Whether loops state the shapes that TF1 was told with `set_shape`."""

    def __str__(self) -> str:
        if not self.has_tapes:
            return "plain ops, for the gradients too"
        if not self.passes:
            return "plain ops and tapes"
        name = "layers, tapes and stated shapes" if self.pins_shapes else "layers and tapes"
        left_out = [name for name in OPTIONAL if name not in self.passes]
        return f"{name}, but without the pass for {' or '.join(left_out)}" if left_out else name


class Assembly:
    """The finished IR of a port, with all else that its source is written from."""

    def __init__(self, task: Task, style: Style) -> None:
        self.task, self.style, graph = task, style, task.graph
        origins = read_origins(graph.checkpoint.prefix.parent) if graph.checkpoint.capture else {}
        lifting = Lifting(style.has_tapes, DROPOUT in style.passes, origins, named_constants(graph))
        methods = MethodLifter(task, lifting)
        self.program = methods.program(OPTIMIZERS in style.passes)
        self.restores = {methods.method_name("restore"): kind for kind in task.rollbacks}
        self.names, self.untaped = {*methods.names, *_OF_A_CHECKPOINT}, methods.untaped
        run_passes(self.program, style.passes)
        self.steps, self.variables = self.program.steps, self.program.variables()
        self.arguments = methods.name_inputs(self.program)
        self.initializers = Initializers(graph)
        mode = next(iter(self.steps)).mode
        self.first_values = FirstValues(
            self.program, self.initializers, lambda ends: methods.lifter(mode, ends, {})
        )
