"""Judges a model against a graph, and chooses the layer to blame."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from converters.compare.findings import Finding, Kind
from converters.compare.judge import Judge, Tolerances
from converters.compare.side_by_side import compare_forward
from converters.diagnosis import value_causes
from converters.diagnosis.cause_finder import CauseFinder
from converters.diagnosis.graph_steps import graph_does, model_applies, omission, significant
from converters.diagnosis.pairing import Pair, Pairing, ignores_input
from converters.diagnosis.recording import Call, Recording
from converters.diagnosis.reference import Reference, error
from converters.diagnosis.result import Cause, Diagnosis, GraphComparison, LayerRow
from converters.diagnosis.steppers import GraphStepper, ModelStepper
from converters.graphs import op_types
from converters.porting.model_layers import own_name
from converters.porting.plan import Plan
from lockstep_common import console
from lockstep_common.errors import listing
from lockstep_common.tensors import Array, Computed, Feed

_NOTICEABLE = 0.02
"""The share of the tolerance above which a layer's own error is more than rounding."""
_AMPLIFIED = Cause("rounding", "its input is within tolerance, and it enlarges that small error")


@dataclasses.dataclass(frozen=True)
class Blame:
    pair: Pair | None
    """None where the model's own code after its last layer is at fault."""
    causes: list[Cause]


@dataclasses.dataclass(frozen=True)
class Explainer:
    pairing: Pairing
    plan: Plan

    @property
    def causes(self) -> CauseFinder:
        return CauseFinder(self.pairing, self.plan)

    def first_layer(self, pair: Pair) -> Blame:
        """Blames this layer, the first that matches nothing, or the one whose fault it shows."""
        pairing, call = self.pairing, pair.first
        is_right = pair.own_error is not None and pair.own_error <= pairing.tolerance
        if not is_right or not pair.reference_inputs:
            return Blame(pair, self.causes.of_layer(pair))
        if len(pair.reference_inputs) > 1:
            return self._joined(pair)
        return self.handed(call.inputs[0], call.producers[0], pair.reference_inputs[0], pair)

    def handed(self, value: Array, producer: Call | None, wanted: str, taker: Pair | None) -> Blame:
        """Explains why a correct layer, or the caller, got `value` where the graph has `wanted`."""
        pairing, reference = self.pairing, self.pairing.reference
        in_graph = reference.closest_view(wanted, value)
        if error(in_graph, value) <= pairing.tolerance:
            return self.amplified(taker) or Blame(taker, [_AMPLIFIED])
        maker = pairing.pairs[producer] if producer else None
        position = (maker.tensor if maker else None) or reference.equal_to(value, pairing.tolerance)
        if position is None:
            previous = pairing.last_position(taker.first if taker else None)
            return Blame(taker, self.causes.in_code(value, wanted, previous))
        skipped = reference.between(position, wanted)
        if skipped is None or model_applies(self.pairing, skipped):
            text = f"its input is the graph's {position}, and the graph gives it {wanted}"
            return Blame(taker, [Cause("wiring", f"{text}; check the connections and the map")])
        function = value_causes.activation_between(
            reference.values[position], reference.values[wanted]
        )
        steps = significant(self.pairing, skipped)
        if steps and steps[0].type in op_types.ACTIVATIONS:
            function, wanted = function or steps[0].type.lower(), steps[0].outputs[0]
        if maker and function not in (None, "no activation") and wanted in reference.values:
            later = dataclasses.replace(maker, tensor=wanted)
            later.own_error = error(*pairing.values_of(later))  # type: ignore[arg-type]
            return Blame(
                later, [Cause("activation", f"the graph has {function} and the model none")]
            )
        return Blame(taker or maker, [omission(self.pairing, steps, taker is not None)])

    def amplified(self, pair: Pair | None) -> Blame | None:
        """Finds an earlier layer with a wrong setting, whose small error later layers enlarge."""
        for earlier in self.pairing.pairs.values():
            if earlier is pair:
                break
            in_graph, in_model = self.pairing.values_of(earlier)
            floor = _NOTICEABLE * self.pairing.tolerance
            if earlier.agrees and in_graph is not None and error(in_graph, in_model) > floor:
                self.pairing.rerun(earlier)
                is_own = (earlier.own_error or 0) > floor
                if is_own and (causes := self.causes.in_settings(earlier)):
                    return Blame(earlier, causes)
        return None

    def _joined(self, pair: Pair) -> Blame:
        """Explains a layer with several inputs that is right on the graph's own inputs."""
        reference, tolerance = self.pairing.reference, self.pairing.tolerance
        wanted = pair.reference_inputs
        found = [reference.equal_to(value, tolerance, wanted) for value in pair.call.inputs]
        if None not in found:
            text = f"the graph joins {listing(wanted)}, in that order"
            return self.amplified(pair) or Blame(pair, [Cause("input order", text)])
        index = found.index(None)
        missing = [tensor for tensor in wanted if tensor not in found]
        value, producer = pair.call.inputs[index], pair.call.producers[index]
        return self.handed(value, producer, (missing or wanted)[0], pair)


