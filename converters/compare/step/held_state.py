"""Reads and writes a user's model, optimizer and averages by the graph's variable nodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from converters.compare.step.results import ByVariable
from converters.compare.step.watch import settings_of
from converters.graphs.stateful import GraphState, slice_of
from converters.graphs.training import TrainingStep
from converters.internals import current_rate, keras_slots
from converters.weights.inverse import Inverse
from converters.weights.user_model import UserModel
from lockstep_common.checkpoints.record import steps_from_powers
from lockstep_common.checkpoints.roles import Role, owner_of, role_of
from lockstep_common.tensors import Array
from tf2.faithful.variables import tf_variable


class HeldState:
    """Slots and averages lie as their variable does, so each is one more `_Copy` of the model."""

    def __init__(self, user: UserModel, inverse: Inverse, state: GraphState, step: TrainingStep):
        self._user, self._inverse, self._plan = user, inverse, inverse.plan
        self._state, self._step = state, step
        self._nodes: dict[str, list[str]] = {}
        for node, (name, _) in state.graph.storage.items():
            self._nodes.setdefault(name, []).append(node)
        weights = {name: self._plan.parts.variables[name] for name in self._plan.filled()}
        own = {node: node for name in weights for node in self.nodes_of(name)}
        self._copies = [_Copy(weights, own, is_weights=True)]
        self._scalars: dict[str, Any] = {}
        self.averaged: list[Any] = []
        if user.optimizer is not None:
            self._add_optimizer(weights)
        if user.averages is not None:
            self._add_averages(weights)
        self.variables = [node for copy in self._copies for node in copy.nodes.values()]
        self.variables += [*self._scalars, *(step.counters if user.optimizer is not None else ())]

    def nodes_of(self, variable: str) -> list[str]:
        sources = self._plan.recipes[variable].sources if variable in self._plan.recipes else ()
        return [node for source in sources for node in self._nodes.get(source, ())]

    def by_node(self, stored: Mapping[str, Array]) -> ByVariable:
        storage = self._state.graph.storage
        nodes = (node for name in stored for node in self._nodes.get(name, ()))
        return {n: stored[storage[n].name][slice_of(storage[n].slice_spec)] for n in nodes}

    def write(self, state: Mapping[str, Array]) -> None:
        if (optimizer := self._user.optimizer) is not None:
            optimizer.iterations.assign(self._iterations(state))
        for copy in self._copies:
            for name, variable in copy.variables.items():
                recipe, shape = self._plan.recipes[name], self._plan.shape_of(name)
                stored = [self._whole(source, copy, state) for source in recipe.sources]
                value = (recipe.value if copy.is_weights else recipe.rearranged)(stored, shape)
                value = value * self._velocity_factor() if copy.is_velocity else value
                variable.assign(value.astype(tf_variable(variable).dtype.as_numpy_dtype))
        for node, variable in self._scalars.items():
            variable.assign(np.float32(state[node]))

    def read(self) -> ByVariable:
        found = {node: variable.numpy() for node, variable in self._scalars.items()}
        for copy in (copy for copy in self._copies if not copy.is_velocity):
            values = {name: variable.numpy() for name, variable in copy.variables.items()}
            by_node = self.by_node(self._inverse.stored(values))
            found |= {copy.nodes[n]: value for n, value in by_node.items() if n in copy.nodes}
            found |= {name: values[name] for name in self._inverse.lost(values) if copy.is_weights}
        return found

    def _whole(self, source: str, copy: "_Copy", state: Mapping[str, Array]) -> Array:
        """Joins the parts of a partitioned variable."""
        whole = np.array(self._plan.catalog.checkpoint[source])
        for node in self._nodes.get(source, ()):
            whole[slice_of(self._state.graph.storage[node].slice_spec)] = state[copy.nodes[node]]
        return whole

    def _add_optimizer(self, weights: dict[str, Any]) -> None:
        optimizer, kind = self._user.optimizer, settings_of(self._user.optimizer)["kind"]
        updates = {u.nodes["var"]: u for u in self._step.updates if u.kind == kind}
        wrapped = {id(tf_variable(v)): v for v in self._user.model.trainable_variables}
        trained = {n: wrapped[id(v)] for n, v in weights.items() if id(v) in wrapped}
        slots: Any
        if hasattr(optimizer, "initial_slots"):
            optimizer.create_state(trained.values())
            suffixes = optimizer.initial_slots()
            slots = [
                [optimizer.get_slot(v, suffix) for suffix in suffixes] for v in trained.values()
            ]
            powers = (getattr(optimizer, f"beta{n}_power", None) for n in (1, 2))
            nodes = next((update.power_nodes for update in updates.values()), [])
            self._scalars = {n: p for n, p in zip(nodes, powers, strict=False) if p is not None}
        else:
            everything = list(wrapped.values())
            by_id = dict(zip(wrapped, keras_slots(optimizer, everything) or (), strict=False))
            slots = [by_id.get(id(tf_variable(v)), []) for v in trained.values()]
        by_name = dict(zip(trained, slots, strict=True))
        for index in range(max((len(u.slot_nodes) for u in updates.values()), default=0)):
            nodes_of_slots = {node: update.slot_nodes[index] for node, update in updates.items()}
            held = {n: s[index] for n, s in by_name.items() if s[index:] and s[index] is not None}
            is_velocity = type(optimizer).__name__ == "SGD"
            self._add_copy(_Copy(held, nodes_of_slots, is_velocity=is_velocity))

    def _add_averages(self, weights: dict[str, Any]) -> None:
        written = self._step.order.by_variable
        shadows = {owner_of(node): node for node in written if role_of(node) is Role.SHADOW}
        held = {n: v for n, v in weights.items() if set(self.nodes_of(n)) <= shadows.keys()}
        self.averaged = list(held.values())
        self._user.averages.build(self.averaged)
        averages = {name: self._user.averages.average(v) for name, v in held.items()}
        self._add_copy(_Copy(averages, shadows, is_weights=True))

    def _add_copy(self, copy: "_Copy") -> None:
        whole = [name for name in copy.variables if set(self.nodes_of(name)) <= copy.nodes.keys()]
        copy.variables = {name: copy.variables[name] for name in whole}
        copy.nodes = {node: copy.nodes[node] for name in whole for node in self.nodes_of(name)}
        self._copies.append(copy)

    def _iterations(self, state: Mapping[str, Array]) -> int:
        if self._step.counters:
            return int(state[self._step.counters[0]].item())
        powers = next((update.power_nodes for update in self._step.updates), [])
        beta2 = float(settings_of(self._user.optimizer).get("beta2", 0))
        counted = steps_from_powers({"beta2_power": self._state[powers[1]]}, beta2) if powers else 0
        return 10**6 if counted is None else counted  # The power has run down to 0.

    def _velocity_factor(self) -> float:
        """Returns what turns TF1's sum of gradients into the velocity of Keras's SGD."""
        optimizer = self._user.optimizer
        step = int(optimizer.iterations.numpy())
        optimizer.iterations.assign(max(0, step - 1))  # The velocity holds the last step's rate.
        rate = float(np.asarray(current_rate(optimizer)))
        optimizer.iterations.assign(step)
        return -rate


class _Copy:
    def __init__(
        self,
        variables: dict[str, Any],
        nodes: dict[str, str],
        is_weights: bool = False,
        is_velocity: bool = False,
    ) -> None:
        self.variables = variables
        """By the name of the model's variable that each goes with."""
        self.nodes = nodes
        """The graph's variable that this copy holds, for each of the graph's weights."""
        self.is_weights, self.is_velocity = is_weights, is_velocity
