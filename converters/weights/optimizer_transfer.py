"""Carries a TF1 optimizer's state into its `tf2.faithful` counterpart."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from converters.checkpoints.optimizer_states import OptimizerState
from converters.weights.plan import FillPlan
from lockstep_common import console
from lockstep_common.errors import InputError, listing
from lockstep_common.optimizers import ADAMS, OPTIMIZERS
from tf2 import faithful
from tf2.faithful.optimizer_base import Tf1Optimizer

NONE = "none"


@dataclasses.dataclass(frozen=True)
class Transfer:
    label: str
    state: OptimizerState
    optimizer: Any

    def spelling(self) -> str:
        """Returns the call that makes the optimizer, with `…` for what no graph shows."""
        needed = dict.fromkeys(_arguments_of(self.state.kind), "…")
        arguments = ", ".join(f"{k}={v}" for k, v in (needed | self.state.settings).items())
        return f"tf2.faithful.{self.state.kind}({arguments})"


def choose_transfer(
    plan: FillPlan, states: Mapping[str, OptimizerState], label: str, optimizer: Any
) -> Transfer | None:
    """Chooses which optimizer's state to carry over. Raises if one was asked for and cannot be."""
    prefix = plan.catalog.checkpoint.prefix
    if label == NONE:
        return None
    if label and label not in states:
        raise InputError(
            f"{prefix} has no optimizer {label}. Choose --optimizer_state from "
            f"{', '.join([*states, NONE])}."
        )
    used = {source for recipe in plan.recipes.values() for source in recipe.sources}
    is_faithful = isinstance(optimizer, Tf1Optimizer)
    relevant = _with_state({n: s for n, s in states.items() if label in ("", n)}, used, optimizer)
    if is_faithful and type(optimizer).__name__ in ("Nadam", "LazyAdam") and not plan.catalog.graph:
        for name, state in relevant.items():  # Their slots have Adam's names.
            kind = type(optimizer).__name__ if state.kind == "Adam" else state.kind
            relevant[name] = dataclasses.replace(state, kind=kind)
    if is_faithful:
        relevant = {
            n: s for n, s in relevant.items() if s.kind == type(optimizer).__name__
        } or relevant
    if not relevant:
        console.notice(f"{prefix} has no optimizer state for this model, which starts afresh.")
        return None
    name, state = next(iter(relevant.items()))
    if obstacle := _obstacle(plan, relevant, optimizer if is_faithful else None):
        if label or is_faithful:
            raise InputError(f"{prefix}: {obstacle}, or pass --optimizer_state={NONE}.")
        console.warn(f"Only the weights are converted: {obstacle}.")
        return None
    _warn_of_doubts(plan, state)
    if optimizer is not None and not is_faithful:
        console.warn(
            f"The model's {type(optimizer).__name__} cannot hold TF1's state. Restore it into "
            f"tf2.faithful.{state.kind}."
        )
    if is_faithful:
        _warn_of_other_settings(optimizer, state)
    else:
        # A function makes no variable, so a value that nobody gave is not stored.
        unknown = dict.fromkeys(_arguments_of(state.kind), float)
        optimizer = getattr(faithful, state.kind)(**(unknown | state.settings))
    return Transfer(name, state, optimizer)


