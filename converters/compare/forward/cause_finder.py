"""Why a layer, or the code between two layers, differs from the graph."""

import dataclasses
from collections.abc import Iterator, Sequence

from converters.compare.forward import norm_causes, value_causes
from converters.compare.forward.graph_ops import (
    described,
    first_step_missed,
    lacking_after,
    omission,
    ops_of,
    significant,
    topic_of,
)
from converters.compare.forward.pairing import Pair, Pairing
from converters.compare.forward.recurrent_causes import recurrent_causes
from converters.compare.forward.result import Cause
from converters.compare.forward.weight_causes import weight_causes
from converters.compare.forward.window_causes import window_causes
from converters.graphs import op_types
from converters.graphs.layers.resize import read_resize
from converters.graphs.ops import Op
from converters.weights.model_layers import is_built_in
from converters.weights.plan import FillPlan
from lockstep_common.errors import listing
from lockstep_common.tensors import Array


@dataclasses.dataclass(frozen=True)
class CauseFinder:
    pairing: Pairing
    plan: FillPlan

    def of_layer(self, pair: Pair) -> list[Cause]:
        if inner := self.pairing.last_inside(pair):
            return self._block_causes(pair, inner)
        reference, ops = self.pairing.reference, ops_of(self.pairing, pair)
        causes = self.in_settings(pair)
        if pair.rerun is None or pair.tensor is None:
            return causes
        is_unfilled = pair.call.variables and not pair.weights
        unweighted = [op for op in ops if op not in reference.weighted]
        if is_unfilled and (skipped := significant(self.pairing, unweighted)):
            return [omission(self.pairing, skipped, is_input=True), *causes]
        if not ops and not causes and (lacking := lacking_after(self.pairing, pair.tensor)):
            return [omission(self.pairing, lacking, is_input=True)]
        in_graph, in_model = reference.closest_view(pair.tensor, pair.rerun), pair.rerun
        before = pair.given[:1]
        if pair.weights:
            plain = reference.tensors_of(self.pairing.plain_ops(reference.after(pair.weights)))
            before = [reference.closest_view(tensor, in_model) for tensor in plain[:1]]
        if not causes and before:
            causes += value_causes.activation_causes(before[0], in_graph, in_model)
        causes = causes or [*self._resize_causes(ops, in_graph, in_model)]
        causes = causes or [*value_causes.value_causes(in_graph, in_model)]
        is_first = pair is self.pairing.first_difference()
        if not causes and is_first and not is_built_in(pair.call.layer):
            causes += self._step_causes(significant(self.pairing, ops))
        if not causes and not ops:
            return [Cause("extra layer", f"the graph has nothing like it after {pair.tensor}")]
        return causes

    def in_settings(self, pair: Pair) -> list[Cause]:
        reference, ops = self.pairing.reference, ops_of(self.pairing, pair)
        windowed = [op for op in ops if op.type in op_types.WINDOWED]
        causes = [
            *dict.fromkeys(weight_causes(self.plan, pair)),
            *norm_causes.mode_causes(reference, ops, pair),
            *norm_causes.norm_causes(reference, ops, pair),
            *recurrent_causes(reference, pair),
        ]
        if len(windowed) == 1 or (windowed and pair.call.is_a("Separable")):
            causes += window_causes(reference, windowed[0], pair)
        reductions = [op.type for op in ops if op.type in ("Mean", "Max", "Sum")]
        if pair.call.is_a("GlobalAverage", "GlobalMax") and reductions:
            in_model = "Max" if pair.call.is_a("GlobalMax") else "Mean"
            if in_model != reductions[0]:
                causes.append(Cause("pooling", f"the graph takes the {reductions[0].lower()}"))
        return causes

    def in_code(self, value: Array, wanted: str, previous: Pair | None) -> list[Cause]:
        """Finds causes for a wrong value that code between the layers made."""
        reference = self.pairing.reference
        leading = reference.leading_to([wanted])
        start = previous.tensor if previous and previous.tensor in leading else leading[-1]
        ops = significant(self.pairing, reference.between(start or wanted, wanted) or [])
        in_graph = reference.closest_view(wanted, value)
        functions = (
            value_causes.activation_causes(reference.values[t], in_graph, value)
            for t in leading[::-1][:8]
        )
        found = (
            [*self._resize_causes(ops, in_graph, value)]
            or [*self._connection_causes(start or wanted, value)]
            or [*value_causes.value_causes(in_graph, value)]
            or next(filter(None, map(list, functions)), [])
            or self._step_causes(significant(self.pairing, reference.unweighted_before(wanted)))
        )
        after = f"after {previous.call.name}" if previous else "before the first layer"
        steps = listing(map(described, ops)) or "nothing"
        fallback = f"check the model's own code {after}, where the graph applies {steps}"
        return [
            Cause(cause.topic, f"in the model's own code {after}, {cause.text}") for cause in found
        ] or [Cause("code between layers", fallback)]

    def _step_causes(self, ops: Sequence[Op]) -> list[Cause]:
        pairing = self.pairing
        missed = first_step_missed(pairing.reference, ops, pairing.recording.run, pairing.tolerance)
        if missed is None:
            return []
        given = listing(pairing.reference.flow.data_inputs(missed))
        text = f"it follows the graph up to {given}, and then misses {described(missed)}"
        return [Cause(topic_of([missed]) or "code between layers", text)]

    def _block_causes(self, block: Pair, last: Pair) -> list[Cause]:
        """Finds causes in a block's own code, after the last of its layers."""
        if block is not self.pairing.first_difference() or block.tensor is None:
            return []
        output = block.call.outputs[0]
        return [*weight_causes(self.plan, block)] or self.in_code(output, block.tensor, last)

    def _connection_causes(self, start: str, value: Array) -> Iterator[Cause]:
        """Detects a shortcut that the graph adds and the model leaves out."""
        reference = self.pairing.reference
        for op in reference.flow.readers(start):
            joined = reference.flow.data_inputs(op)
            if op.type in op_types.ARITHMETIC and len(joined) > 1:
                function = value_causes.activation_between(reference.values[start], value)
                later = (o.type.lower() for o in reference.flow.readers(op.outputs[0]))
                if function and function.partition(" ")[0].replace("_", "") in later:
                    yield Cause("missing connection", f"the graph joins {listing(joined)}")

    def _resize_causes(
        self, ops: Sequence[Op], in_graph: Array, in_model: Array
    ) -> Iterator[Cause]:
        values = self.pairing.reference.values
        for op in ops:
            if (resize := read_resize(op)) and op.inputs[0] in values and in_model.ndim == 4:
                yield from value_causes.resize_causes(
                    resize, values[op.inputs[0]], in_graph, in_model
                )
