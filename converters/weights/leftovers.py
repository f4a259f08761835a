"""Accounts for what a checkpoint holds beside its weights and its optimizer."""

from collections.abc import Collection
from typing import Any

from converters.graphs.nchw import channels_first_flattens
from converters.weights.model_layers import is_built_in
from converters.weights.plan import FillPlan
from lockstep_common import console
from lockstep_common.checkpoints.roles import Role
from lockstep_common.errors import InputError, listing
from tf2 import faithful


def carry_averages(plan: FillPlan, averages: Any = None) -> tuple[Any, set[str]]:
    """Fills an `ExponentialMovingAverage` with the stored averages of the model's variables.

    Returns it, or None if there are none, and the names of the tensors that went into it.
    """
    catalog, shadows = plan.catalog, dict[str, list[str]]()
    for name in catalog.having(Role.SHADOW):
        shadows.setdefault(catalog.owners.get(name, ""), []).append(name)
    carried: set[str] = set()
    for name in plan.filled():
        recipe, variable = plan.recipes[name], plan.parts.variables[name]
        if all(len(shadows.get(source, ())) == 1 for source in recipe.sources):
            stored = [shadows[source][0] for source in recipe.sources]
            averages = averages or faithful.ExponentialMovingAverage(None)  # No decay is stored.
            averages.build([variable])
            value = recipe.value([catalog.checkpoint[n] for n in stored], plan.shape_of(name))
            averages.average(variable).assign(value.astype(variable.dtype.as_numpy_dtype))
            carried.update(stored)
    return averages if carried else None, carried


def left_behind(plan: FillPlan, carried: Collection[str], step: int | None) -> list[str]:
    """Lists the tensors that went nowhere. `step` is the one that was carried, if any."""
    catalog = plan.catalog
    used = {plan.shadows.get(s, s) for recipe in plan.recipes.values() for s in recipe.sources}

    def is_the_step(name: str) -> bool:
        is_counter = (
            catalog.roles[name] is Role.COUNTER and catalog.checkpoint.layout[name].size == 1
        )
        return is_counter and catalog.checkpoint[name].item() == step

    others = (name for name in catalog.checkpoint if name not in used)
    return [n for n in others if catalog.first_copy(n) not in carried and not is_the_step(n)]


def refuse_other_cells(plan: FillPlan, origin: str) -> None:
    """Raises where no weights could make one of Keras's cells compute what TF1's did."""
    homes = {name: layer for layer in plan.sources for name in layer.parts.values()}
    owners = {m.name_of(short): m.module for m in plan.parts.members for short in m.variables}
    for name, recipe in plan.recipes.items():
        layer = name.rpartition("/")[0]
        if recipe.transform == "gru_bias" and len(plan.shape_of(name)) == 2:
            raise InputError(
                f"{origin}: {layer} applies its reset gate after the product, and TF1's GRUCell "
                "before it, so no weights make them equal. Pass reset_after=False."
            )
        if recipe.transform == "lstm_kernel" and is_built_in(owners[name]):
            source = recipe.sources[0]
            has_peepholes = f"{source.rpartition('/')[0]}/w_f_diag" in plan.catalog.checkpoint
            extra = homes[source].cell_extra if source in homes else ""
            if extra := "use_peepholes" if has_peepholes else extra:
                raise InputError(
                    f"{origin}: {layer} is Keras's LSTM, and the cell of {source} had {extra}, so "
                    "no weights make them equal. Use tf2.faithful.LSTMCell in an RNN layer, or a "
                    "cell of your own."
                )


def warn_of_traps(plan: FillPlan) -> None:
    """Points out what the graph does that a port with these weights easily does otherwise."""
    graph = plan.catalog.graph
    if graph is None:
        return
    if flattened := channels_first_flattens(graph):
        console.warn(
            f"The graph flattens channels-first images at {listing(flattened, 2)}. A channels-last "
            "model must transpose to [batch, channels, height, width] before it flattens."
        )
    if graph.tables:
        console.warn(f"The lookup tables {listing(graph.tables)} are left behind. Fill your own.")
    if graph.collection("regularization_losses"):
        console.warn(
            "The graph has regularizers. TF1's l2_regularizer(s) is half of Keras's L2(s), so use "
            "tf2.faithful.L2(s)."
        )
    split = [
        r.sources[0] for r in plan.recipes.values() if r.transform.endswith("recurrent_kernel")
    ]
    if split and any("clip_by_norm" in name for name in graph.nodes):
        console.warn(
            f"The graph clips by norm, and {listing(split)} is split in two here. Clip the "
            "gradients of each cell's kernel and recurrent kernel by their joint norm."
        )
    if not plan.shadows and any(
        plan.catalog.roles[n] is Role.SHADOW for n in plan.catalog.spellings
    ):
        console.notice(
            "The Saver swapped weights and averages. These are the trained weights; --ema gives "
            "the averages, as a plain restore in TF1 did."
        )
