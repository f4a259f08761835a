"""Rewrites a graph's steps and outputs into the trainer's methods and the model's tree."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from converters.generate.block_calls import CallFinder
from converters.generate.channels import to_channels_last
from converters.generate.contexts import Contexts
from converters.generate.first_values import FirstValues
from converters.generate.idioms import Dropouts, find_dropouts, find_idioms
from converters.generate.initializers import Initializers
from converters.generate.layers import Layers
from converters.generate.lifting import Lifter
from converters.generate.lists import Lists
from converters.generate.modules import Member, build_tree
from converters.generate.naming import hint_of, identifier, unused
from converters.generate.optimizers import Optimizer, Optimizers, gather_gradients
from converters.generate.prediction import PREDICT
from converters.generate.program import LEAVES, Function, Node, Style, Value, constant
from converters.generate.subscripts import find_subscripts
from converters.generate.task import Task
from converters.generate.tidying import tidy
from converters.generate.unrolling import find_unrolled
from converters.graphs import op_types
from converters.graphs.endpoints import describe, inference_values
from converters.graphs.training import Mode, TrainingStep
from lockstep_common.tensors import Feed

LOSS = "loss"
POSITION = "batches_seen"
"""The trainer's attribute that tells where in its schedule it is."""
_OF_THE_TRAINER = ("model", "predict", "save", "checkpoint", "optimizer", "averages", POSITION)
_OF_A_CHECKPOINT = ("root", "save_counter", "read", "write", "restore", "sync")


