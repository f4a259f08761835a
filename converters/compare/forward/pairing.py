"""Finds each layer's counterpart in the graph, and re-running it on the graph's input."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from converters.compare.forward.recording import LayerRun, Recording
from converters.compare.forward.reference import Reference, error
from converters.graphs import op_types
from converters.graphs.ops import Op
from converters.weights.model_layers import is_built_in
from converters.weights.plan import FillPlan
from lockstep_common import console
from lockstep_common.tensors import Array

_FAMILIES = {
    ("GlobalAverage", "GlobalMax"): op_types.POOLS | op_types.REDUCTIONS,
    ("Pooling",): op_types.POOLS,
    ("UpSampling", "Resizing"): op_types.RESIZES | {"DepthToSpace", "Tile"},
    ("Activation", "ReLU", "ELU", "Softmax"): op_types.ACTIVATIONS,
    ("Concatenate",): op_types.JOINS,
    ("Flatten", "Reshape"): frozenset({"Reshape", "Squeeze", "ExpandDims"}),
    ("Permute",): frozenset({"Transpose"}),
    ("ZeroPadding",): op_types.PADS,
    ("Dropout", "GaussianNoise"): frozenset[str](),
}
_MOST_RERUNS = 6


@dataclasses.dataclass(eq=False)
class Pair:
    call: LayerRun
    weights: list[str]
    """The checkpoint's names for what fills it."""
    tensor: str | None = None
    agrees: bool = False
    is_judged: bool = True
    """False for a step that the graph does not take by itself, and that does no harm."""
    padding: LayerRun | None = None
    """A padding layer before it, whose work the graph's op does itself."""
    reference_inputs: list[str] = dataclasses.field(default_factory=list)
    given: list[Array] = dataclasses.field(default_factory=list)
    """What it was re-run on."""
    rerun: Array | None = None
    own_error: float | None = None

    @property
    def first(self) -> LayerRun:
        return self.padding or self.call

    def replay(self, inputs: Sequence[Array], **changed: object) -> Array | None:
        if self.padding is None:
            return self.call.replay(inputs, **changed)
        padded = self.padding.replay(inputs)
        return None if padded is None else self.call.replay([padded], **changed)


