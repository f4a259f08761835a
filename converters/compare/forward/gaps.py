"""What a graph holds that a comparison of one forward pass says nothing about."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from converters.compare.findings import Comparison, Kind
from converters.graphs import op_types
from converters.graphs.saved import SavedGraph
from lockstep_common.checkpoints.roles import Role
from lockstep_common.errors import listing

if TYPE_CHECKING:
    from converters.weights.plan import FillPlan


def graph_gaps(plan: "FillPlan", other_outputs: list[str], found: Comparison) -> Iterator[str]:
    """Describes the outputs, the weights and the parts of training that were not judged."""
    graph = plan.catalog.graph
    assert graph is not None
    if other_outputs:
        yield f"the graph's {listing(other_outputs)} (the model lacks their weights)"
    if unused := plan.unused():
        yield f"{listing(unused)} (the model has no place for them)"
    judged = [finding.name for finding in found.findings if finding.kind is Kind.OUTPUT]
    yield from _continuations(graph, judged)
    if statistics := plan.catalog.having(Role.STATISTIC):
        yield f"the momentum with which {listing(statistics, 2)} move"
    if graph.collection("regularization_losses"):
        yield "the graph's regularizers (TF1's L2 is half of Keras's; use tf2.faithful.L2)"


def _continuations(graph: SavedGraph, outputs: list[str]) -> Iterator[str]:
    flow = graph.flow
    for tensor in outputs:
        readers = flow.readers(tensor, op_types.PASS_THROUGH)
        if names := [op.name for op in readers if op not in flow.only_bookkept]:
            yield f"what the graph computes from {tensor} ({listing(names, 3)})"
