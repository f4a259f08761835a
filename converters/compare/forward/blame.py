"""Judges a model against a graph, and chooses the layer to blame."""

import dataclasses
from collections.abc import Iterator

from converters.compare.findings import Finding, Kind
from converters.compare.forward import value_causes
from converters.compare.forward.cause_finder import CauseFinder
from converters.compare.forward.graph_ops import graph_does, model_applies, omission, significant
from converters.compare.forward.limits import untouched_limits
from converters.compare.forward.outputs import Output, OutputPairing, Wanted
from converters.compare.forward.pairing import Pair, Pairing, ignores_input
from converters.compare.forward.recording import LayerRun, Recording
from converters.compare.forward.reference import Reference, error
from converters.compare.forward.result import Cause, Diagnosis, GraphComparison, LayerRow
from converters.compare.judge import Judge, Tolerances
from converters.compare.judge_step import judge_pass
from converters.graphs import op_types
from converters.graphs.nchw import channels_first_flattens
from converters.weights.model_layers import own_name
from converters.weights.plan import FillPlan
from lockstep_common import console
from lockstep_common.errors import listing
from lockstep_common.tensors import Array, Computed

_NOTICEABLE = 0.02
"""The share of the tolerance above which a layer's own error is more than rounding."""
_MOST_ROUNDING = 1e-3
_AMPLIFIED = Cause("rounding", "its input is within tolerance, and it enlarges that small error")


@dataclasses.dataclass(frozen=True)
class Blame:
    pair: Pair | None
    """None where the model's own code after its last layer is at fault."""
    causes: list[Cause]


@dataclasses.dataclass(frozen=True)
class Explainer:
    pairing: Pairing
    plan: FillPlan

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

    def handed(
        self, value: Array, producer: LayerRun | None, wanted: str, taker: Pair | None
    ) -> Blame:
        """Explains why a correct layer, or the caller, got `value` where the graph has `wanted`."""
        pairing, reference = self.pairing, self.pairing.reference
        in_graph = reference.closest_view(wanted, value)
        if error(in_graph, value) <= pairing.tolerance:
            return self.amplified(taker) or Blame(taker, self._rounding(taker))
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
        if last := reference.function_after(position):
            wanted = last.outputs[0]
            function = value_causes.activation_between(
                reference.values[position], reference.values[wanted]
            )
        elif steps and steps[0].type in op_types.ACTIVATIONS:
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
                if is_own and (causes := self._small_causes(earlier)):
                    return Blame(earlier, causes)
        return None

    def _small_causes(self, pair: Pair) -> list[Cause]:
        activations = (c for c in self.causes.of_layer(pair) if c.topic == "activation")
        return self.causes.in_settings(pair) or list(activations)

    def _rounding(self, pair: Pair | None) -> list[Cause]:
        """Blames rounding, but only for an error that is not far above the tolerance."""
        in_graph, in_model = self.pairing.values_of(pair) if pair else (None, None)
        if in_graph is None or in_model is None:
            return []
        return [_AMPLIFIED] if error(in_graph, in_model) <= _MOST_ROUNDING else []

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


def judge_model(
    reference: Reference, recording: Recording, plan: FillPlan, wanted: Wanted, tolerance: float
) -> GraphComparison:
    """Compares what the two computed on one feed, and explains the first difference."""
    ends = OutputPairing(recording, reference, wanted, tolerance)
    pairing, outputs = Pairing(recording, reference, plan, tolerance), ends.outputs
    sides = [(end.in_graph, end.in_model) for end in outputs]
    errors = [error(a, b) for a, b in sides if a is not None and b is not None]
    pairing.settle(len(errors) == len(sides) and max(errors) <= tolerance)
    findings = judge_pass(Judge(Tolerances(output=tolerance), _SIDES), *_aligned(pairing, outputs))
    explainer = Explainer(pairing, plan)
    failed = {finding.name for finding in findings if not finding.passes}
    wrong = [end for end in outputs if end.tensor in failed]
    first = pairing.first_difference()
    blame = explainer.first_layer(first) if first else _blame_for(explainer, wrong)
    by_layer = {finding.name: finding for finding in findings if finding.kind is Kind.LAYER}
    rows = [_row(explainer, p, by_layer.get(p.call.name), blame) for p in pairing.pairs.values()]
    diagnosis = _diagnosis(explainer, blame, wrong or outputs) if blame and failed else None
    gaps = [*ends.gaps, *([] if failed else _blind_spots(pairing, outputs))]
    return GraphComparison({}, findings, layers=rows, diagnosis=diagnosis, gaps=gaps)


