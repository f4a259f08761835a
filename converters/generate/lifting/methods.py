"""Lifts each step of a task as one method, and names it, its arguments and its results."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from converters.generate.ir.building import constant, library_call
from converters.generate.ir.nodes import Op
from converters.generate.ir.program import Program
from converters.generate.ir.structure import Function, Input, Leaf, Value
from converters.generate.lifting.contexts import Contexts
from converters.generate.lifting.lifter import Lifter, Lifting
from converters.generate.lifting.optimizers import lift_optimizers
from converters.generate.naming import hint_of, identifier, unused
from converters.generate.planning.prediction import PREDICT
from converters.generate.planning.task import Task
from converters.graphs import op_types
from converters.graphs.endpoints import describe, inference_values
from converters.graphs.saved import SavedGraph
from converters.graphs.training import Mode, TrainingStep
from lockstep_common.tensors import Feed

LOSS = "loss"
POSITION = "batches_seen"
"""The trainer's attribute that tells where in its schedule it is."""
_OF_THE_TRAINER = ("model", "predict", "save", "checkpoint", "optimizer", "averages", POSITION)


class MethodLifter:
    def __init__(self, task: Task, lifting: Lifting) -> None:
        self._task, self._lifting = task, lifting
        self._contexts = functools.cache(lambda mode: Contexts(mode.graph.flow))
        self._off = inference_values(task.graph)
        capture = task.graph.checkpoint.capture
        self._in_source = capture.names if capture else {}
        self.names = set(_OF_THE_TRAINER)
        """The trainer's attributes so far."""
        self.untaped: set[str] = set()
        """The `tf.gradients` calls that are written out op by op."""

    def lifter(self, mode: Mode, ends: Sequence[str], feed: Feed) -> Lifter:
        shapes = {tensor: np.shape(value) for tensor, value in feed.items()}
        return Lifter(mode, ends, shapes, self._lifting, self._contexts(mode))

    def method_name(self, preferred: str) -> str:
        self.names.add(name := unused(preferred, self.names))
        return name

    def program(self, has_optimizers: bool) -> Program:
        task, program = self._task, Program(self._task.graph)
        for step in sorted(
            task.steps, key=lambda step: (not step.trains, step is not task.predict)
        ):
            lifter = self.lifter(step.mode, [*step.targets, *step.results], task.steps[step])
            self.untaped |= lifter.untaped
            program.steps[step] = self._with_results(step, lifter)
            covered = lift_optimizers(program, step, lifter) if has_optimizers else set()
            lifter.add_writes(write for write in lifter.order.writes if write not in covered)
        if task.predict:
            program.predict = program.steps[task.predict]
            self._default_to_inference(program.predict, task.steps[task.predict])
        for optimizer in program.optimizers.values():
            if isinstance(optimizer.rate, str):
                lifter = self.lifter(optimizer.step.mode, [optimizer.rate], {})
                lifter.body.results = lifter.values([optimizer.rate])
                program.rates[optimizer] = Function(self.method_name("learning_rate"), lifter.body)
        return program

    def name_inputs(self, program: Program) -> dict[str, str]:
        """Gives each fed tensor one name in all methods, and returns those."""
        keys = _by_tensor(self._task.graph.signature("inputs"))
        inputs = [node for function in program.steps.values() for node in function.inputs()]
        arguments: dict[str, str] = {}
        for node in sorted(inputs, key=lambda node: node.position):
            if node.name not in arguments:
                preferred = keys.get(node.name) or self._input_name(node, program)
                arguments[node.name] = unused(identifier(preferred), arguments.values())
            node.hints[0] = arguments[node.name]
        return arguments

    def _with_results(self, step: TrainingStep, lifter: Lifter) -> Function:
        keys, body = self._in_source, lifter.body
        if step is self._task.predict:
            function = Function(PREDICT, body)
            keys = keys | _by_tensor(self._task.graph.signature("outputs"))
        else:
            function = Function(self.method_name(_step_name(step, self._task)), body)
        if step.losses:
            terms = lifter.values([term.tensor for term in step.losses])
            function.outputs[LOSS] = LOSS
            body.results = [_loss(terms, step.tower_share, lifter)]
        for tensor in (tensor for tensor in step.fetches if tensor != step.scalar_loss):
            late = step.late_reads.get(tensor)
            body.results += (lifter.last_value(late) if late else lifter.values([tensor])[0],)
            preferred = identifier(keys[tensor]) if tensor in keys else _output_name(lifter, tensor)
            derivative = step.mode.gradients.derivative(tensor)
            if derivative and (variable := lifter.order.flow.variable_behind(derivative.of)):
                preferred = identifier(f"gradient_of_{variable}")
            function.outputs[tensor] = unused(preferred, function.outputs.values())
        return function

    def _default_to_inference(self, predict: Function, feed: Feed) -> None:
        for node in predict.inputs():
            if node.name in self._off and np.array_equal(feed[node.name], self._off[node.name]):
                node.default = np.asarray(self._off[node.name], node.dtypes[0])

    def _input_name(self, node: Input, program: Program) -> str:
        """Returns the name that its author gave an input, or else one for what it does."""
        flow, path = self._task.graph.flow, node.name.rpartition(":")[0].split("/")
        maker = flow.producer(node.name)
        if maker.type == "Const":
            return "value"
        if "ZeroState" in node.name:
            return "state"
        if maker.type not in op_types.READERS and not path[-1].startswith("Placeholder"):
            is_part = path[1:] and path[-1] in ("indices", "values", "shape")
            return "_".join(path[-2:]) if is_part else path[-1]
        if node.name in self._in_source:
            return self._in_source[node.name]
        if (off := self._off.get(node.name)) is not None:
            return "keep_prob" if off else "dropout_rate"
        updates = (update for step in program.steps for update in step.updates)
        rates = (flow.origin(update.inputs.get("learning_rate", "")) for update in updates)
        if flow.origin(node.name) in rates:
            return "learning_rate"
        served = [other.name for other in program.predict.inputs()] if program.predict else None
        return "inputs" if served is None or node.name in served else "targets"