def carry_over(plan: FillPlan, transfer: Transfer, step: int | None) -> set[str]:
    """Fills the optimizer's state, and returns the names of the tensors that went into it."""
    carried = set(transfer.state.powers)
    checkpoint, state, optimizer = plan.catalog.checkpoint, transfer.state, transfer.optimizer
    trainable = {name: v for name, v in plan.parts.variables.items() if v.trainable}
    slots = optimizer.name_map(trainable)
    fresh = []
    for name in trainable:
        recipe = plan.recipes[name]
        if not recipe.sources or not all(state.slots.get(source) for source in recipe.sources):
            fresh += [name] if optimizer.initial_slots() else []
            continue
        carried.update(slot for source in recipe.sources for slot in state.slots[source])
        for index, suffix in enumerate(optimizer.initial_slots()):
            stored = [checkpoint[state.slots[source][index]] for source in recipe.sources]
            slot = slots[f"{name}/{suffix}"]
            value = recipe.rearranged(stored, plan.shape_of(name))
            slot.assign(value.astype(slot.dtype.as_numpy_dtype, copy=False))
    for power, stored_name in zip(("beta1_power", "beta2_power"), state.powers, strict=False):
        slots[power].assign(np.float32(checkpoint[stored_name]))
    optimizer.iterations.assign(step or 0)
    if fresh:
        console.warn(f"{transfer.label} has no state for {listing(fresh)}, which starts afresh.")
    return carried


def _arguments_of(kind: str) -> tuple[str, ...]:
    return "learning_rate", *OPTIMIZERS[kind].required


def _with_state(
    states: Mapping[str, OptimizerState], used: set[str], optimizer: Any
) -> dict[str, OptimizerState]:
    """Keeps the optimizers that trained these weights, preferring those that stored slots."""
    own = {n: s for n, s in states.items() if not s.slots or not used.isdisjoint(s.slots)}
    with_slots = {n: s for n, s in own.items() if any(s.slots.get(name) for name in used)}
    with_powers = {n: s for n, s in own.items() if s.powers}
    is_wanted = optimizer is None or isinstance(optimizer, faithful.GradientDescent)
    plain = {n: s for n, s in own.items() if s.kind == "GradientDescent" and is_wanted}
    return with_slots or with_powers or plain


def _warn_of_doubts(plan: FillPlan, state: OptimizerState) -> None:
    graph = plan.catalog.graph
    if state.kind == "Adam" and graph is None:
        console.notice(
            "No graph shows the optimizer. Its slots are Adam's, but Nadam's and LazyAdam's have "
            "the same names: use the one that the old script names."
        )
    if state.spared:
        console.warn(
            f"{state.kind} did not decay {listing(state.spared)}. Pass the others to "
            "`apply_gradients` as `decay_var_list`."
        )


def _obstacle(plan: FillPlan, relevant: Mapping[str, OptimizerState], optimizer: Any) -> str:
    state, *others = relevant.values()
    checkpoint = plan.catalog.checkpoint

    def essence(state: OptimizerState) -> object:
        slots = state.settings if state.kind == "GradientDescent" else state.slots
        return state.kind, slots, [checkpoint[name].item() for name in state.powers]

    if any(essence(other) != essence(state) for other in others):
        return f"{listing(relevant)} all trained this model. Choose one with --optimizer_state"
    if state.kind not in OPTIMIZERS or not state.is_tf1:
        whose = state.kind if state.is_tf1 else f"Keras's {state.kind}"
        return f"tf2.faithful has no counterpart of {whose}. Start its state afresh"
    if optimizer is not None and type(optimizer).__name__ != state.kind:
        return f"its state is {state.kind}'s. Give the model a tf2.faithful.{state.kind}"
    is_centered = state.settings.get("centered", False)
    if optimizer is not None and getattr(optimizer, "centered", False) != is_centered:
        return f"its RMSProp had centered={is_centered}. Give the model's the same"
    count = OPTIMIZERS[state.kind].slot_count + is_centered
    lacking = [variable for variable, slots in state.slots.items() if len(slots) not in (0, count)]
    if lacking or (state.kind in ADAMS and not state.powers):
        part = listing(lacking) or "its powers"
        return f"{state.kind}'s state is incomplete for {part}. Start it afresh"
    return ""


def _warn_of_other_settings(optimizer: Any, state: OptimizerState) -> None:
    own = optimizer.get_config()
    for name, value in state.settings.items():
        if isinstance(own.get(name), int | float | np.floating) and not np.isclose(
            own[name], value, rtol=1e-6, atol=0
        ):
            console.warn(f"The graph's {state.kind} has {name}={value}, and yours {own[name]:g}.")
