"""Ports the initializers that Keras has no name for, op by op."""

import collections
from collections.abc import Callable, Mapping

from converters.generate.initializers import Initializers
from converters.generate.ir.building import AsTensor, library_call
from converters.generate.ir.program import Program
from converters.generate.ir.state import KerasLayer
from converters.generate.ir.structure import Function
from converters.generate.lifting.lifter import Lifter
from converters.generate.passes.idioms import find_idioms
from converters.generate.passes.simplify import simplify
from converters.generate.passes.subscripts import find_subscripts, lower_resource_ops
from converters.graphs import op_types
from converters.graphs.calls import is_foreign
from converters.graphs.ordering import needed_ops

_BUILT_IN = {"beta": 0, "moving_mean": 0, "moving_variance": 1}
"""What a layer starts these at, without a setting for it."""


class FirstValues:
    """Finds the variables that their layer or `add_weight` would start otherwise than TF1 did.

    Attributes:
      functions: They assign those variables, each function after those whose results it reads.
      unknown: The variables whose first values come from Python code or from a feed.
    """

    def __init__(
        self,
        program: Program,
        initializers: Initializers,
        lifter_for: Callable[[list[str]], Lifter],
    ) -> None:
        graph, layers, of_model = program.graph, program.layers, set(program.model.variables())
        variables = [name for name in program.variables() if name not in program.holders]
        self.unknown: list[str] = []
        depths: dict[str, int] = {}
        for name in variables:
            if _has_an_initializer(name, layers.get(name), initializers, name in of_model):
                continue
            ops = needed_ops(graph.flow, [f"{name}/Assign"], ())
            sources = {op.name for op in ops if op.type in op_types.VARIABLES} - {name}
            waits = op_types.PLACEHOLDERS | op_types.READERS
            is_opaque = any(is_foreign(op) or op.type in waits for op in ops)
            if is_opaque or not sources <= set(variables) - set(self.unknown):
                self.unknown.append(name)
            else:
                depths[name] = 1 + max((depths.get(source, 0) for source in sources), default=0)
        waves = collections.defaultdict(list)
        for name, depth in depths.items():
            waves[depth].append(f"{name}/Assign")
        self.functions = [_lifted(lifter_for(waves[depth]), layers) for depth in sorted(waves)]


def _has_an_initializer(
    variable: str, layer: KerasLayer | None, initializers: Initializers, is_weight: bool
) -> bool:
    if not is_weight:
        return initializers.constant_of(variable) is not None
    if layer is None:
        return initializers.has_one_for(variable)
    attribute = next(key for key, name in layer.variables.items() if name == variable)
    built_in = 0 if (layer.kind, attribute) == ("LSTMCell", "bias") else _BUILT_IN.get(attribute)
    if built_in is None:
        return initializers.has_one_for(variable)
    return bool(initializers.first_number(variable) == built_in)


def _lifted(lifter: Lifter, layers: Mapping[str, KerasLayer]) -> Function:
    lifter.add_writes(lifter.order.writes)
    for write in lifter.body.effects:
        (variable,), (value,) = write.writes, write.inputs
        is_bias = variable in layers and variable == layers[variable].variables.get("bias")
        if is_bias and value.rank != 1:
            write.inputs = [library_call(write, "tf.reshape", AsTensor(value), [-1], stem="bias")]
    for rewrite in (simplify, find_idioms, find_subscripts, lower_resource_ops):
        rewrite(lifter.body)
    return Function("_initialise", lifter.body)
