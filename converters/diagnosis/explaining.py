"""Naming the first layer that differs, and why."""

import dataclasses
from collections.abc import Iterator, Sequence

from converters.diagnosis import probes, settings
from converters.diagnosis.cause import Cause
from converters.diagnosis.pairing import Pair, Pairing
from converters.diagnosis.recording import Call
from converters.diagnosis.reference import CARRIERS, error
from converters.diagnosis.steps import first_step_missed
from converters.diagnosis.weights import weight_causes
from converters.diagnosis.windows import window_causes
from converters.graphs import op_types
from converters.graphs.ops import Op
from converters.porting.model_layers import is_built_in
from converters.porting.plan import Plan
from lockstep_common.errors import listing
from lockstep_common.tensors import Array

_NOTICEABLE = 0.02
"""The share of the tolerance above which a layer's own error is more than rounding."""
_AMPLIFIED = Cause("rounding", "its input is within tolerance, and it enlarges that small error")
_TOPICS = {
    "resize convention": op_types.RESIZES,
    "padding": op_types.PADS,
    "pooling": op_types.POOLS,
    "layout": frozenset({"Transpose", "ReverseV2"}),
    "activation": op_types.ACTIVATIONS,
}


@dataclasses.dataclass(frozen=True)
class Blame:
    pair: Pair | None
    """None where the model's own code after its last layer is at fault."""
    causes: list[Cause]


