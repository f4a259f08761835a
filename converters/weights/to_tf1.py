"""Takes a user's converted and further trained model back to TF1's names and layout."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from converters.checkpoints.catalog import Catalog
from converters.checkpoints.destination import destination_prefix, publish_tf1
from converters.implementations import open_checkpoint
from converters.weights import filling
from converters.weights.inverse import Inverse
from converters.weights.options import ModelOptions
from converters.weights.user_model import blaming, load_model
from lockstep_common import console
from lockstep_common.checkpoints.locate import list_checkpoints
from lockstep_common.checkpoints.record import readable_record
from lockstep_common.checkpoints.roles import Role
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import guarded, note_inputs
from lockstep_common.tensors import Array


@guarded()
def return_to_tf1(
    source: str | Path, destination: str | Path, options: ModelOptions
) -> filling.FilledModel:
    """Writes the old checkpoint's tensors with the model's present values."""
    is_keras_file = str(source).endswith((".h5", ".keras"))
    source = Path(source) if is_keras_file else open_checkpoint(source).prefix
    catalog = filling.catalog_of(options.like or _origin_of(source))
    prefix = destination_prefix(Path(destination), catalog.checkpoint.prefix, options.force)
    user = load_model(options.model)
    with console.silenced():  # This only makes the objects that the new values are read into.
        filled = filling.fill(catalog, user, options, is_whole=True)
    edges = _restored(source, filled.edges, is_keras_file)
    inverse, step = Inverse(filled.plan), _step_of(edges)
    weights = {name: filled.plan.parts.variables[name] for name in filled.plan.filled()}
    new = _weights_as_stored(inverse, {name: v.numpy() for name, v in weights.items()})
    if "averages" in edges:
        shadows = catalog.averaged()
        averaged = (n for n in weights if filled.plan.recipes[n].sources[0] in shadows)
        values = {name: edges["averages"].average(weights[name]).numpy() for name in averaged}
        new |= {shadows[name]: value for name, value in _weights_as_stored(inverse, values).items()}
    if "optimizer" in edges and filled.transfer:
        new |= _optimizer_as_stored(inverse, filled.transfer, weights)
    if step is not None:
        new |= _counters_at(catalog, filled.done.step, step)
    kept = [name for name in catalog.checkpoint if name not in new]
    if kept:
        console.warn(f"{source} has nothing for {listing(kept)}, so the old values are kept.")
    tensors = {name: new.get(name, catalog.checkpoint[name]) for name in catalog.checkpoint}
    publish_tf1(prefix, Path(destination), tensors, step, source)
    changes: dict[str, Any] = {"step": step, "step_source": "the model's", "left_behind": kept}
    return dataclasses.replace(
        filled.done, source=source, destination=prefix, saved_as=["TF1 names"], **changes
    )


def _origin_of(source: Path) -> str:
    """Returns the TF1 checkpoint that this one, or one beside it, was converted from."""
    records = map(readable_record, [source, *list_checkpoints(source.parent)])
    if found := next((r.source for r in records if r and r.written_by == "convert"), ""):
        return found
    raise InputError(
        f"Nothing tells where {source} came from. Name the old checkpoint with --like."
    )


def _restored(source: Path, edges: dict[str, Any], is_keras_file: bool) -> dict[str, Any]:
    """Reads the model, and whatever else the source holds. Returns what was read."""
    model = edges["model"]
    if is_keras_file:
        note_inputs(source)
        with blaming(f"Loading {source}"):
            model.load_weights(str(source))
        return {"model": model}
    stored = {name.partition("/")[0] for name in open_checkpoint(source)}
    if any("/.OPTIMIZER_SLOT/averages/" in name for name in open_checkpoint(source)):
        stored.add("averages")
    held = {name: edge for name, edge in edges.items() if name in stored or name == "model"}
    with blaming(f"Loading {source}, which must hold the model as `model`,"):
        status = tf.train.Checkpoint(**held).read(str(source))
        status.expect_partial().assert_existing_objects_matched()
    return held


def _step_of(edges: dict[str, Any]) -> int | None:
    counter = edges["optimizer"].iterations if "optimizer" in edges else edges.get("step")
    return None if counter is None else int(counter.numpy())


def _weights_as_stored(inverse: Inverse, values: dict[str, Array]) -> dict[str, Array]:
    if lost := inverse.lost(values):
        raise InputError(
            f"{listing(lost)} has values for which TF1's layout has no place, as when a tied "
            "weight is trained apart. Tie or freeze it as the old graph did."
        )
    offsets = inverse.offsets()
    stored = inverse.stored(values)
    return stored | {name: stored[name] - offsets[name] for name in offsets.keys() & stored.keys()}


def _optimizer_as_stored(
    inverse: Inverse, transfer: Any, weights: dict[str, Any]
) -> dict[str, Array]:
    optimizer, state, found = transfer.optimizer, transfer.state, dict[str, Array]()
    trained = {name: variable for name, variable in weights.items() if variable.trainable}
    for index, suffix in enumerate(optimizer.initial_slots()):
        values = {name: optimizer.get_slot(v, suffix).numpy() for name, v in trained.items()}
        stored = inverse.stored(values).items()
        found |= {state.slots[name][index]: v for name, v in stored if state.slots.get(name)}
    for name, power in zip(state.powers, ("beta1_power", "beta2_power"), strict=False):
        found[name] = getattr(optimizer, power).numpy()
    return found


def _counters_at(catalog: Catalog, old_step: int | None, step: int) -> dict[str, Array]:
    counters = {name: catalog.checkpoint[name] for name in catalog.having(Role.COUNTER)}
    return {n: np.full_like(v, step) for n, v in counters.items() if np.array_equal(v, old_step)}  # type: ignore[arg-type]
