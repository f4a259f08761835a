"""Where a call fetches what it also writes, finds out which of the two came first in the script.

A graph leaves that open, and a step reads first. Yet a reference variable shares its memory with
its readers, so a late or slow one sees the new value.
"""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from converters.graphs import op_types
from converters.graphs.calls import Call
from converters.graphs.stateful import GraphState
from converters.graphs.training import TrainingStep


def in_the_scripts_order(
    state: GraphState, step: TrainingStep, calls: Sequence[Call]
) -> TrainingStep:
    """Returns the step with its fetches read before or after its writes, as most calls had them."""
    calls = [call for call in calls if call.recorded and call.recorded.after]
    if not calls or not step.order.writes:
        return step
    if waits := step.order.waits_for_late_reads():
        late = dataclasses.replace(
            step, mode=step.mode.with_waits(waits), order_as_built=step.order
        )
        misses = _count_misses(state, step, calls)
        step = late if misses and _count_misses(state, late, calls) < misses else step
    step.late_reads = _fetched_after_their_write(step, calls)
    return step


def _count_misses(state: GraphState, step: TrainingStep, calls: Sequence[Call]) -> int:
    """Counts the fetches that the graph, in this step's order, computes unlike the script."""
    misses = 0
    for _, feed, recorded in calls:
        assert recorded is not None
        fetches = [tensor for tensor in step.fetches if tensor in recorded.results]
        graph, before = step.mode.graph, recorded.before
        ran = state.run(graph, step.targets, feed, fetches, 0, before, recorded.draws)
        for tensor in fetches:
            got, expected = ran.values[tensor], recorded.results[tensor]
            is_near = expected.dtype.kind == "f" and np.allclose(got, expected, 1e-5, 1e-7)
            misses += not (is_near or np.array_equal(got, expected))
    return misses


def _fetched_after_their_write(step: TrainingStep, calls: Sequence[Call]) -> dict[str, str]:
    """Returns the fetched variables that showed their new value, by tensor."""
    flow, sightings = step.mode.graph.flow, collections.defaultdict(list)
    for _, _, recorded in calls:
        assert recorded is not None and recorded.after is not None
        for tensor in recorded.results.keys() & step.fetches:
            source = flow.producer(flow.origin(tensor, op_types.COPIES)).name
            if source in step.order.by_variable and source in recorded.after:
                was_late = np.array_equal(recorded.results[tensor], recorded.after[source])
                sightings[tensor, source].append(was_late)
    return dict(
        pair for pair, were_late in sightings.items() if 2 * sum(were_late) > len(were_late)
    )
