"""What one training step shows on either side, and how a saved graph takes one."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, Protocol

import numpy as np

from converters.graphs.calls import Call
from converters.graphs.stateful import Draw, GraphState
from converters.graphs.training import Gradient, TrainingStep
from converters.graphs.updates import Update
from lockstep_common.tensors import Array

LOSS = "loss"
ByVariable = dict[str, Array]


@dataclasses.dataclass
class StepResult:
    """One step. Everything goes by the graph's variable nodes, in TF1's layout."""

    outputs: dict[str, Array]
    state: ByVariable
    """The values after the step."""
    gradients: ByVariable = dataclasses.field(default_factory=dict)
    applied: ByVariable | None = None
    """The gradients as the optimizer got them, where one was seen."""
    by_hand: set[str] = dataclasses.field(default_factory=set)
    """The variables that a port moves without an optimizer, which so shows no gradient."""
    settings: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    draws: list[Draw] = dataclasses.field(default_factory=list)
    """In the graph, what it drew. In a port, those that it left unused."""
    unmatched: list[tuple[str, tuple[int, ...]]] = dataclasses.field(default_factory=list)
    """What a port drew that the graph did not."""
    tensors: dict[str, Array] = dataclasses.field(default_factory=dict)
    """Everything that was fetched from the graph."""


class PortSide(Protocol):
    @property
    def variables(self) -> Collection[str]:
        """The graph's variables that it holds."""

    @property
    def offsets(self) -> Mapping[str, Array]:
        """What it keeps added to a variable, such as an LSTM's forget bias."""

    def write(self, state: Mapping[str, Array]) -> None: ...

    def trace_step(self, call: Call, reference: StepResult) -> StepResult:
        """Takes the step with the reference's random draws."""


def graph_step(
    state: GraphState, call: Call, seed: int, values: Mapping[str, Array] | None = None
) -> StepResult:
    """Takes a step from `state`, with `values` in place of some of it, and leaves it as it is."""
    step, flow = call.step, call.step.mode.graph.flow
    updates = [u for u in step.updates if all(map(flow.is_fetchable, u.inputs.values()))]
    raw = [item for gradients in step.gradients.values() for item in gradients.items()]
    wanted = [*step.results, *(t for _, parts in raw for t in parts.values())]
    wanted += [tensor for update in updates for tensor in update.inputs.values()]
    drawn = call.recorded.draws if call.recorded else None
    wanted = list(dict.fromkeys(wanted))
    ran = state.run(step.mode.graph, step.targets, call.feed, wanted, seed, values, drawn)
    ran.values.update({tensor: ran.state[v] for tensor, v in step.late_reads.items()})
    taken = StepResult({t: ran.values[t] for t in step.fetches}, {}, tensors=ran.values)
    for name, value in ran.state.items():
        start = values[name] if values and name in values else state[name]
        if name in step.order.by_variable or not np.array_equal(value, start):
            taken.state[name] = value
    if step.losses:
        total = sum(ran.values[term.tensor].sum() for term in step.losses)
        taken.outputs = {LOSS: np.asarray(total * step.tower_share), **taken.outputs}
    for variable, parts in raw:
        if "dense" in parts or parts.keys() == {"values", "indices"}:
            share = dense(parts, ran.values, ran.state.get(variable, state[variable]))
            taken.gradients[variable] = taken.gradients.get(variable, 0) + share * step.tower_share
    taken.applied, taken.draws = {}, ran.draws
    for update in updates:
        variable, inputs = update.nodes["var"], update.inputs
        parts = {"dense": inputs["grad"]}
        if "indices" in inputs:
            parts = {"values": inputs["grad"], "indices": inputs["indices"]}
        taken.applied[variable] = dense(parts, ran.values, ran.state[variable])
        taken.settings[variable] = _settings(update, ran.values)
    return taken


def dense(parts: Gradient, values: Mapping[str, Array], like: Array) -> Array:
    if "dense" in parts:
        return values[parts["dense"]]
    total = np.zeros_like(like)
    np.add.at(total, values[parts["indices"]], values[parts["values"]])
    return total


def owners(step: TrainingStep) -> dict[str, str]:
    """Returns the variable that each of a step's slots belongs to."""
    return {slot: update.nodes["var"] for update in step.updates for slot in update.slot_nodes}


def _settings(update: Update, values: Mapping[str, Array]) -> dict[str, Any]:
    numbers = {k: values[t] for k, t in update.inputs.items() if k not in ("grad", "indices")}
    switches = {"use_nesterov": False} if update.kind.startswith("Momentum") else {}
    switches |= {"centered": False} if update.kind == "RMSProp" else {}
    decay = {"weight_decay_rate": 0.0} if update.kind == "AdamWeightDecay" else {}
    return {"kind": update.kind, **switches, **decay, **update.settings, **numbers}
