"""Turning the pairs of layers and tensors into findings and a diagnosis."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from converters.compare.findings import Finding, Kind
from converters.compare.judge import Judge, Tolerances
from converters.diagnosis.explaining import Blame, Explainer
from converters.diagnosis.graph_steps import graph_does
from converters.diagnosis.pairing import Pair, Pairing, ignores_input
from converters.diagnosis.recording import Call, Recording
from converters.diagnosis.reference import Reference, error
from converters.diagnosis.result import Diagnosis, GraphComparison, LayerRow
from converters.porting.model_layers import own_name
from converters.porting.plan import Plan
from lockstep_common import console
from lockstep_common.tensors import Array

_SIDES = ("the graph", "the model")


class _Output(NamedTuple):
    tensor: str
    theirs: Array
    mine: Array
    producer: Call | None


def judge_model(
    recording: Recording,
    reference: Reference,
    plan: Plan,
    fetches: Sequence[str],
    tolerance: float,
) -> GraphComparison:
    judge = Judge(Tolerances(output=tolerance), _SIDES)
    outputs = list(_paired_outputs(recording, reference, fetches))
    ends = [judge.value(Kind.OUTPUT, end.tensor, end.theirs, end.mine) for end in outputs]
    pairing = Pairing(recording, reference, plan, tolerance)
    pairing.settle(all(finding.passes for finding in ends))
    explainer = Explainer(pairing, plan)

    blame = None
    pairs = list(pairing.pairs.values())
    if first := pairing.first_difference():
        blame = explainer.first_layer(first)
    elif wrong := [end for end, finding in zip(outputs, ends, strict=True) if not finding.passes]:
        blame = explainer.handed(wrong[0].mine, wrong[0].producer, wrong[0].tensor, None)

    if blame is None and all(ignores_input(end.theirs) for end in outputs):
        console.warn(
            "The graph gives every example of the feed the same output, so a mistake could go "
            "unseen. Compare on real data too."
        )

    findings, rows = [], []
    for pair in pairs:
        finding = _finding(judge, pairing, pair, blame)
        findings += [finding] if finding else []
        rows.append(_row(explainer, pair, finding, blame))
    diagnosis = _diagnosis(explainer, blame, outputs) if blame else None
    return GraphComparison({}, [*findings, *ends], layers=rows, diagnosis=diagnosis)


def _paired_outputs(
    recording: Recording, reference: Reference, fetches: Sequence[str]
) -> Iterator[_Output]:
    """Each of the fewer goes with the closest of the more, so their order does not matter."""

    def distance(end: _Output) -> tuple[float, bool, int]:
        is_misshapen = reference.values[end.tensor].shape != end.mine.shape
        return error(end.theirs, end.mine), is_misshapen, reference.place(end.tensor)

    options = [
        [_Output(t, reference.closest_view(t, value), value, producer) for t in fetches]
        for value, producer in zip(recording.outputs, recording.producers, strict=True)
    ]
    if len(options) > len(fetches):
        options = [list(column) for column in zip(*options, strict=True)]
    taken: set[tuple[str, int]] = set()
    for row in sorted(options, key=lambda row: min(map(distance, row))):
        free = [e for e in row if all(e.tensor != t and id(e.mine) != v for t, v in taken)]
        best = min(free, key=distance)
        taken.add((best.tensor, id(best.mine)))
        yield best


def _finding(judge: Judge, pairing: Pairing, pair: Pair, blame: Blame | None) -> Finding | None:
    if not pair.is_judged:
        return None
    finding = judge.value(Kind.LAYER, pair.call.name, *pairing.values_of(pair))
    if blame and blame.pair is pair and finding.passes and pair.own_error:
        # It is set wrongly, and later layers enlarge its error beyond the tolerance.
        return dataclasses.replace(finding, tolerance=min(finding.error, pair.own_error) / 2)
    return finding


def _row(
    explainer: Explainer, pair: Pair, finding: Finding | None, blame: Blame | None
) -> LayerRow:
    if finding is None:
        return LayerRow(pair.call.name, None, None, None, "no counterpart", [])
    status = "equal"
    if not finding.passes:
        is_own = pair.own_error is not None and pair.own_error > finding.tolerance
        status = "differs" if pair.own_error is None else "own error" if is_own else "inherited"
    causes = blame.causes if blame and blame.pair is pair else []
    if status == "own error" and not causes:
        causes = explainer.causes.of_layer(pair)
    return LayerRow(pair.call.name, pair.tensor, finding.error, pair.own_error, status, causes)


def _diagnosis(explainer: Explainer, blame: Blame, outputs: list[_Output]) -> Diagnosis:
    pair = blame.pair
    if pair is None:
        name = own_name(explainer.plan.parts.members[0].module)
        return Diagnosis(name, name, outputs[-1].tensor, None, True, blame.causes, "")
    is_own = pair.agrees or pair.own_error is None or pair.own_error > explainer.pairing.tolerance
    return Diagnosis(
        pair.call.name,
        own_name(pair.call.layer),
        pair.tensor,
        pair.own_error,
        is_own,
        blame.causes,
        graph_does(explainer.pairing, pair),
    )