class Assembly:
    def __init__(self, task: Task, style: Style) -> None:
        self.task, self.style, self.optimizers = task, style, Optimizers()
        self.names = set(_OF_THE_TRAINER)
        """The trainer's attributes so far."""
        self._off = inference_values(task.graph)
        capture = task.graph.checkpoint.capture
        self._in_source = capture.names if capture else {}
        self.untaped: set[str] = set()
        self._contexts = functools.cache(lambda mode: Contexts(mode.graph.flow))
        ordered = sorted(task.steps, key=lambda step: (not step.trains, step is not task.predict))
        self.steps = {step: self._step(step, task.steps[step]) for step in ordered}
        """The method of each step, `predict` among them."""
        self.predict = self.steps[task.predict] if task.predict else None
        self.rates = {
            optimizer: self._rate(optimizer, optimizer.rate)
            for optimizer in self.optimizers.optimizers.values()
            if isinstance(optimizer.rate, str)
        }
        self.restores = {self._method_name("restore"): kind for kind in task.rollbacks}
        self.names.update(_OF_A_CHECKPOINT)
        self.methods = list(self.steps.values())
        self.functions = [*self.methods, *self.rates.values()]
        layers = self._rewrite()
        self.variables = self._variables(layers)
        self.trained = set(task.graph.collection("trainable_variables"))
        self.trained |= {v for step in task.steps for call in step.gradients.values() for v in call}
        self.root = self._tree(layers)
        self._name_inputs()
        self.initializers = Initializers(task.graph)
        self.first_values = self._first_values(layers)

    def _lifter(self, mode: Mode, ends: Sequence[str], feed: Feed) -> Lifter:
        shapes = {tensor: np.shape(value) for tensor, value in feed.items()}
        return Lifter(mode, ends, shapes, self.style, self._contexts(mode))

    def _method_name(self, wish: str) -> str:
        self.names.add(name := unused(wish, self.names))
        return name

    def _step(self, step: TrainingStep, feed: Feed) -> Function:
        lifter = self._lifter(step.mode, [*step.targets, *step.results], feed)
        self.untaped |= lifter.untaped
        is_predict, keys = step is self.task.predict, self._in_source
        name = PREDICT if is_predict else self._method_name(_step_name(step, self.task))
        function = Function(name, lifter.body)
        if step.losses:
            terms = lifter.values([term.tensor for term in step.losses])
            function.outputs[LOSS] = LOSS
            lifter.body.results = [_loss(terms, step.tower_share, lifter)]
        if is_predict:
            keys = keys | _by_tensor(self.task.graph.signature("outputs"))
        for tensor in (tensor for tensor in step.fetches if tensor != step.scalar_loss):
            late = step.late_reads.get(tensor)
            lifter.body.results += [lifter.last_value(late)] if late else lifter.values([tensor])
            wish = identifier(keys[tensor]) if tensor in keys else _output_name(lifter, tensor)
            function.outputs[tensor] = unused(wish, function.outputs.values())
        if self.style.has_patterns:
            self.optimizers.lift(step, lifter)
        else:
            lifter.add_writes(lifter.order.writes)
        for node in function.inputs() if is_predict else ():
            if node.name in self._off and np.array_equal(feed[node.name], self._off[node.name]):
                node.attrs["default"] = np.asarray(self._off[node.name], node.dtypes[0])
        return function

    def _first_values(self, layers: Layers) -> FirstValues:
        mode = next(iter(self.steps)).mode
        found = FirstValues(
            self.task.graph,
            [name for name in self.variables if name not in self.optimizers.state],
            set(self.root.variables()),
            layers.of_variable,
            self.initializers,
            lambda ends: self._lifter(mode, ends, {}),
        )
        for function in found.functions:
            tidy(function.body)
            find_idioms(function.body)
            find_subscripts(function.body)
        return found

    def _rate(self, optimizer: Optimizer, tensor: str) -> Function:
        lifter = self._lifter(optimizer.step.mode, [tensor], {})
        lifter.body.results = lifter.values([tensor])
        return Function(self._method_name("learning_rate"), lifter.body)

    def _rewrite(self) -> Layers:
        dropouts: Dropouts = {}
        lists = {function: Lists() for function in self.functions}
        for function in self.functions:
            to_channels_last(function.body)
            tidy(function.body)
            if self.style.has_patterns:
                find_dropouts(function.body, dropouts)
                tidy(function.body)  # Constants may meet where a mode switch was.
                find_idioms(function.body)
                self.optimizers.find_averages(function.body, lists[function])
        layers = Layers(self.task.graph, self.optimizers.state)
        for function in self.functions:
            if self.style.has_patterns:
                layers.find(function.body)
                find_unrolled(function.body)
                lists[function].find_clipping(function.body)
                lists[function].find_sums(function.body)
            find_subscripts(function.body)
            if self.style.has_patterns:
                lists[function].find_loops(function.body)
            gather_gradients(function.body, lists[function])
        return layers

    def _variables(self, layers: Layers) -> list[str]:
        """Returns the variables that the code holds, in the order in which TF1 made them."""
        used = {*layers.of_variable, *self.optimizers.state}
        for node in (node for function in self.functions for node in function.body.nodes()):
            used |= {
                Value(node).variable or "",
                *node.writes,
                *node.attrs.get("members", {}).values(),
            }
        return [name for name in self.task.graph.nodes if name in used]

    def _tree(self, layers: Layers) -> Member:
        served = (
            {Value(node).variable for node in self.predict.body.nodes()} if self.predict else set()
        )
        of_model = {*self.trained, *served, *layers.of_variable}
        counters = {name for step in self.steps for name in step.counters}
        for name in set(self.variables) - of_model - counters:
            of_model |= {name} if self.task.graph.nodes[name].attr["shape"].shape.dim else set()
        names = [v for v in self.variables if v in of_model - counters - self.optimizers.state]
        root = build_tree(names, layers.of_variable, self.style.has_patterns)
        if self.style.has_patterns:
            CallFinder(root).find(self.methods, self.predict)
        return root

    def _name_inputs(self) -> None:
        """Gives each fed tensor one name in all methods."""
        keys = _by_tensor(self.task.graph.signature("inputs"))
        inputs = [node for function in self.methods for node in function.inputs()]
        self.arguments: dict[str, str] = {}
        for node in sorted(inputs, key=lambda node: node.attrs["place"]):
            if node.name not in self.arguments:
                wish = identifier(keys[node.name]) if node.name in keys else self._input_name(node)
                self.arguments[node.name] = unused(wish, self.arguments.values())
            node.hints[0] = self.arguments[node.name]

    def _input_name(self, node: Node) -> str:
        """Returns the name that its author gave an input, or else one for what it does."""
        path = node.name.rpartition(":")[0].split("/")
        maker = self.task.graph.flow.producer(node.name)
        if maker.type == "Const":
            return "value"
        if "ZeroState" in node.name:
            return "state"
        if maker.type not in op_types.READERS and not path[-1].startswith("Placeholder"):
            is_part = path[1:] and path[-1] in ("indices", "values", "shape")
            return identifier("_".join(path[-2:]) if is_part else path[-1])
        if node.name in self._in_source:
            return identifier(self._in_source[node.name])
        if (off := self._off.get(node.name)) is not None:
            return "keep_prob" if off else "dropout_rate"
        updates = (update for step in self.steps for update in step.updates)
        flow = self.task.graph.flow
        if any(
            flow.origin(u.inputs.get("learning_rate", "")) == flow.origin(node.name)
            for u in updates
        ):
            return "learning_rate"
        is_served = not self.predict or node.name in (other.name for other in self.predict.inputs())
        return "inputs" if is_served else "targets"


def _step_name(step: TrainingStep, task: Task) -> str:
    """Returns the name that the author gave its op, or else one for what it does."""
    is_own = [other.label for other in task.steps].count(step.label) == 1  # Not a loop's variable.
    label = step.label if is_own else ""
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
    last = max(term.node.order for term in terms)

    def made(op_type: str, inputs: list[Value], **attrs: str) -> Value:
        return Value(Node(op_type, inputs, attrs, "", last, lifter.body, [terms[0].dtype], [()]))

    sums = (t if t.shape == () else made("Form", [t], form="tf.reduce_sum({0})") for t in terms)
    total = functools.reduce(lambda left, right: made("AddV2", [left, right]), sums)
    total = total if share == 1 else made("Mul", [total, constant(share, total.dtype)])
    if total.node.type not in LEAVES:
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
