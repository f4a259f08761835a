"""Compares anyone's saved TF1 graph with their port of it."""

import dataclasses
import functools
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from converters.checkpoints.census import take_census
from converters.compare.graph_tracing import GraphOptions
from converters.compare.judge import Tolerances
from converters.diagnosis.inputs import completed_feed, model_inputs
from converters.diagnosis.result import GraphComparison
from converters.graphs import feeds, op_types
from converters.graphs.pruning import needed_nodes
from converters.graphs.saved import SavedGraph, open_graph
from converters.implementations import open_checkpoint
from converters.porting.filling import (
    WEIGHTS_SUFFIX,
    is_built,
    require_variables,
    warn_of_unused,
    zero_inputs,
)
from converters.porting.options import MatchOptions
from converters.porting.user_model import UserModel, blaming, load_model
from lockstep_common import console
from lockstep_common.checkpoints.locate import find_checkpoint
from lockstep_common.cli.options import flag
from lockstep_common.errors import InputError, listing

if TYPE_CHECKING:
    from converters.porting.plan import Plan

_AS_BUILT = "factory"
_ADVICE = "Fix the model, or complete the map of `lockstep convert --write_map` and pass --map."


@dataclasses.dataclass(frozen=True, kw_only=True)
class GraphCompareOptions(GraphOptions, MatchOptions):
    inputs: tuple[str, ...] = flag((), "The fed tensors that the model takes, in its order.")
    training: bool = flag(False, "With --graph: run both in training mode, without dropout rates.")
    weights: str = flag(
        "",
        f"Judge the model with this {WEIGHTS_SUFFIX} file or TF2 checkpoint, or with `{_AS_BUILT}` "
        "as the factory returns it. Default: the graph's weights.",
    )
    tolerance: float = flag(Tolerances.output, "With --graph: relative to the scale.", minimum=0)


def compare_graph(options: GraphCompareOptions) -> GraphComparison:
    """Runs a saved TF1 graph and your port on one feed, and explains the first difference.

    Args:
      options: The graph, the model's factory, and the feed.

    Returns:
      One finding for each layer and output, the verdict, and the likely cause of a difference.
    """
    options.require("graph", "model")
    graph = open_graph(open_checkpoint(options.graph))
    given = feeds.read_feeds(graph, options.feed)
    chosen = list(dict.fromkeys(feeds.read_fetches(graph, options.fetch).values()))
    fetches = chosen or feeds.default_fetches(graph, given)
    user = load_model(options.model)

    from converters.diagnosis.judging import judge_model
    from converters.diagnosis.recording import running_eagerly
    from converters.diagnosis.steppers import GraphStepper, ModelStepper
    from converters.porting.model_layers import ModelParts
    from converters.porting.plan import make_plan

    if not is_built(user):
        given = completed_feed(graph, given, fetches, user, options.training)
        user.call(model_inputs(graph, given, fetches, user, options.inputs))
    else:
        user.note_order_of_use(zero_inputs(graph))
    parts = ModelParts(user)
    plan = make_plan(
        take_census(graph.checkpoint, graph), parts, options, _weights_behind(graph, fetches, given)
    )
    _check_decided(plan, user)
    if not chosen:
        fetches = _ported(graph, fetches, given, plan)
    fed = completed_feed(graph, given, fetches, user, options.training)
    _load_weights(plan, user, options.weights)
    inputs_of = functools.partial(
        model_inputs, graph, fetches=fetches, user=user, chosen=options.inputs
    )
    first = GraphStepper(graph, fetches, plan.shadows, options.tf1_python)
    second = ModelStepper(user, parts, inputs_of, options.training)
    with running_eagerly():
        found = judge_model(first, second, fed, plan, options.tolerance)
    if found.equal and plan.gaps and not options.weights:
        raise plan.gap_error(user.origin, plan.gaps, _ADVICE)
    warn_of_unused(plan)
    if left := [tensor for tensor in chosen if all(f.name != tensor for f in found.findings)]:
        console.warn(f"The model has no output for {listing(left)}.")
    if found.equal and not chosen:
        _mention_later_scores(graph, fetches, {finding.name for finding in found.findings})
    subject = {
        "graph": str(graph.path),
        "model": options.model,
        "weights": options.weights or str(graph.checkpoint.prefix),
        "feed": ", ".join(options.feed) or "random numbers",
        "mode": "training" if options.training else "inference",
        "TensorFlow of the graph": first.reference.tensorflow,
    }
    return dataclasses.replace(found, subject=subject)


def _ported(graph: SavedGraph, fetches: list[str], fed: Collection[str], plan: "Plan") -> list[str]:
    """Drops the outputs of other networks, and of heads that the model does not have."""
    used = {source for recipe in plan.recipes.values() for source in recipe.sources}
    behind = {tensor: _weights_behind(graph, [tensor], fed) for tensor in fetches}
    return [
        tensor
        for tensor, own in behind.items()
        if own <= used or not any(own & used < other & used for other in behind.values())
    ]


def _mention_later_scores(graph: SavedGraph, fetches: Collection[str], compared: set[str]) -> None:
    """Says so if the graph goes on from the model's logits."""
    for tensor in (tensor for tensor in fetches if tensor not in compared):
        op = graph.flow.producer(tensor)
        if op.type in op_types.ACTIVATIONS and op.inputs[0] in compared:
            console.notice(
                f"The model ends at {op.inputs[0]}, and the graph goes on to {tensor}. "
                f"Pass --fetch={tensor} if the model should too."
            )


def _weights_behind(graph: SavedGraph, fetches: Collection[str], fed: Collection[str]) -> set[str]:
    return {graph.storage[n].name for n in needed_nodes(graph, fetches, fed) if n in graph.storage}


def _check_decided(plan: "Plan", user: UserModel) -> None:
    """Raises if matching is ambiguous. Unmatched layers are reported later."""
    require_variables(plan.parts, user)
    tied = [name for name, gap in plan.gaps.items() if gap.candidates]
    is_tie_first = bool(tied) and tied[0] == next(iter(plan.gaps))
    if is_tie_first or not plan.recipes:
        raise plan.gap_error(user.origin, tied or plan.gaps, _ADVICE)


def _load_weights(plan: "Plan", user: UserModel, weights: str) -> None:
    import tensorflow as tf

    if not weights:
        plan.assign()
    elif weights.endswith(".h5"):
        if not Path(weights).is_file():
            raise InputError(f"--weights: there is no file {weights}. Check the path.")
        with blaming(f"Loading {weights} into {user.origin}"):
            user.model.load_weights(weights)
    elif weights != _AS_BUILT:
        prefix = str(find_checkpoint(weights))
        with blaming(f"Loading {weights} into {user.origin}"):
            status = tf.train.Checkpoint(model=user.model).read(prefix)
            status.expect_partial().assert_existing_objects_matched()