def named_constants(graph: SavedGraph) -> dict[str, str]:
    """Returns the name for each float that the script made a `tf.constant` and gave a name."""
    names: dict[str, str] = {}
    for tensor, name in graph.checkpoint.capture.names.items() if graph.checkpoint.capture else ():
        if graph.flow.producer(tensor).type == "Const":
            found = describe(graph, tensor)
            if found.shape == () and found.dtype in ("float32", "float64"):
                taken = {*names.values(), "constants", "checkpoints", "schedule"}
                names[tensor] = unused(identifier(name).rstrip("_"), taken)
    return {tensor: name.upper() for tensor, name in names.items()}


def _step_name(step: TrainingStep, task: Task) -> str:
    """Returns the name that the author gave its op, or else one for what it does."""
    is_own = [other.label for other in task.steps].count(step.label) == 1  # Not a loop's variable.
    label = step.label if is_own else ""
    if not step.targets and step.fetches_gradients:
        return "compute_gradients"
    if not step.targets:
        has_scalars = any(describe(step.mode.graph, t).shape == () for t in step.fetches)
        return "evaluate" if has_scalars else f"compute_{identifier(label, 'outputs')}"
    if [other for other in task.steps if other.trains or not step.trains] == [step]:
        return "train_step"
    given = hint_of(step.targets[0]) and step.targets[0]
    if not step.trains:
        first, *others = step.order.by_variable
        return identifier(given or label or ("update" if others else f"assign_{first}"))
    scopes = {update.nodes["var"].partition("/")[0] for update in step.updates}
    if len(scopes) == 1 and not given and not label:
        return f"train_{identifier(scopes.pop()).rstrip('_')}"
    name = identifier(given or label or step.targets[0], "step").rstrip("_")
    return name if any(word in name for word in ("train_", "_train", "update")) else f"{name}_step"


def _loss(terms: list[Value], share: float, lifter: Lifter) -> Value:
    place = Op("AddV2").placed(lifter.body, max(term.node.order for term in terms))
    place.typed(terms[0].dtype, ())
    total, *others = (
        t if t.shape == () else library_call(place, "tf.reduce_sum", t) for t in terms
    )
    for term in others:
        total = place.derive(Op("AddV2"), total, term).value
    if share != 1:
        total = place.derive(Op("Mul"), total, constant(share, total.dtype)).value
    if not isinstance(total.node, Leaf):
        total.node.hints[total.port] = LOSS
    return total


def _output_name(lifter: Lifter, tensor: str) -> str:
    """Returns the last part of a tensor's name that its author chose."""
    op = lifter.order.flow.producer(tensor)
    path = op.name.split("/")
    is_own = path[-1].islower() and op.type == "Identity"
    chosen = (part for part in reversed(path) if is_own or hint_of(part))
    return identifier(next(chosen, path[-1]), "output")


def _by_tensor(signature: Mapping[str, str]) -> dict[str, str]:
    return {tensor: key for key, tensor in signature.items()}