_SIDES = ("the graph", "the model")


class _Output(NamedTuple):
    tensor: str
    in_graph: Array
    in_model: Array
    producer: Call | None


def judge_model(
    graph: GraphStepper, model: ModelStepper, feed: Feed, plan: Plan, tolerance: float
) -> GraphComparison:
    """Compares the two on one feed, and explains the first difference."""
    judge = Judge(Tolerances(output=tolerance), _SIDES)
    aligner = _Aligner(graph, model, plan, judge)
    findings = compare_forward(graph, model, feed, judge, aligner)
    pairing, outputs = aligner.pairing, aligner.outputs
    explainer, blame = Explainer(pairing, plan), None
    failed = {finding.name for finding in findings if not finding.passes}
    if first := pairing.first_difference():
        blame = explainer.first_layer(first)
    elif wrong := [end for end in outputs if end.tensor in failed]:
        blame = explainer.handed(wrong[0].in_model, wrong[0].producer, wrong[0].tensor, None)
    if blame is None and all(ignores_input(end.in_graph) for end in outputs):
        console.warn(
            "The graph gives every example of the feed the same output, so a mistake could go "
            "unseen. Compare on real data too."
        )
    by_layer = {finding.name: finding for finding in findings if finding.kind is Kind.LAYER}
    rows = [_row(explainer, p, by_layer.get(p.call.name), blame) for p in pairing.pairs.values()]
    diagnosis = _diagnosis(explainer, blame, outputs) if blame else None
    return GraphComparison({}, findings, layers=rows, diagnosis=diagnosis)


@dataclasses.dataclass
class _Aligner:
    """Names layers as the model does and outputs as the graph does, in the model's layout."""

    graph: GraphStepper
    model: ModelStepper
    plan: Plan
    judge: Judge

    def __call__(self, *_: Computed) -> tuple[Computed, Computed]:
        recording, reference = self.model.recording, self.graph.reference
        tolerance = self.judge.tolerances.output
        self.outputs = list(_paired_outputs(recording, reference, self.graph.fetches))
        self.pairing = Pairing(recording, reference, self.plan, tolerance)
        self.pairing.settle(
            all(error(end.in_graph, end.in_model) <= tolerance for end in self.outputs)
        )
        first, second = Computed({}, {}, {}), Computed({}, {}, {})
        for pair in (pair for pair in self.pairing.pairs.values() if pair.is_judged):
            name = pair.call.name
            first.layers[name], second.layers[name] = self.pairing.values_of(pair)
        for end in self.outputs:
            first.outputs[end.tensor], second.outputs[end.tensor] = end.in_graph, end.in_model
        return first, second


def _paired_outputs(
    recording: Recording, reference: Reference, fetches: Sequence[str]
) -> Iterator[_Output]:
    """Pairs model outputs with graph outputs by smallest error."""

    def distance(end: _Output) -> tuple[float, bool, int]:
        is_misshapen = reference.values[end.tensor].shape != end.in_model.shape
        return error(end.in_graph, end.in_model), is_misshapen, reference.place(end.tensor)

    options = [
        [_Output(t, reference.closest_view(t, value), value, producer) for t in fetches]
        for value, producer in zip(recording.outputs, recording.producers, strict=True)
    ]
    if len(options) > len(fetches):
        options = [list(column) for column in zip(*options, strict=True)]
    taken: set[tuple[str, int]] = set()
    for row in sorted(options, key=lambda row: min(map(distance, row))):
        free = [e for e in row if all(e.tensor != t and id(e.in_model) != v for t, v in taken)]
        best = min(free, key=distance)
        taken.add((best.tensor, id(best.in_model)))
        yield best


def _row(
    explainer: Explainer, pair: Pair, finding: Finding | None, blame: Blame | None
) -> LayerRow:
    if finding is None:
        return LayerRow(pair.call.name, None, None, None, "no counterpart", [])
    status = "equal"
    if not finding.passes:
        is_own = pair.own_error is not None and pair.own_error > finding.tolerance
        status = "differs" if pair.own_error is None else "own error" if is_own else "inherited"
    causes = blame.causes if blame and blame.pair and blame.pair.call is pair.call else []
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
