"""Runs anyone's saved TF1 graph on a feed."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from converters.checkpoints.catalog import read_catalog
from converters.graphs import feeds, running
from converters.graphs.endpoints import Endpoint, likely_inputs, likely_outputs
from converters.graphs.pruning import prune
from converters.graphs.saved import open_graph
from converters.implementations import open_checkpoint
from lockstep_common import console
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import listing
from lockstep_common.formats.guard import guarded
from lockstep_common.formats.traces import check_trace_path, writing_trace
from lockstep_common.startup import expect_any_graph
from lockstep_common.tensors import Array


@dataclasses.dataclass(frozen=True, kw_only=True)
class GraphOptions(Options):
    graph: str = flag(
        "",
        "A TF1 checkpoint with its .meta file, a SavedModel, a frozen graph or a capture. "
        "Commas join several checkpoints of one graph.",
    )
    tags: tuple[str, ...] = flag((), "Which of a SavedModel's graphs to take, or `untagged`.")
    feed: tuple[str, ...] = flag(
        (),
        "With --graph: an .npz file whose keys are tensors, or TENSOR=FILE.npy, "
        "TENSOR=FILE.npz:KEY or TENSOR=NUMBER, with commas between them.",
    )
    fetch: tuple[str, ...] = flag((), "The graph's outputs. Default: the likely ones.")
    tf1_python: str = flag("", "Run the graph with this Python, which has TensorFlow 1.")
    ema: bool = flag(False, "Take the averaged shadows in place of the weights.")


@dataclasses.dataclass(frozen=True)
class Endpoints:
    graph: Path
    inputs: list[Endpoint]
    outputs: list[Endpoint]


@dataclasses.dataclass(frozen=True)
class GraphTrace:
    graph: Path
    tensorflow: str
    """The version that ran it."""
    values: dict[str, Array]


def list_endpoints(checkpoint: str | Path, tags: Sequence[str] = ()) -> Endpoints:
    """Returns the tensors that are most likely the graph's inputs and outputs."""
    graph = open_graph(open_checkpoint(checkpoint), tags)
    outputs = likely_outputs(graph)
    return Endpoints(graph.path, likely_inputs(graph, [end.tensor for end in outputs]), outputs)


@guarded()
def trace_graph(options: GraphOptions, output: str | Path = "", force: bool = False) -> GraphTrace:
    """Runs a saved TF1 graph on a feed.

    Args:
      options: The graph, the feed and the fetches.
      output: An `.npz` file to write the values to, if any.
      force: Whether that may replace a file which is no trace.

    Returns:
      The fetched values by name.
    """
    options.require("graph")
    expect_any_graph()

    graph = open_graph(open_checkpoint(options.graph), options.tags)
    fed = feeds.read_feeds(graph, options.feed)
    if output:
        check_trace_path(Path(output), force)
    fetches = feeds.read_fetches(graph, options.fetch)
    if not fetches:
        fetches = {tensor: tensor for tensor in feeds.default_fetches(graph, fed)}
        console.notice(f"No --fetch was given, so this fetches {listing(fetches)}.")
    tensors = list(dict.fromkeys(fetches.values()))
    fed = feeds.with_switches(graph, fed, tensors)
    feeds.check_complete(graph, fed, tensors)
    shadows = read_catalog(graph.checkpoint, graph).averaged() if options.ema else {}
    run = running.run(graph, prune(graph, tensors, fed, shadows), fed, tensors, options.tf1_python)
    values = {name: run.values[tensor] for name, tensor in fetches.items()}
    if output:
        with writing_trace(Path(output), "") as add:
            for name, value in values.items():
                add(name, value)
    return GraphTrace(graph.path, run.tensorflow, values)
