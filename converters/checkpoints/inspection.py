"""What a checkpoint holds, and what looks wrong with it."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from converters.checkpoints.catalog import Catalog, read_catalog
from converters.checkpoints.detect import detect_program
from converters.checkpoints.optimizer_states import OptimizerState, optimizer_states
from converters.checkpoints.step import recover_step
from converters.graphs.recipe import TrainingRecipe, oddities, recipe_of
from converters.graphs.saved import graph_if_any
from converters.graphs.training import Modes, find_steps
from converters.implementations import open_checkpoint
from lockstep_common.checkpoints.names import OBJECT_GRAPH_KEY, path_of_key
from lockstep_common.checkpoints.roles import Role
from lockstep_common.errors import listing
from lockstep_common.optimizers import OPTIMIZERS


@dataclasses.dataclass(frozen=True)
class TensorEntry:
    name: str
    shape: tuple[int | None, ...]
    dtype: str
    role: str
    owner: str | None = None
    """The variable of a slot or shadow."""


@dataclasses.dataclass(frozen=True)
class OptimizerEntry:
    label: str
    variables: int
    settings: dict[str, Any]
    """What the graph shows of its hyperparameters."""


@dataclasses.dataclass(frozen=True)
class Inspection:
    checkpoint: str
    kind: str
    """`tf1` (name-based) or `tf2` (object-based)."""
    program: str | None
    graph: str | None
    """The file whose graph was read. That of a known program is not."""
    step: int | None
    step_source: str
    optimizers: list[str]
    optimizer_details: list[OptimizerEntry]
    settings: dict[str, Any]
    """Those recorded, or else those that names and shapes reveal."""
    tensors: list[TensorEntry]
    warnings: list[str]
    training: list[TrainingRecipe] = dataclasses.field(default_factory=list)
    """What each of the graph's train ops does."""


def inspect(path: str | Path) -> Inspection:
    """Describes a checkpoint's tensors, optimizers and step, and what looks wrong.

    Args:
      path: A prefix, one of a checkpoint's files, its folder, or a TF1 SavedModel.

    Returns:
      The description. Every tensor is read, so a damaged file raises `InputError`.
    """
    checkpoint = open_checkpoint(path)
    program = detect_program(checkpoint)
    catalog = read_catalog(checkpoint, None if program else graph_if_any(checkpoint))
    states = optimizer_states(catalog)
    warnings = [*_value_warnings(catalog, program is not None), *_slot_warnings(states)]
    steps = find_steps(Modes(catalog.graph)) if catalog.graph else []
    warnings += oddities(steps)
    settings = program.settings_from_layout(checkpoint.layout) if program else {}
    step, step_source = recover_step(catalog, states)
    tensors = [
        TensorEntry(
            name, info.shape, info.dtype, catalog.roles[name].value, catalog.owners.get(name)
        )
        for name, info in checkpoint.layout.items()
    ]
    if not checkpoint.has_tf1_names:
        tensors.insert(0, TensorEntry(OBJECT_GRAPH_KEY, (), "string", Role.OTHER.value))
    return Inspection(
        checkpoint=str(checkpoint.prefix),
        kind=checkpoint.kind,
        program=program.name if program else None,
        graph=str(catalog.graph.path) if catalog.graph else None,
        step=step,
        step_source=step_source,
        optimizers=sorted({state.kind for state in states.values()}),
        optimizer_details=[
            OptimizerEntry(label, len(state.slots), state.settings)
            for label, state in states.items()
        ],
        settings=checkpoint.record.settings if checkpoint.record else settings,
        tensors=tensors,
        warnings=warnings,
        training=[recipe_of(step) for step in steps],
    )


def _value_warnings(catalog: Catalog, can_recalibrate: bool) -> Iterator[str]:
    checkpoint = catalog.checkpoint
    not_finite = []
    is_initial = collections.defaultdict(list)
    for name, info in checkpoint.layout.items():
        if info.dtype == "variant":  # An iterator's state, which is no array.
            continue
        value = checkpoint[name]
        if ("float" in info.dtype or "complex" in info.dtype) and not np.isfinite(value).all():
            not_finite.append(name)
        if catalog.roles[name] is Role.STATISTIC:
            layer = path_of_key(name).removesuffix("/EMA").rpartition("/")[0] or name
            is_initial[layer].append(bool(np.all(value == 0) or np.all(value == 1)))
    if not_finite:
        not_finite.sort(key=lambda name: not catalog.roles[name].is_model)
        yield f"NaN or infinity in {listing(not_finite)}."
    if untouched := [layer for layer, found in is_initial.items() if all(found)]:
        which = "" if len(untouched) == len(is_initial) else f" of {listing(untouched)}"
        advice = (
            "Set them with `lockstep convert SOURCE DEST --recalibrate=DATA`."
            if can_recalibrate
            else "Training probably never ran the UPDATE_OPS. Estimate them from the training data."
        )
        yield (
            f"The moving statistics{which} are untouched (mean 0, variance 1), so inference mode "
            f"will give nonsense. {advice}"
        )


def _slot_warnings(states: Mapping[str, OptimizerState]) -> Iterator[str]:
    lacking = {
        owner: None
        for state in states.values()
        for owner, slots in state.slots.items()
        if state.is_tf1 and state.kind in OPTIMIZERS
        if len(slots) < OPTIMIZERS[state.kind].slot_count
    }
    if lacking:
        yield f"An optimizer slot is missing for {listing(lacking)}."
