"""A user's model, with their loss or their whole step, as one side of a comparison."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from converters.compare.step.held_state import HeldState
from converters.compare.step.results import LOSS, ByVariable, StepResult, dense, graph_step
from converters.compare.step.watch import SequenceReplay, Watch
from converters.graphs import feeds
from converters.graphs.calls import Call
from converters.graphs.saved import SavedGraph
from converters.graphs.stateful import GraphState
from converters.graphs.training import TrainingStep
from converters.internals import replacing_draws
from converters.weights.inverse import Inverse
from converters.weights.plan import FillPlan
from converters.weights.user_model import UserModel, blaming
from lockstep_common.errors import InputError
from lockstep_common.tensors import Array, Feed
from tf2.faithful.variables import tf_variable


class Batch(dict[str, tf.Tensor]):
    """The feed under its own keys. Any other name of the same tensor finds it too."""

    def __init__(self, graph: SavedGraph, feed: Feed, keys: Mapping[str, str]) -> None:
        self._find = lambda name: feeds.find_tensor(graph, name, "inputs")
        self._tensors = {tensor: tf.constant(value) for tensor, value in feed.items()}
        super().__init__({keys.get(t, t.removesuffix(":0")): v for t, v in self._tensors.items()})

    def __missing__(self, key: str) -> tf.Tensor:
        if (tensor := self._find(key)) not in self._tensors:
            raise KeyError(f"{key}; the batch has {', '.join(self)}")
        return self._tensors[tensor]


@dataclasses.dataclass
class UserCode:
    """The user's function for the loss, or for the whole step."""

    user: UserModel
    function: Callable[..., Any]
    origin: str
    is_whole_step: bool

    def __call__(self, batch: Batch) -> Any:
        parameters = inspect.signature(self.function).parameters.values()
        count = sum(parameter.default is parameter.empty for parameter in parameters)
        held = [self.user.model, self.user.optimizer, self.user.averages][: max(1, count - 1)]
        if any(item is None for item in held):
            raise InputError(
                f"{self.origin} takes {count} arguments. Have {self.user.origin} return the "
                "model, the optimizer and, if the step takes them, the averages."
            )
        with blaming(self.origin):
            return self.function(*held, batch)


class ModelSide:
    def __init__(
        self,
        code: UserCode,
        plan: FillPlan,
        state: GraphState,
        step: TrainingStep,
        batch_of: Callable[[Call], Batch],
        trained_elsewhere: Collection[str],
    ) -> None:
        self._code, self._plan, self._state, self._batch_of = code, plan, state, batch_of
        self._inverse, self._others = Inverse(plan), trained_elsewhere
        self._held = HeldState(code.user, self._inverse, state, step)
        self.is_supplied = code.user.optimizer is None and not code.is_whole_step
        """Whether the graph's own optimizer is applied to the model's gradients."""
        self.offsets = self._held.by_node(self._inverse.offsets())
        self.variables = [*self._held.variables]
        if self.is_supplied:
            self.variables += [v for v in step.order.by_variable if v not in self.variables]

    def write(self, state: Mapping[str, Array]) -> None:
        self._before = {variable: state[variable] for variable in self.variables}
        self._held.write(state)

    def trace_step(self, call: Call, reference: StepResult) -> StepResult:
        watch, replay, optimizer = (
            Watch(),
            SequenceReplay(reference.draws),
            self._code.user.optimizer,
        )
        with (
            replacing_draws(replay.instead_of),
            watch.tapes(),
            watch.optimizers([optimizer] if optimizer is not None else []),
        ):
            batch = self._batch_of(call)
            result = self._code(batch) if self._code.is_whole_step else self._descend(batch)
        loss = result.get(LOSS) if isinstance(result, Mapping) else result
        loss = loss[0] if isinstance(loss, tuple | list) and loss else loss
        taken = StepResult({} if loss is None else {LOSS: np.asarray(loss)}, {})
        taken.draws, taken.unmatched = replay.unused, replay.unmatched
        taken.gradients = self._as_tf1(watch.gradients)
        taken.applied = self._as_tf1(watch.applied) or None
        for name, variable in self._plan.parts.variables.items():
            for node in self._held.nodes_of(name) if id(variable) in watch.settings else ():
                taken.settings[node] = watch.settings[id(variable)]
        if self.is_supplied:
            return dataclasses.replace(taken, state=self._supplied_update(call, taken.gradients))
        taken.state = self._held.read()
        return taken

    def _descend(self, batch: Batch) -> tf.Tensor:
        user, variables = self._code.user, self._plan.parts.variables
        names = {id(variable): name for name, variable in variables.items()}
        weights = [
            weight
            for weight in user.model.trainable_variables
            if not set(self._held.nodes_of(names[id(tf_variable(weight))])) & set(self._others)
        ]
        with tf.GradientTape() as tape:
            loss = self._code(batch)
        if not tf.is_tensor(loss) or loss.shape.num_elements() != 1:
            found = f"shape {loss.shape}" if tf.is_tensor(loss) else f"a {type(loss).__name__}"
            raise InputError(f"{self._code.origin} returns {found}. Return the loss as a scalar.")
        pairs = zip(tape.gradient(loss, weights), weights, strict=True)
        if user.optimizer is not None and (known := [(g, w) for g, w in pairs if g is not None]):
            with blaming(user.origin):
                user.optimizer.apply_gradients(known)
                if user.averages is not None:
                    user.averages.apply(self._held.averaged)
        return tf.reshape(loss, [])

    def _as_tf1(self, seen: Mapping[int, Array]) -> ByVariable:
        variables = self._plan.parts.variables
        values = {name: seen[id(v)] for name, v in variables.items() if id(v) in seen}
        found = self._held.by_node(self._inverse.stored(values, adding=True))
        return found | {name: v for name, v in values.items() if name not in self._inverse.places}

    def _supplied_update(self, call: Call, gradients: ByVariable) -> ByVariable:
        """Runs the graph's clipping, optimizer and averages on the model's gradients."""
        step, own, fed = call.step, self._held.read(), dict(call.feed)
        sparse = any("indices" in g for found in step.gradients.values() for g in found.values())
        tensors = graph_step(self._state, call, 0, self._before).tensors if sparse else {}
        for variable, parts in (
            item for found in step.gradients.values() for item in found.items()
        ):
            gradient = gradients.get(variable, np.zeros_like(self._before[variable]))
            gradient = gradient / (step.towers * step.tower_share)
            if "dense" in parts:
                fed[parts["dense"]] = gradient
                continue
            # TF1 clips a sparse gradient before it sums repeated rows, so these stay apart.
            rows, firsts = np.unique(tensors[parts["indices"]], return_index=True)
            fed[parts["values"]] = values = tensors[parts["values"]].copy()
            values[firsts] += (gradient - dense(parts, tensors, gradient))[rows]
        ran = self._state.run(step.mode.graph, step.targets, fed, [], values=self._before)
        trained = {variable for found in step.gradients.values() for variable in found}
        forward = {v: own[v] - self.offsets.get(v, 0) if v in self.offsets else own[v] for v in own}
        after = self._before | ran.state | {v: forward[v] for v in forward if v not in trained}
        self.write(after)
        return after | self._held.read()
