"""Carries a TF1 optimizer's state into its `tf2.faithful` counterpart."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from converters.checkpoints.census import OptimizerState
from converters.porting.plan import Plan
from lockstep_common import console
from lockstep_common.errors import InputError, listing
from tf2 import faithful

NONE = "none"
# Only the state is written, so the values here, which the classes require, go nowhere.
_REQUIRED: dict[str, dict[str, float]] = {
    "Adam": {},
    "Momentum": {"learning_rate": 0.0, "momentum": 0.0},
    "RMSProp": {"learning_rate": 0.0},
    "Adagrad": {"learning_rate": 0.0},
}


@dataclasses.dataclass(frozen=True)
class Transfer:
    label: str
    state: OptimizerState
    optimizer: Any

    def spelling(self) -> str:
        """Returns the call that makes the optimizer, with `…` for what no graph shows."""
        needed = dict.fromkeys(("learning_rate", *_REQUIRED[self.state.kind]), "…")
        arguments = ", ".join(f"{k}={v}" for k, v in (needed | self.state.settings).items())
        return f"tf2.faithful.{self.state.kind}({arguments})"


def choose_transfer(
    plan: Plan, states: Mapping[str, OptimizerState], label: str, optimizer: Any
) -> Transfer | None:
    """Chooses which optimizer's state to carry over.

    Which state goes where. What was asked for and cannot be done is an error.
    """
    prefix = plan.census.checkpoint.prefix
    if label == NONE:
        return None
    if label and label not in states:
        raise InputError(
            f"{prefix} has no optimizer {label}. Choose --optimizer_state from "
            f"{', '.join([*states, NONE])}."
        )
    used = {source for recipe in plan.recipes.values() for source in recipe.sources}
    relevant = {
        name: state
        for name, state in states.items()
        if label in ("", name) and any(slots for v, slots in state.slots.items() if v in used)
    }
    is_faithful = type(optimizer).__module__ == faithful.optimizers.__name__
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
    if optimizer is not None and not is_faithful:
        console.warn(
            f"The model's {type(optimizer).__name__} cannot hold TF1's state. Restore it into "
            f"tf2.faithful.{state.kind}."
        )
    if is_faithful:
        _warn_of_other_settings(optimizer, state)
    else:
        optimizer = getattr(faithful, state.kind)(**(_REQUIRED[state.kind] | state.settings))
    return Transfer(name, state, optimizer)


def carry_over(plan: Plan, transfer: Transfer, step: int | None) -> None:
    checkpoint, state, optimizer = plan.census.checkpoint, transfer.state, transfer.optimizer
    trainable = {name: v for name, v in plan.parts.variables.items() if v.trainable}
    slots = optimizer.name_map(trainable)
    fresh = []
    for name in trainable:
        recipe = plan.recipes[name]
        if not recipe.sources or not all(source in state.slots for source in recipe.sources):
            fresh.append(name)
            continue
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


def _obstacle(plan: Plan, relevant: Mapping[str, OptimizerState], optimizer: Any) -> str:
    state, *others = relevant.values()
    checkpoint = plan.census.checkpoint

    def essence(state: OptimizerState) -> object:
        return state.kind, state.slots, [checkpoint[name].item() for name in state.powers]

    if any(essence(other) != essence(state) for other in others):
        return f"{listing(relevant)} all trained this model. Choose one with --optimizer_state"
    if state.kind not in _REQUIRED or not state.is_tf1:
        whose = state.kind if state.is_tf1 else f"Keras's {state.kind}"
        return f"tf2.faithful has no counterpart of {whose}. Start its state afresh"
    if optimizer is not None and type(optimizer).__name__ != state.kind:
        return f"its state is {state.kind}'s. Give the model a tf2.faithful.{state.kind}"
    is_centered = state.settings.get("centered", False)
    if optimizer is not None and getattr(optimizer, "centered", False) != is_centered:
        return f"its RMSProp had centered={is_centered}. Give the model's the same"
    count = {"Adam": 2, "RMSProp": 2 + is_centered}.get(state.kind, 1)
    lacking = [variable for variable, slots in state.slots.items() if len(slots) != count]
    if lacking or (state.kind == "Adam" and not state.powers):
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