class Pairing:
    """Pairs by the weights where a layer has any, and else by value and by place."""

    def __init__(
        self, recording: Recording, reference: Reference, plan: FillPlan, tolerance: float
    ) -> None:
        self.reference, self.tolerance, self.recording = reference, tolerance, recording
        unused = set(plan.unused())
        self.pairs = {call: Pair(call, _weights_of(call, plan, unused)) for call in recording.calls}
        self._is_unfilled = {c for c in recording.calls if set(c.variables) & set(plan.gaps)}
        for pair in self.pairs.values():
            self._match(pair)

    def settle(self, outputs_agree: bool) -> None:
        """Gives a counterpart and an own error to each layer that matched nothing."""
        self._excuse(outputs_agree)
        for pair in self.pairs.values():
            if pair.is_judged and not pair.agrees:
                self.rerun(pair)

    def values_of(self, pair: Pair, output: Array | None = None) -> tuple[Array | None, Array]:
        """Returns the graph's value and the layer's, laid out alike."""
        value = pair.call.outputs[0] if output is None else output
        return self._aligned(pair.tensor, value, pair.call) if pair.tensor else (None, value)

    def position(self, call: LayerRun, index: int = 0) -> str | None:
        """Returns the tensor that this input equals, or that its layer stands for."""
        if index >= len(call.inputs):
            return None
        producer = call.producers[index]
        if producer and np.array_equal(producer.outputs[0], call.inputs[index], equal_nan=False):
            return self.pairs[producer].tensor or self.position(producer)
        return self.reference.equal_to(call.inputs[index], self.tolerance)

    def last_position(self, call: LayerRun | None) -> Pair | None:
        """Returns the last layer before this one, or of all, that has a counterpart."""
        earlier = itertools.takewhile(lambda pair: pair.call is not call, self.pairs.values())
        return next((pair for pair in reversed([*earlier]) if pair.tensor), None)

    def first_difference(self) -> Pair | None:
        return next((p for p in self.pairs.values() if p.is_judged and not p.agrees), None)

    def last_inside(self, pair: Pair) -> Pair | None:
        """Returns the last layer within a block that has a counterpart."""
        inside = (self.pairs[call] for call in reversed(pair.call.inside))
        return next((other for other in inside if other.tensor), None)

    def rerun(self, pair: Pair) -> None:
        producer = pair.call.producers[0] if pair.call.producers else None
        if producer and producer.is_a("ZeroPadding") and not self.pairs[producer].is_judged:
            pair.padding = producer
        if pair.agrees and pair.tensor:
            expected = [pair.tensor]
        else:
            expected = self._after_weights(pair) if pair.weights else self._by_place(pair)
        pair.tensor = self._closest(expected, pair.call.outputs[0], pair.call)
        for tensors, given in itertools.islice(self._inputs_to_try(pair), _MOST_RERUNS):
            output = pair.replay(given)
            tensor = None if output is None else self._closest(expected, output, pair.call)
            if output is None or tensor is None:
                continue
            found = error(*self._aligned(tensor, output, pair.call))
            is_alike = all(
                a.shape == b.shape for a, b in zip(given, pair.first.inputs, strict=False)
            )
            if found <= self.tolerance or (is_alike and pair.own_error is None):
                pair.reference_inputs, pair.given, pair.rerun = tensors, given, output
                pair.tensor, pair.own_error = tensor, found
            if found <= self.tolerance:
                return
        if pair.own_error is None and pair.call.replay_error:
            console.notice(
                f"{pair.call.name} raised {pair.call.replay_error} on the graph's input, so it is "
                "judged on the model's."
            )
        is_input_right = all(p is None or self.pairs[p].agrees for p in pair.first.producers)
        if pair.own_error is None and pair.tensor and is_input_right:
            pair.given, pair.rerun = pair.first.inputs, pair.call.outputs[0]
            pair.own_error = error(*self._aligned(pair.tensor, pair.rerun, pair.call))

    def _match(self, pair: Pair) -> None:
        reference, value = self.reference, pair.call.outputs[0]
        among = reference.tensors_of(reference.after(pair.weights)) if pair.weights else None
        pair.tensor = reference.equal_to(value, self.tolerance, among or None)
        if not pair.tensor and among and pair.call.is_a("RNN"):
            state = self._closest(among, value, pair.call)
            if state and error(*self._aligned(state, value, pair.call)) <= self.tolerance:
                pair.tensor = state
        pair.agrees = pair.tensor is not None

    def _excuse(self, outputs_agree: bool) -> None:
        """Leaves a layer unjudged if it matches nothing but what is made from it matches again."""
        calls = self.recording.calls
        outputs_agree = outputs_agree and not all(map(_says_little, self.recording.outputs))
        is_sound: dict[LayerRun, bool] = {}
        for index, call in reversed(list(enumerate(calls))):
            pair, later = self.pairs[call], calls[index + 1 :]
            takers = [other for other in later if call in other.producers]
            if not takers and call not in self.recording.producers:
                takers = [other for other in later if other.has_computed_input][:1]
            is_healed = any(is_sound[other] for other in takers) or (outputs_agree and not takers)
            is_sound[call] = is_healed or (pair.agrees and not _says_little(call.outputs[0]))
            if not pair.agrees and (is_healed or call.outputs[0].dtype.kind != "f"):
                pair.is_judged = False
            elif not pair.agrees and call.is_a("ZeroPadding") and takers:
                pair.is_judged = self._by_place(pair) != [self.position(call)]

    def _after_weights(self, pair: Pair) -> list[str]:
        reference, call = self.reference, pair.call
        region = reference.after(pair.weights)
        if call.is_a("RNN", "Bidirectional"):  # An unrolled cell's gates have its output's shape.
            return reference.tensors_of(op for op in region if op.type not in ("Split", "Sigmoid"))
        if not is_built_in(call.layer) or call.is_a("Model", "Attention"):
            return reference.tensors_of(region)
        plain = self.plain_ops(region)
        activation = getattr(getattr(call.layer, "activation", None), "__name__", None)
        if getattr(call.layer, "activation", None) is not None and activation != "linear":
            following = [
                c for t in reference.tensors_of(plain) for c in reference.flow.consumers(t)
            ]
            applied = [op for op in following if op.type in op_types.ACTIVATIONS]
            onward = reference.flow.downstream(applied, lambda op: op.type in op_types.PASS_THROUGH)
            plain = self._written_out_after(reference.tensors_of(plain)) or list(onward) or plain
        return reference.tensors_of(plain)

    def _written_out_after(self, tensors: list[str]) -> list[Op]:
        """Returns the ops that give the result of an activation of several ops, such as swish."""
        ends = filter(None, map(self.reference.function_after, tensors))
        return list(self.reference.flow.downstream(ends, lambda o: o.type in op_types.PASS_THROUGH))

    def plain_ops(self, region: list[Op]) -> list[Op]:
        """Returns the ops that give a layer's output before any activation."""
        flow, inside = self.reference.flow, set(region)
        heads = [
            op for op in region if inside.isdisjoint(map(flow.producer, flow.value_inputs(op)))
        ]
        return list(flow.downstream(heads, lambda op: op.type in op_types.PASS_THROUGH))

    def _by_place(self, pair: Pair) -> list[str]:
        """Finds the op of a layer's family that follows its input, or else that input itself."""
        reference, call, value = self.reference, pair.call, pair.call.outputs[0]
        known = [self.position(pair.first, index) for index in range(len(call.inputs))]
        previous = self.last_position(call)
        starts = sorted(filter(None, known), key=reference.place, reverse=True)
        start = next(iter(starts), previous.tensor if previous else None)
        if start is None:
            return []
        if call in self._is_unfilled:
            later = reference.flow.downstream([reference.flow.producer(start)])
            op = next(
                (o for o in later if o in reference.weighted and start not in o.outputs), None
            )
            region = reference.after(reference.weighted[op]) if op else []
            return reference.tensors_of(self.plain_ops(region)) if op else [start]
        ops = [op for op in reference.following(start) if op.outputs[0] in reference.values]
        family = next((types for words, types in _FAMILIES.items() if call.is_a(*words)), None)
        if family is op_types.ACTIVATIONS and (written_out := self._written_out_after([start])):
            ops = written_out
        elif family is not None:
            ops = [op for op in ops if op.type in family]
        else:
            ops = [op for op in ops if op.type not in op_types.PASS_THROUGH]
            alike = [op for op in ops if reference.values[op.outputs[0]].shape == value.shape]
            ops = alike if alike or reference.values[start].shape == value.shape else ops
        if not ops:
            return [start]
        return reference.tensors_of(
            reference.flow.downstream(ops[:1], lambda op: op.type in op_types.PASS_THROUGH)
        )

    def _inputs_to_try(self, pair: Pair) -> Iterator[tuple[list[str], list[Array]]]:
        reference, inputs = self.reference, pair.first.inputs
        if not inputs or pair.tensor is None:
            return
        if pair.weights:
            candidates = reference.before(pair.weights)
        elif pair.tensor == self.position(pair.first):
            candidates = [pair.tensor]
        else:
            op = reference.flow.producer(reference.flow.origin(pair.tensor, op_types.TRANSPARENT))
            sources = reference.flow.data_inputs(op)
            if len(inputs) > 1:
                if len(sources) == len(inputs) and all(t in reference.values for t in sources):
                    yield sources, [reference.values[tensor] for tensor in sources]
                return
            candidates = reference.leading_to(sources)
        for tensor in candidates:
            value = reference.values[tensor]
            if value.dtype.kind != inputs[0].dtype.kind and not pair.call.is_a("Embedding"):
                continue
            if value.size == inputs[0].size and (value.ndim != inputs[0].ndim or pair.weights):
                yield [tensor], [reference.closest_view(tensor, inputs[0])]
            elif value.ndim == inputs[0].ndim:
                yield [tensor], [value]

    def _closest(self, tensors: Sequence[str], value: Array, call: LayerRun) -> str | None:
        """Returns the tensor with the least error, or else the first of the same rank."""
        values = self.reference.values
        whole = [tensor for tensor in tensors if values[tensor].size == value.size]

        def distance(tensor: str) -> tuple[float, bool, bool]:
            found = error(*self._aligned(tensor, value, call))
            return found, values[tensor].shape != value.shape, values[tensor].ndim != value.ndim

        return min(whole or tensors, key=distance, default=None)

    def _aligned(self, tensor: str, value: Array, call: LayerRun) -> tuple[Array, Array]:
        in_graph = self.reference.closest_view(tensor, value)
        if call.is_a("RNN") and value.ndim == 3 and in_graph.shape == value.shape[::2]:
            # Only the final state shows, which each row reaches at its own length.
            steps = np.abs(value - in_graph[:, np.newaxis]).max(axis=-1).argmin(axis=1)
            return in_graph, value[np.arange(len(value)), steps]
        return in_graph, value


def _weights_of(call: LayerRun, plan: FillPlan, unused: set[str]) -> list[str]:
    """Lists the stored weights of a call, with parts that the model's layer lacks, such as
    a bias.
    """
    recipes = [plan.recipes[name] for name in call.variables if name in plan.recipes]
    names = dict.fromkeys(source for recipe in recipes for source in recipe.sources)
    homes = [layer for layer in plan.sources if not names.keys().isdisjoint(layer.parts.values())]
    return [*names, *(name for layer in homes for name in layer.parts.values() if name in unused)]


def _says_little(value: Array) -> bool:
    """Returns whether a value would agree after almost any mistake, as a saturated softmax does."""
    if value.dtype.kind != "f" or not value.size:
        return True
    sizes = np.abs(value)
    peak = sizes.max()
    return ignores_input(value) or not np.any((sizes > 0.01 * peak) & (sizes < 0.99 * peak))


def ignores_input(value: Array) -> bool:
    """Returns whether a value is the same for every example of the batch."""
    if value.dtype.kind != "f" or not value.ndim or len(value) < 2:
        return False
    return error(value, np.broadcast_to(value[0], value.shape)) <= 1e-3
