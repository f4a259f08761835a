"""Finds what a script does to its new variables before it trains, which a new start must repeat."""

import collections
from collections.abc import Collection, Sequence

import numpy as np

from converters.generate.planning.loop_order import affecting_the_training
from converters.generate.planning.task import SetUp
from converters.graphs.calls import Call
from converters.graphs.recipe import rate_depends_on
from converters.graphs.script_steps import loaded_from_feeds
from converters.graphs.stateful import GraphState
from converters.graphs.training import TrainingStep


def read_set_up(
    state: GraphState, recorded: Sequence[Call], steps: Collection[TrainingStep]
) -> SetUp:
    set_up, written = SetUp(), set[str]()
    relevant = affecting_the_training({*steps, *(call.step for call in recorded)})
    kept = collections.Counter[int]()
    for call in recorded:
        if not (call.recorded and call.recorded.kept.is_setup and call.step in relevant):
            continue
        kept[call.recorded.kept.kind] += 1
        written.update(call.step.order.by_variable)
        if call.step in steps and not any(value.ndim for value in call.feed.values()):
            set_up.actions.append(call)
        elif loaded := loaded_from_feeds(call.step):
            set_up.actions.append(loaded)
        else:
            set_up.obstacle = f"the script first runs {call.step.name} on its data"
    capture = state.graph.checkpoint.capture
    for number, count in kept.items():
        if capture and count < capture.kinds[number].setup_count:
            set_up.obstacle = (
                f"the capture lacks some of the calls at {capture.kinds[number].place}"
            )
    for step in steps:
        rates = {name for update in step.updates for name in rate_depends_on(step, update)}
        for name in sorted(rates - written - step.order.by_variable.keys()):
            if _starts_at_zero(state, name) and np.any(state[name]):
                set_up.rates[name] = state[name]
    return set_up


def _starts_at_zero(state: GraphState, variable: str) -> bool:
    flow = state.graph.flow
    assign = flow.producer(f"{variable}/Assign")
    is_float = state[variable].dtype.kind == "f"
    return is_float and bool(assign.inputs[1:]) and flow.number(assign.inputs[1]) == 0
