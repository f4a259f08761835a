"""Compares anyone's saved TF1 graph with their port of it."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from converters.checkpoints.catalog import read_catalog
from converters.compare.forward.gaps import graph_gaps
from converters.compare.forward.inputs import completed_feed, model_inputs
from converters.compare.forward.result import GraphComparison
from converters.compare.judge import Tolerances, coarse_tolerance
from converters.compare.trace_graph import GraphOptions
from converters.graphs import feeds, op_types
from converters.graphs.endpoints import describe, tail_of
from converters.graphs.pruning import needed_nodes
from converters.graphs.saved import SavedGraph, open_graph
from converters.implementations import open_checkpoint
from converters.weights.filling import (
    WEIGHTS_SUFFIX,
    is_built,
    require_variables,
    warn_of_unused,
    zero_inputs,
)
from converters.weights.options import MatchOptions
from converters.weights.user_model import UserModel, blaming, load_model
from lockstep_common import console
from lockstep_common.cli.options import flag
from lockstep_common.errors import InputError, listing
from lockstep_common.formats.guard import guarded, note_inputs
from lockstep_common.startup import expect_any_graph

if TYPE_CHECKING:
    from converters.compare.forward.reference import Reference
    from converters.weights.plan import FillPlan

_AS_BUILT = "factory"
_MOST_LOSS_STEPS = 50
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


@guarded()
def compare_graph(options: GraphCompareOptions) -> GraphComparison:
    """Runs a saved TF1 graph and your port on one feed, and explains the first difference.

    Args:
      options: The graph, the model's factory, and the feed.

    Returns:
      One finding for each layer and output, the verdict, and the likely cause of a difference.
    """
    options.require("graph", "model")
    expect_any_graph()
    graph = open_graph(open_checkpoint(options.graph), options.tags)
    given = feeds.read_feeds(graph, options.feed)
    chosen = list(dict.fromkeys(feeds.read_fetches(graph, options.fetch).values()))
    fetches = chosen or feeds.default_fetches(graph, given)
    user = load_model(options.model)

    from converters.compare.forward.blame import judge_model
    from converters.compare.forward.outputs import Wanted
    from converters.compare.forward.recording import record, running_eagerly
    from converters.compare.forward.reference import Reference
    from converters.weights.model_layers import ModelParts
    from converters.weights.plan import make_plan

    if not is_built(user):
        given = completed_feed(graph, given, fetches, user, options.training)
        user.call(model_inputs(graph, given, fetches, user, options.inputs))
    else:
        user.note_order_of_use(zero_inputs(graph))
    parts = ModelParts(user)
    catalog = read_catalog(graph.checkpoint, graph)
    plan = make_plan(catalog, parts, options, _weights_behind(graph, fetches, given))
    if plan.gaps and not chosen:
        _refuse_other_network(make_plan(catalog, parts, options), plan, fetches, user)
    _check_decided(plan, user)
    likely = fetches
    if not chosen:
        fetches = _ported(graph, fetches, given, plan)
    fed = completed_feed(graph, given, fetches, user, options.training)
    _load_weights(plan, user, options.weights)
    inputs = model_inputs(graph, fed, fetches, user, options.inputs)
    later = [] if chosen else _start_of_losses(graph, fetches, fed)
    wanted = Wanted(fetches, bool(chosen), later, graph.signature("outputs"))
    optional = [] if chosen else [*_following_others(graph, fetches), *later]
    tolerance = _tolerance(graph, fetches, fed, options)
    run = functools.partial(
        Reference, graph, fed, substitutes=plan.shadows, tf1_python=options.tf1_python
    )
    reference = _without_failing(run, [*fetches, *later], optional)
    with running_eagerly():
        recording = record(user, parts, inputs, options.training)
        if not recording.outputs:
            raise InputError(f"{user.origin} returns no tensor. Return its outputs.")
        found = judge_model(reference, recording, plan, wanted, tolerance)
    if found.equal and plan.gaps and not options.weights:
        raise plan.gap_error(user.origin, plan.gaps, _ADVICE)
    found.require_evidence(str(graph.path))
    warn_of_unused(plan)
    gaps = [*found.gaps, *graph_gaps(plan, [t for t in likely if t not in fetches], found)]
    if tolerance != options.tolerance:
        gaps.append(f"errors below {tolerance:.0e} (the graph computes in 16 bits)")
    subject = {
        "graph": str(graph.path),
        "model": options.model,
        "weights": options.weights or str(graph.checkpoint.prefix),
        "feed": ", ".join(options.feed) or "random numbers",
        "mode": "training" if options.training else "inference",
        "TensorFlow of the graph": reference.tensorflow,
    }
    return dataclasses.replace(found, subject=subject, gaps=gaps)


def _without_failing(
    run: Callable[[list[str]], "Reference"], fetches: list[str], optional: Collection[str]
) -> "Reference":
    """Does without the optional fetches if they fail, as one for another size of image may."""
    try:
        return run(fetches)
    except InputError:
        if not optional:
            raise
    reference = run([tensor for tensor in fetches if tensor not in optional])
    console.notice(f"The graph runs on this feed only without {listing(optional)}.")
    return reference


def _ported(
    graph: SavedGraph, fetches: list[str], fed: Collection[str], plan: "FillPlan"
) -> list[str]:
    """Drops the outputs of other networks, and of heads that the model does not have."""
    used = {source for recipe in plan.recipes.values() for source in recipe.sources}
    behind = {tensor: _weights_behind(graph, [tensor], fed) for tensor in fetches}
    return [
        tensor
        for tensor, own in behind.items()
        if own <= used or not any(own & used < other & used for other in behind.values())
    ]


def _following_others(graph: SavedGraph, tensors: list[str]) -> list[str]:
    flow = graph.flow
    after = set(flow.downstream(op for tensor in tensors for op in flow.consumers(tensor)))
    return [tensor for tensor in tensors if flow.producer(tensor) in after]


def _start_of_losses(graph: SavedGraph, fetches: list[str], fed: Collection[str]) -> list[str]:
    """Lists what follows these outputs without labels, and was taken for a loss."""
    tail, flow = tail_of(graph), graph.flow
    after = set(flow.downstream(map(flow.producer, fetches))) - tail.network
    tensors = tail.tensors([op for op in tail.ops if op in after])
    floats = [tensor for tensor in tensors if "float" in describe(graph, tensor).dtype]
    read = needed_nodes(graph, fetches, fed)

    def needs_nothing_more(tensor: str) -> bool:
        further = {graph.nodes[name].op for name in needed_nodes(graph, [tensor], fed) - read}
        return further.isdisjoint(op_types.VARIABLES | op_types.PLACEHOLDERS | op_types.READERS)

    return list(filter(needs_nothing_more, floats[:_MOST_LOSS_STEPS]))


def _tolerance(
    graph: SavedGraph, fetches: list[str], fed: Collection[str], options: GraphCompareOptions
) -> float:
    """Returns the tolerance, which by default is wider if the layers compute in 16 bits."""
    if options.is_given("tolerance"):
        return options.tolerance
    nodes = (graph.nodes[name] for name in needed_nodes(graph, fetches, fed))
    products = [node for node in nodes if node.op in op_types.PRODUCTS | op_types.WINDOWED]
    dtypes = {describe(graph, f"{node.name}:0").dtype for node in products}
    return max([options.tolerance, *map(coarse_tolerance, dtypes)])


def _refuse_other_network(
    whole: "FillPlan", plan: "FillPlan", fetches: list[str], user: UserModel
) -> None:
    """Raises if the checkpoint fills the model, but the likely outputs come from other weights."""
    if not whole.gaps:
        sources = (s for name in plan.gaps for s in whole.recipes[name].sources)
        raise InputError(
            f"{user.origin} holds {listing(dict.fromkeys(sources), 3)}, on which the graph's "
            f"likely outputs ({listing(fetches)}) do not depend. Name its outputs with --fetch."
        )


def _weights_behind(graph: SavedGraph, fetches: Collection[str], fed: Collection[str]) -> set[str]:
    return {graph.storage[n].name for n in needed_nodes(graph, fetches, fed) if n in graph.storage}


def _check_decided(plan: "FillPlan", user: UserModel) -> None:
    """Raises if matching is ambiguous. Unmatched layers are reported later."""
    require_variables(plan.parts, user)
    tied = [name for name, gap in plan.gaps.items() if gap.candidates]
    is_tie_first = bool(tied) and tied[0] == next(iter(plan.gaps))
    if is_tie_first or not plan.recipes:
        raise plan.gap_error(user.origin, tied or plan.gaps, _ADVICE)


def _load_weights(plan: "FillPlan", user: UserModel, weights: str) -> None:
    import tensorflow as tf

    note_inputs(weights)
    if not weights:
        plan.assign()
    elif weights.endswith(".h5"):
        if not Path(weights).is_file():
            raise InputError(f"--weights: there is no file {weights}. Check the path.")
        with blaming(f"Loading {weights} into {user.origin}"):
            user.model.load_weights(weights)
    elif weights != _AS_BUILT:
        prefix = str(open_checkpoint(weights).prefix)
        with blaming(f"Loading {weights} into {user.origin}"):
            status = tf.train.Checkpoint(model=user.model).read(prefix)
            status.expect_partial().assert_existing_objects_matched()
