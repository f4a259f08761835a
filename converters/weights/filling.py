"""Converts anyone's checkpoint into their own model."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from converters.checkpoints.catalog import Catalog, read_catalog
from converters.checkpoints.copying import is_archive
from converters.checkpoints.destination import destination_prefix, publish_at
from converters.checkpoints.optimizer_states import optimizer_states
from converters.checkpoints.step import record_of, recover_step
from converters.graphs.endpoints import inference_values, likely_inputs, likely_outputs
from converters.graphs.saved import SavedGraph, graph_if_any
from converters.implementations import open_checkpoint
from converters.weights.map_file import write_map
from converters.weights.options import ModelOptions
from converters.weights.user_model import UserModel, load_model, wrap_model
from lockstep_common import console
from lockstep_common.checkpoints.roles import Role
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import check_output_file, check_readable_by_tensorflow, guarded
from lockstep_common.formats.outputs import check_output_folder, reporting_write_errors
from lockstep_common.tensors import Array

if TYPE_CHECKING:
    from converters.weights.model_layers import ModelParts
    from converters.weights.optimizer_transfer import Transfer
    from converters.weights.plan import FillPlan

WEIGHTS_SUFFIX = ".weights.h5"

_ANY_SIZE = 32
_BUILD = "To build it yourself, call it once in the factory."


@dataclasses.dataclass(frozen=True)
class MapRow:
    variable: str
    shape: tuple[int, ...]
    sources: tuple[str, ...]
    transform: str
    matched_by: str


@dataclasses.dataclass(frozen=True)
class FilledModel:
    source: Path
    destination: Path | None
    step: int | None
    step_source: str
    optimizer: str | None
    """How to make the optimizer whose state was carried over."""
    map: list[MapRow]
    unused: list[str]
    """The checkpoint's weights for which the model has no place."""
    left_behind: list[str] = dataclasses.field(default_factory=list)
    """Every tensor of the checkpoint that was not carried over, the unused weights included."""
    saved_as: list[str] = dataclasses.field(default_factory=list)
    """What `tf.train.Checkpoint` finds in it: `model`, and `optimizer`, `averages` or `step`."""


class Filled(NamedTuple):
    done: FilledModel
    edges: dict[str, Any]
    """The objects that hold the state, under their names in a checkpoint."""
    plan: "FillPlan"
    transfer: "Transfer | None"


@guarded()
def load_into(
    model: Any,
    source: str | Path,
    optimizer: Any = None,
    options: ModelOptions | None = None,
    averages: Any = None,
) -> FilledModel:
    """Fills a live model from a TF1 checkpoint, and writes nothing.

    Args:
      model: A model of either Keras, or a `tf.Module`.
      source: The checkpoint.
      optimizer: A `tf2.faithful` optimizer to fill too.
      options: A map, scopes and the other flags of `convert --model`.
      averages: A `tf2.faithful.ExponentialMovingAverage` to fill too.

    Returns:
      Which tensor filled which variable, and what was left over.
    """
    options = options or ModelOptions()
    user = wrap_model(model, optimizer)
    if user.optimizer is None:
        options = options.updated(optimizer_state="none")
    return fill(catalog_of(source), user, options, averages)[0]


@guarded()
def convert_into_model(
    source: str | Path, destination: str | Path, options: ModelOptions
) -> FilledModel:
    """Fills every variable of `options.model` and writes it, or raises `InputError`."""
    options.require("model")
    destination = Path(destination)
    is_keras_file = destination.name.endswith((WEIGHTS_SUFFIX, ".keras"))
    if is_archive(destination) and not is_keras_file:
        raise InputError(
            f"With --model, {destination} must be a folder, a prefix, a .keras file or a "
            f"{WEIGHTS_SUFFIX} file."
        )
    catalog = catalog_of(source)
    if options.to == "saved_model":
        check_output_folder(written := destination, options.force)
        check_readable_by_tensorflow(destination)
    elif is_keras_file:
        check_output_file(written := destination, force=options.force, suffix=".keras")
    else:
        written = destination_prefix(destination, catalog.checkpoint.prefix, options.force)
    if options.write_map and Path(options.write_map).resolve() == written.resolve():
        raise InputError(f"DEST and --write_map both name {written}. Change one.")
    user = load_model(options.model)
    if is_keras_file or options.to == "saved_model":
        done = _export(catalog, user, options, written)
    else:
        done, edges, *_ = fill(catalog, user, options, is_whole=True)
        record = record_of(catalog, "tf2", (done.step, done.step_source))
        publish_at(written, destination, lambda p: _write(p, edges), record)
    return dataclasses.replace(done, destination=written)


def built_parts(user: UserModel, catalog: Catalog) -> "ModelParts":
    """Returns the model's parts, after calling it on zeros if it has no variables yet."""
    from converters.weights.model_layers import ModelParts

    zeros = zero_inputs(catalog.graph) if catalog.graph else []
    if is_built(user):
        user.note_order_of_use(zeros)
    elif zeros:
        try:
            user.call(zeros)
        except InputError as error:
            shapes = listing(str(list(value.shape)) for value in zeros)
            raise InputError(f"{error} It was given zeros of shape {shapes}. {_BUILD}") from error
    else:
        raise InputError(
            f"{user.origin} has not made its variables yet, and no graph shows its input. {_BUILD}"
        )
    parts = ModelParts(user)
    require_variables(parts, user)
    return parts