@dataclasses.dataclass(frozen=True)
class Explainer:
    pairing: Pairing
    plan: Plan

    def first_layer(self, pair: Pair) -> Blame:
        """Blames this layer, the first that matches nothing, or the one whose fault it shows."""
        pairing, call = self.pairing, pair.first
        if (
            pair.own_error is None
            or pair.own_error > pairing.tolerance
            or not pair.reference_inputs
        ):
            return Blame(pair, self.own_causes(pair))
        if len(pair.reference_inputs) > 1:
            return self._joined(pair)
        return self.handed(call.inputs[0], call.producers[0], pair.reference_inputs[0], pair)

    def handed(self, value: Array, producer: Call | None, wanted: str, taker: Pair | None) -> Blame:
        """Why a sound layer, or the caller, got `value` where the graph has `wanted`."""
        pairing, reference = self.pairing, self.pairing.reference
        theirs = reference.closest_view(wanted, value)
        if error(theirs, value) <= pairing.tolerance:
            return self.amplified(taker) or Blame(taker, [_AMPLIFIED])
        maker = pairing.pairs[producer] if producer else None
        position = (maker.tensor if maker else None) or reference.equal_to(value, pairing.tolerance)
        if position is None:
            previous = pairing.last_position(taker.first if taker else None)
            return Blame(taker, self._code_causes(value, wanted, previous))
        skipped = reference.between(position, wanted)
        if skipped is None or self._model_applies(skipped):
            text = f"its input is the graph's {position}, and the graph gives it {wanted}"
            return Blame(taker, [Cause("wiring", f"{text}; check the connections and the map")])
        function = probes.activation_between(reference.values[position], reference.values[wanted])
        significant = self._significant(skipped)
        if significant and significant[0].type in op_types.ACTIVATIONS:
            function, wanted = function or significant[0].type.lower(), significant[0].outputs[0]
        if maker and function not in (None, "no activation") and wanted in reference.values:
            maker.tensor, maker.agrees = wanted, False
            maker.own_error = error(*pairing.values_of(maker))  # type: ignore[arg-type]
            return Blame(
                maker, [Cause("activation", f"the graph has {function} and the model none")]
            )
        return Blame(taker or maker, [self._omission(significant, taker is not None)])

    def amplified(self, pair: Pair | None) -> Blame | None:
        """A wrong setting may pass in its own layer, until later ones enlarge the error."""
        for earlier in self.pairing.pairs.values():
            if earlier is pair:
                break
            theirs, mine = self.pairing.values_of(earlier)
            floor = _NOTICEABLE * self.pairing.tolerance
            if earlier.agrees and theirs is not None and error(theirs, mine) > floor:
                self.pairing.rerun(earlier)
                if (earlier.own_error or 0) > floor and (causes := self._setting_causes(earlier)):
                    return Blame(earlier, causes)
        return None

    def own_causes(self, pair: Pair) -> list[Cause]:
        if inner := self.pairing.last_inside(pair):
            return self._block_causes(pair, inner)
        reference, ops = self.pairing.reference, self._ops_of(pair)
        causes = self._setting_causes(pair)
        if pair.rerun is None or pair.tensor is None:
            return causes
        is_unfilled = pair.call.variables and not pair.weights
        unweighted = [op for op in ops if op not in reference.weighted]
        if is_unfilled and (skipped := self._significant(unweighted)):
            return [self._omission(skipped, is_input=True), *causes]
        if not ops and not causes and (lacking := self._lacking_after(pair.tensor)):
            return [self._omission(lacking, is_input=True)]
        theirs, mine = reference.closest_view(pair.tensor, pair.rerun), pair.rerun
        before = pair.given[:1]
        if pair.weights:
            plain = reference.tensors_of(self.pairing.plain_ops(reference.after(pair.weights)))
            before = [reference.closest_view(tensor, mine) for tensor in plain[:1]]
        if not causes and before:
            causes += probes.activation_causes(before[0], theirs, mine)
        causes = causes or [*self._resize_causes(ops, theirs, mine)]
        causes = causes or [*probes.value_causes(theirs, mine)]
        if not causes and not is_built_in(pair.call.layer):
            causes += settings.graph_epsilon(reference, ops)
            if not causes and pair is self.pairing.first_difference():
                causes += self._step_causes(self._significant(ops))
        if not causes and not ops:
            causes.append(
                Cause("extra layer", f"the graph has nothing like it after {pair.tensor}")
            )
        return causes

    def graph_does(self, pair: Pair) -> str:
        return listing(map(_described, self._significant(self._ops_of(pair))), 6)

    def _model_applies(self, ops: Sequence[Op]) -> bool:
        """Whether these ops have weights, and the model has layers for them all."""
        held = {name for pair in self.pairing.pairs.values() for name in pair.weights}
        weights = {name for op in ops for name in self.pairing.reference.weighted.get(op, ())}
        return bool(weights) and weights <= held

    def _lacking_after(self, tensor: str) -> list[Op]:
        """The ops that read it next with weights for which the model has no layer."""
        reference = self.pairing.reference
        following = reference.flow.readers(tensor, CARRIERS)
        return [o for o in following if o in reference.weighted and not self._model_applies([o])]

    def _step_causes(self, ops: Sequence[Op]) -> list[Cause]:
        pairing = self.pairing
        missed = first_step_missed(pairing.reference, ops, pairing.recording.run, pairing.tolerance)
        if missed is None:
            return []
        topics = (topic for topic, family in _TOPICS.items() if missed.type in family)
        given = listing(pairing.reference.flow.data_inputs(missed))
        text = f"it follows the graph up to {given}, and then misses {_described(missed)}"
        return [Cause(next(topics, "code between layers"), text)]

    def _block_causes(self, block: Pair, last: Pair) -> list[Cause]:
        """If its layers are right, the fault lies in its own code after the last of them."""
        if block is not self.pairing.first_difference() or block.tensor is None:
            return []
        output = block.call.outputs[0]
        return [*weight_causes(self.plan, block)] or self._code_causes(output, block.tensor, last)

    def _setting_causes(self, pair: Pair) -> list[Cause]:
        reference, ops = self.pairing.reference, self._ops_of(pair)
        windowed = [op for op in ops if op.type in op_types.WINDOWED]
        causes = [
            *dict.fromkeys(weight_causes(self.plan, pair)),
            *settings.mode_causes(reference, ops, pair),
            *settings.norm_causes(reference, ops, pair),
            *settings.recurrent_causes(reference, pair),
        ]
        if len(windowed) == 1 or (windowed and pair.call.is_a("Separable")):
            causes += window_causes(reference, windowed[0], pair)
        reductions = [op.type for op in ops if op.type in ("Mean", "Max", "Sum")]
        if pair.call.is_a("GlobalAverage", "GlobalMax") and reductions:
            mine = "Max" if pair.call.is_a("GlobalMax") else "Mean"
            if mine != reductions[0]:
                causes.append(Cause("pooling", f"the graph takes the {reductions[0].lower()}"))
        return causes

    def _ops_of(self, pair: Pair) -> list[Op]:
        """The graph's ops for this layer, with those that prepare its weights."""
        reference = self.pairing.reference
        flow = reference.flow
        if pair.tensor is None:
            return []
        entries: Sequence[str | None] = pair.reference_inputs or [self.pairing.position(pair.first)]
        earlier = set(flow.upstream(flow.producer(tensor) for tensor in entries if tensor))
        own = reference.ops_weighted_by(pair.weights)

        def belongs(op: Op) -> bool:
            return op not in earlier and (op in own or op not in reference.weighted)

        last = [op for op in [flow.producer(pair.tensor)] if op not in earlier]
        return sorted(flow.upstream(last, belongs), key=flow.place.__getitem__)

    def _significant(self, ops: Sequence[Op]) -> list[Op]:
        flow = self.pairing.reference.flow
        return [
            op
            for op in ops
            if flow.data_inputs(op) and (op.type not in CARRIERS or op.type == "Transpose")
        ]

    def _omission(self, ops: Sequence[Op], is_input: bool) -> Cause:
        reference = self.pairing.reference
        where = "before this layer" if is_input else "after the model's last layer"
        weights = sorted({name for op in ops for name in reference.weighted.get(op, ())})
        if weights:
            mend = "add that layer, or check the map" if is_input else "add it, or choose a --fetch"
            return Cause(
                "missing layer", f"the graph applies {listing(weights, 3)} {where}; {mend}"
            )
        noise = [op for op in reference.flow.ops if op.type in op_types.RANDOM]
        noisy = set(reference.flow.downstream(noise, lambda op: op not in reference.weighted))
        masking = op_types.ARITHMETIC | {"Select", "SelectV2"}
        if noisy.intersection(ops) and all(op.type in masking for op in ops):
            return Cause("training mode", f"the graph's dropout {where} is on; feed it off")
        topics = (t for t, family in _TOPICS.items() if any(op.type in family for op in ops))
        joins = any(len(reference.flow.data_inputs(op)) > 1 for op in ops)
        is_scaling = not joins and all(op.type in op_types.ARITHMETIC for op in ops)
        topic = (
            "missing connection"
            if joins
            else "scaling"
            if is_scaling
            else next(topics, "missing step")
        )
        steps = listing(map(_described, ops))
        return Cause(topic, f"the graph applies {steps} {where}, and the model does not")

    def _code_causes(self, value: Array, wanted: str, previous: Pair | None) -> list[Cause]:
        """For a value that no layer made, but code between the layers."""
        reference = self.pairing.reference
        leading = reference.leading_to([wanted])
        start = previous.tensor if previous and previous.tensor in leading else leading[-1]
        ops = self._significant(reference.between(start or wanted, wanted) or [])
        theirs = reference.closest_view(wanted, value)
        functions = (
            probes.activation_causes(reference.values[t], theirs, value) for t in leading[::-1][:8]
        )
        found = (
            [*self._resize_causes(ops, theirs, value)]
            or [*self._connection_causes(start or wanted, value)]
            or [*probes.value_causes(theirs, value)]
            or next(filter(None, map(list, functions)), [])
            or self._step_causes(self._significant(reference.unweighted_before(wanted)))
        )
        after = f"after {previous.call.name}" if previous else "before the first layer"
        steps = listing(map(_described, ops)) or "nothing"
        fallback = f"check the model's own code {after}, where the graph applies {steps}"
        return [
            Cause(cause.topic, f"in the model's own code {after}, {cause.text}") for cause in found
        ] or [Cause("code between layers", fallback)]

    def _connection_causes(self, start: str, value: Array) -> Iterator[Cause]:
        """The graph adds a shortcut and applies a function, and the model only applies it."""
        reference = self.pairing.reference
        for op in reference.flow.readers(start):
            joined = reference.flow.data_inputs(op)
            if op.type in op_types.ARITHMETIC and len(joined) > 1:
                function = probes.activation_between(reference.values[start], value)
                later = (o.type.lower() for o in reference.flow.readers(op.outputs[0]))
                if function and function.partition(" ")[0].replace("_", "") in later:
                    yield Cause("missing connection", f"the graph joins {listing(joined)}")

    def _resize_causes(self, ops: Sequence[Op], theirs: Array, mine: Array) -> Iterator[Cause]:
        values = self.pairing.reference.values
        for op in ops:
            if op.type in op_types.RESIZES and op.inputs[0] in values and mine.ndim == 4:
                yield from probes.resize_causes(op, values[op.inputs[0]], theirs, mine)

    def _joined(self, pair: Pair) -> Blame:
        """A layer with several inputs that is right on the graph's own."""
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


def _described(op: Op) -> str:
    shown = {name: op.setting(name) for name in ("ksize", "strides", "padding", "alpha", "epsilon")}
    settings = [
        f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in shown.items() if v
    ]
    return f"{op.type} ({', '.join([op.name, *settings])})"
