"""Reads from a capture in which order the steps that make up the training run."""

import collections
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from converters.generate.planning.task import Schedule
from converters.graphs import op_types
from converters.graphs.calls import Call
from converters.graphs.training import TrainingStep
from lockstep_common.checkpoints.captures import Capture, Role, unfolded
from lockstep_common.tensors import Feed

_CHANGING = (Role.TRAIN, Role.UPDATE, Role.RESTORE)
_MOST_CALLS = 1_000_000
_MOST_SAMPLE_CALLS = 1000
_MOST_RUNS = 24
"""A schedule with more parts than this is no schedule that someone wrote."""


class Change(NamedTuple):
    """One call that changes what the training uses."""

    kind: int
    step: TrainingStep
    shares_batch: bool


class Changes(NamedTuple):
    calls: list[Change]
    """From the first that trains."""
    are_all: bool
    """Whether the script does nothing else to its training, nor would go on to."""


def affecting_the_training(steps: Collection[TrainingStep]) -> list[TrainingStep]:
    """Returns those that train, or that write what those use. A metric's update does neither."""
    ops = (op for step in steps if step.trains for op in step.order.ops)
    used = {op.name for op in ops if op.type in op_types.VARIABLES}
    return [s for s in steps if s.order.writes and (not used or used & s.order.by_variable.keys())]


def changes_of_the_run(
    capture: Capture | None, of_kind: Mapping[int, TrainingStep], steps: Collection[TrainingStep]
) -> Changes | None:
    """Returns None where the capture holds no order."""
    if capture is None or not capture.order:
        return None
    relevant = set(affecting_the_training({*steps, *of_kind.values()}))
    setup_left = {number: kind.setup_count for number, kind in enumerate(capture.kinds)}
    calls, is_interrupted, are_all = list[Change](), False, True
    for entry in itertools.islice(unfolded(capture.order), _MOST_CALLS):
        kind, step = capture.kinds[entry.kind], of_kind.get(entry.kind)
        setup_left[entry.kind] -= 1
        if setup_left[entry.kind] >= 0:
            continue
        if step in relevant and step in steps:
            calls.append(Change(entry.kind, step, entry.shares_batch))
            are_all &= not is_interrupted
        elif step in relevant or (step is None and (kind.role in _CHANGING or kind.replaces)):
            is_interrupted = True
    later = (number for number, kind in enumerate(capture.kinds) if kind.count > kind.setup_count)
    ahead = [of_kind.get(number) for number, kind in enumerate(capture.kinds) if not kind.count]
    is_single = len({of_kind.get(number) for number in later} & relevant) == 1
    is_known = (capture.is_order_whole or is_single) and relevant.isdisjoint(ahead)
    return Changes(calls, are_all and is_known)


def schedule_of(changes: Changes | None, steps: Mapping[TrainingStep, Feed]) -> Schedule:
    """Returns the order that the whole run repeats, or nothing if there is none."""
    if changes is None:
        relevant = affecting_the_training(steps)
        return [(1, (relevant[0],))] if len(relevant) == 1 else []
    if not changes.are_all or not changes.calls:
        return []
    if len({call.step for call in changes.calls}) == 1:
        return [(1, (changes.calls[0].step,))]
    rounds = _rounds_of(changes.calls, steps)[:-1]  # The run may have ended within the last.
    period = rounds[: _shortest_period(rounds)]
    schedule = [(len(list(run)), methods) for methods, run in itertools.groupby(period)]
    last = {call.step for call in changes.calls} - {step for methods in period for step in methods}
    is_repeated = 2 * len(period) <= len(rounds) + 1 and not last
    return schedule if is_repeated and len(schedule) <= _MOST_RUNS else []


def batch_order(changes: Changes | None, calls: Sequence[Call]) -> list[int]:
    """Returns which calls to train on as a sample, by their places in `calls`."""
    relevant = affecting_the_training({call.step for call in calls})
    by_kind = collections.defaultdict(list)
    for place, call in enumerate(calls):
        if call.recorded and call.step in relevant and not call.recorded.kept.is_setup:
            by_kind[call.recorded.kept.kind].append(place)
    if changes is None or not by_kind:
        return [place for place, call in enumerate(calls) if call.step in relevant]
    if len(by_kind) == 1:
        return by_kind.popitem()[1]
    supply = {kind: itertools.cycle(places) for kind, places in by_kind.items()}
    known = (call for call in changes.calls[:_MOST_SAMPLE_CALLS] if call.kind in supply)
    return [next(supply[call.kind]) for call in known]


def _rounds_of(
    calls: Sequence[Change], feeds: Mapping[TrainingStep, Feed]
) -> list[tuple[TrainingStep, ...]]:
    """Groups the calls by the batch that they run on."""
    with_batch = {step for step, feed in feeds.items() if any(v.ndim for v in feed.values())}
    # A script that always feeds the same arrays shows nothing of where a batch ends.
    is_constant = all(call.shares_batch for call in calls[1:] if call.step in with_batch)
    rounds: list[list[TrainingStep]] = [[]]
    for _, step, shares_batch in calls:
        is_new = step in rounds[-1] if is_constant else step in with_batch and not shares_batch
        if is_new and rounds[-1]:
            rounds.append([])
        rounds[-1].append(step)
    return [tuple(methods) for methods in rounds]


def _shortest_period(items: Sequence[object]) -> int:
    """Finds it from the longest start that is also an end, as Knuth, Morris and Pratt do."""
    borders = [0] * len(items)
    for index in range(1, len(items)):
        length = borders[index - 1]
        while length and items[index] != items[length]:
            length = borders[length - 1]
        borders[index] = length + (items[index] == items[length])
    return len(items) - borders[-1] if items else 0