def is_built(user: UserModel) -> bool:
    from converters.weights.model_layers import ModelParts

    return bool(ModelParts(user).variables) and getattr(user.model, "built", True)


def require_variables(parts: "ModelParts", user: UserModel) -> None:
    if not parts.variables:
        raise InputError(f"{user.origin} has no variables. Return the model that has them.")


def zero_inputs(graph: SavedGraph) -> list[Array]:
    """Makes zeros for the graph's likely inputs, or nothing where a size is unknown."""
    switches = inference_values(graph)
    found = likely_inputs(graph, [end.tensor for end in likely_outputs(graph)])
    zeros = []
    for end in (end for end in found if end.tensor not in switches):
        if not end.shape or not ("int" in end.dtype or ("float" in end.dtype and end.shape[-1])):
            return []
        sizes = [end.shape[0] or 2, *(size or _ANY_SIZE for size in end.shape[1:])]
        zeros.append(np.zeros(sizes, end.dtype))
    return zeros


def warn_of_unused(plan: "FillPlan") -> None:
    if unused := plan.unused():
        console.warn(f"The model has no place for {listing(unused)}.")


def catalog_of(source: str | Path) -> Catalog:
    checkpoint = open_checkpoint(source)
    return read_catalog(checkpoint, graph_if_any(checkpoint))


def fill(
    catalog: Catalog,
    user: UserModel,
    options: ModelOptions,
    averages: Any = None,
    is_whole: bool = False,
) -> Filled:
    """Fills the model and its optimizer, and with `is_whole` makes what holds all further state."""
    import tensorflow as tf

    from converters.weights import leftovers
    from converters.weights.optimizer_transfer import NONE, carry_over, choose_transfer
    from converters.weights.plan import make_plan

    plan = make_plan(catalog, built_parts(user, catalog), options)
    if options.write_map:
        check_output_file(Path(options.write_map), options.force)
        recipes = {name: plan.recipes.get(name) for name in plan.parts.variables}
        write_map(Path(options.write_map), recipes, {n: g.candidates for n, g in plan.gaps.items()})
    if plan.gaps:
        draft = options.write_map or "the file of --write_map"
        advice = f"Fix the model, or complete {draft} and pass it as --map."
        raise plan.gap_error(user.origin, plan.gaps, advice)
    leftovers.refuse_other_cells(plan, user.origin)
    states = optimizer_states(catalog)
    step = recover_step(catalog, states) if options.step is None else (options.step, "given")
    label = options.optimizer_state
    if options.ema and not label and states:
        console.notice("The optimizer's state belongs to the last weights, so --ema leaves it out.")
        label = NONE
    transfer = choose_transfer(plan, states, label, user.optimizer)
    plan.assign()
    edges, carried = {"model": user.model}, set[str]()
    if transfer:
        edges["optimizer"], carried = transfer.optimizer, carry_over(plan, transfer, step[0])
    elif is_whole and step[0]:
        edges["step"] = tf.Variable(step[0], dtype=tf.int64)
    if (is_whole or averages) and not options.ema:
        averages, shadows = leftovers.carry_averages(plan, averages)
        edges |= {"averages": averages} if averages else {}
        carried |= shadows
    left = leftovers.left_behind(plan, carried, step[0] if transfer or is_whole else None)
    warn_of_unused(plan)
    leftovers.warn_of_traps(plan)
    variables = plan.parts.variables
    if broken := [name for name in plan.filled() if not np.isfinite(variables[name].numpy()).all()]:
        console.warn(f"The checkpoint has NaN or infinity for {listing(broken)}.")
    rows = [
        MapRow(
            name,
            plan.shape_of(name),
            tuple(plan.shadows.get(source, source) for source in recipe.sources),
            recipe.describe(),
            plan.reasons[name],
        )
        for name, recipe in plan.recipes.items()
    ]
    spelling = transfer.spelling() if transfer else None
    done = FilledModel(
        catalog.checkpoint.prefix, None, *step, spelling, rows, plan.unused(), left, [*edges]
    )
    return Filled(done, edges, plan, transfer)


def _export(catalog: Catalog, user: UserModel, options: ModelOptions, path: Path) -> FilledModel:
    from converters.weights import exporting

    if options.to != "saved_model":
        exporting.require_keras_model(user, path)
    if options.optimizer_state not in ("", "none"):
        raise InputError(f"{path} cannot hold the optimizer's state. Name a folder instead.")
    done = fill(catalog, user, options.updated(optimizer_state="none")).done
    if not options.optimizer_state and catalog.having(Role.SLOT):
        console.notice(f"{path.name} holds weights only. A folder as DEST gets the optimizer too.")
    if options.to == "saved_model":
        inputs = zero_inputs(catalog.graph) if catalog.graph else []
        exporting.write_saved_model(user, inputs, path, options.force)
    else:
        exporting.write_keras_file(user, path)
    return done


def _write(prefix: Path, edges: dict[str, Any]) -> None:
    import tensorflow as tf

    with reporting_write_errors(tf.errors.OpError, prefix):
        tf.train.Checkpoint(**edges).write(str(prefix))
