"""Choosing the layer to blame, which may lie before the first that differs."""

import dataclasses

from converters.diagnosis import probes
from converters.diagnosis.cause import Cause
from converters.diagnosis.cause_finder import CauseFinder
from converters.diagnosis.graph_steps import model_applies, omission, significant
from converters.diagnosis.pairing import Pair, Pairing
from converters.diagnosis.recording import Call
from converters.diagnosis.reference import error
from converters.graphs import op_types
from converters.porting.plan import Plan
from lockstep_common.errors import listing
from lockstep_common.tensors import Array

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
        if (
            pair.own_error is None
            or pair.own_error > pairing.tolerance
            or not pair.reference_inputs
        ):
            return Blame(pair, self.causes.of_layer(pair))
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
            return Blame(taker, self.causes.in_code(value, wanted, previous))
        skipped = reference.between(position, wanted)
        if skipped is None or model_applies(self.pairing, skipped):
            text = f"its input is the graph's {position}, and the graph gives it {wanted}"
            return Blame(taker, [Cause("wiring", f"{text}; check the connections and the map")])
        function = probes.activation_between(reference.values[position], reference.values[wanted])
        steps = significant(self.pairing, skipped)
        if steps and steps[0].type in op_types.ACTIVATIONS:
            function, wanted = function or steps[0].type.lower(), steps[0].outputs[0]
        if maker and function not in (None, "no activation") and wanted in reference.values:
            maker.tensor, maker.agrees = wanted, False
            maker.own_error = error(*pairing.values_of(maker))  # type: ignore[arg-type]
            return Blame(
                maker, [Cause("activation", f"the graph has {function} and the model none")]
            )
        return Blame(taker or maker, [omission(self.pairing, steps, taker is not None)])

    def amplified(self, pair: Pair | None) -> Blame | None:
        """A wrong setting may pass in its own layer, until later ones enlarge the error."""
        for earlier in self.pairing.pairs.values():
            if earlier is pair:
                break
            theirs, mine = self.pairing.values_of(earlier)
            floor = _NOTICEABLE * self.pairing.tolerance
            if earlier.agrees and theirs is not None and error(theirs, mine) > floor:
                self.pairing.rerun(earlier)
                is_own = (earlier.own_error or 0) > floor
                if is_own and (causes := self.causes.in_settings(earlier)):
                    return Blame(earlier, causes)
        return None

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