def _blame_for(explainer: Explainer, wrong: list[Output]) -> Blame | None:
    """Explains the first wrong output of a model whose layers are all right."""
    if not wrong:
        return None
    tensor, in_graph, in_model, producer = wrong[0]
    if in_model is None:
        return Blame(None, [Cause("missing output", f"the model returns nothing for {tensor}")])
    if in_graph is None:
        return Blame(None, [Cause("extra output", f"the graph computes nothing like {tensor}")])
    others = [end.tensor for end in wrong[1:] if end.in_graph is not None]
    if other := explainer.pairing.reference.equal_to(in_model, explainer.pairing.tolerance, others):
        return Blame(None, [Cause("swapped outputs", f"the model returns {other} for {tensor}")])
    return explainer.handed(in_model, producer, tensor, None)


def _blind_spots(pairing: Pairing, outputs: list[Output]) -> Iterator[str]:
    """Says where a model that agrees on this feed could still be wrong."""
    yield from untouched_limits(pairing.reference, pairing.recording)
    if passed_over := [pair.call.name for pair in pairing.pairs.values() if not pair.is_judged]:
        yield f"{listing(passed_over)} (no tensor of the graph stands for it)"
    if all(end.in_graph is not None and ignores_input(end.in_graph) for end in outputs):
        console.warn(
            "The graph gives every example of the feed the same output, so a mistake could go "
            "unseen. Compare on real data too."
        )
        yield "how the outputs depend on the input (every example gives the same)"


def _aligned(pairing: Pairing, outputs: list[Output]) -> tuple[Computed, Computed]:
    """Names layers as the model does and outputs as the graph does, in the model's layout."""
    first, second = Computed({}, {}, {}), Computed({}, {}, {})
    for pair in (pair for pair in pairing.pairs.values() if pair.is_judged):
        first.layers[pair.call.name], second.layers[pair.call.name] = pairing.values_of(pair)
    for end in outputs:
        first.outputs[end.tensor], second.outputs[end.tensor] = end.in_graph, end.in_model
    return first, second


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


def _diagnosis(explainer: Explainer, blame: Blame, outputs: list[Output]) -> Diagnosis:
    pair = blame.pair
    if pair is None:
        name = own_name(explainer.plan.parts.members[0].module)
        return Diagnosis(name, name, outputs[0].tensor, None, True, blame.causes, "")
    is_own = pair.agrees or pair.own_error is None or pair.own_error > explainer.pairing.tolerance
    return Diagnosis(
        pair.call.name,
        own_name(pair.call.layer),
        pair.tensor,
        pair.own_error,
        is_own,
        blame.causes or ([] if is_own else _flatten_causes(explainer, pair)),
        graph_does(explainer.pairing, pair),
    )


def _flatten_causes(explainer: Explainer, pair: Pair) -> list[Cause]:
    """Blames a channels-first flatten, if the first layer to differ only inherits from it."""
    graph = explainer.plan.catalog.graph
    assert graph is not None
    weights = {n for n, stored in graph.storage.items() if stored.name in pair.weights}
    for name in channels_first_flattens(graph):
        readers = graph.flow.readers(f"{name}:0")
        applied = (graph.flow.variable_behind(t) for op in readers for t in op.inputs)
        if pair.tensor == f"{name}:0" or not weights.isdisjoint(applied):
            text = f"{name} flattens a channels-first image; transpose with [0, 3, 1, 2] first"
            return [Cause("channels-first flatten", text)]
    return []
