"""The end of a network: what a graph computes after its last weights, and which part is output.

Every op counts as the network's unless the graph's structure shows otherwise: it needs labels, it
only prepares a loss, or its value only goes into a variable.
"""

import re
from collections.abc import Callable, Collection

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.layers.variables import weighted_ops
from converters.graphs.ops import Op
from converters.graphs.saved import SavedGraph

_LOSS_SCOPE = re.compile(r"(?<![a-z])(loss|cost|accuracy)|entropy", re.IGNORECASE)
_LOSS_OPENERS = frozenset({"Sub", "SquaredDifference", "Square", "Abs", "Pow", "Log", "Neg"})
_THRESHOLDS = ("Greater", "GreaterEqual", "Less", "LessEqual", "Round", "Equal")
_UNNAMED = re.compile(r"(Identity|control_dependency|read|value)(_\d+)?")
_SAMPLERS = op_types.RANDOM - {"RandomUniform"}  # Uniform noise is dropout's, which can be off.
_WITH_SEVERAL_RESULTS = ("Split", "SplitV", "Unpack", "TopKV2")


class Tail:
    """The ops from the last layers on.

    Attributes:
      ops: Those that need nothing but the network's own inputs, first to last.
      network: Those of them that are not part of a loss.
      counts: The named ends that take at most sizes from the last layers.
    """

    def __init__(
        self, graph: SavedGraph, switches: Collection[str], is_scalar: Callable[[Op], bool]
    ) -> None:
        self.flow = flow = graph.flow
        self._is_scalar, self._last = is_scalar, _last_weighted(graph)
        self._foreign = foreign = self._needing_other_inputs(switches)
        # What only a summary reads is an output where the layer has no other use.
        is_shown_only = self._last <= flow.only_bookkept
        self._aside = flow.only_stored if is_shown_only else flow.only_bookkept
        self.counts = self._named_counts()
        reached = flow.downstream(
            self._last, lambda op: op not in foreign and op not in self._aside
        )
        self.ops = sorted(reached, key=flow.place.__getitem__)
        self.network = self._without_loss()

    def outputs(self) -> list[str]:
        """Lists where the network ends, and the tensors before a final softmax or argmax."""
        flow, final = self.flow, set[Op]()
        for op in sorted(self.network, key=flow.place.__getitem__, reverse=True):
            is_plain = op.type in op_types.DECISIONS | op_types.PASS_THROUGH or _is_quantizer(op)
            if is_plain and final.issuperset(self.network.intersection(self._following(op))):
                final.add(op)

        def is_end(tensor: str) -> bool:
            following = [op for op in flow.consumers(tensor) if op not in self._aside]
            if not following or not self.network.issuperset(following):
                return True
            decides = any(op.type in op_types.DECISIONS for op in following)
            is_quantized = _is_named(flow.producer(tensor)) and any(map(_is_quantizer, following))
            return (decides or is_quantized) and final.issuperset(following)

        found = self.tensors([op for op in self.ops if op in self.network])
        return list(dict.fromkeys([*filter(is_end, found), *self.tensors(self.counts)]))

    def tensors(self, ops: Collection[Op]) -> list[str]:
        found = (
            t for op in ops for t in op.outputs[: None if op.type in _WITH_SEVERAL_RESULTS else 1]
        )
        return list(filter(self.flow.is_fetchable, found))

    def _named_counts(self) -> list[Op]:
        flow = self.flow
        by_value, following = set(flow.downstream(self._last)), set(self._last)
        if not flow.gradient_ops:  # An export keeps only the ends that were asked for.
            following.update(o for o in flow.upstream(self._last) if o.type == "Placeholder")
        for op in [*flow.ops, *flow.ops]:  # Twice, for what goes round a loop.
            if op not in flow.gradient_ops and any(
                flow.producer(t) in following for t in op.inputs
            ):
                following.add(op)
        ends = (op for op in flow.ops if op in following and not flow.users(op) and _is_named(op))
        return [op for op in ends if op not in by_value and op not in self._foreign]

    def _following(self, op: Op) -> list[Op]:
        return [other for tensor in op.outputs for other in self.flow.consumers(tensor)]

    def _needing_other_inputs(self, switches: Collection[str]) -> set[Op]:
        """Returns the ops that depend on labels, on sampling, or on code that is not saved."""
        flow = self.flow
        before = set(flow.upstream(self._last))
        sources = [
            op
            for op in flow.ops
            if op not in before
            and op.outputs[0] not in switches
            and (
                op.type
                in op_types.PLACEHOLDERS | op_types.READERS | op_types.PYTHON_CALLS | _SAMPLERS
                or not (op.types or op.in_function)
            )
        ]
        # A reader may yield the labels beside the images, on an output that no layer takes.
        for reader in (op for op in before if op.type in op_types.READERS):
            unused = (t for t in reader.outputs if before.isdisjoint(flow.consumers(t)))
            sources += [op for tensor in unused for op in flow.consumers(tensor)]
        return set(flow.downstream(sources)) - before

    def _without_loss(self) -> set[Op]:
        flow, ops = self.flow, set(self.ops)
        results = [op for op in self.ops if self._is_result(op)]
        certain = set(flow.upstream(results, ops.__contains__)) | self._last
        doubtful = ops - certain
        openers = {op for op in doubtful if self._opens_a_loss(op, doubtful)}
        network: set[Op] = set()
        for op in self.ops:
            sources = map(flow.producer, flow.value_inputs(op))
            earlier = [o for o in sources if o in ops and flow.place[o] < flow.place[op]]
            if op in certain or (network.issuperset(earlier) and op not in openers):
                network.add(op)
        return network

    def _is_result(self, op: Op) -> bool:
        """Returns whether it is an array that only a fetch would read, or that someone named."""
        is_for_fetching = _is_named(op) or not self.flow.is_read(op)
        is_spare = self._is_scalar(op) or _LOSS_SCOPE.search(op.name)
        return is_for_fetching and self.flow.is_fetchable(op.outputs[0]) and not is_spare

    def _opens_a_loss(self, op: Op, doubtful: set[Op]) -> bool:
        """Returns whether an op that leads to no result is a usual first step of a loss."""
        flow = self.flow
        if not flow.is_fetchable(op.outputs[0]):
            return False
        if self._is_scalar(op) or _LOSS_SCOPE.search(op.name.rpartition("/")[0]):
            return True
        later = set(flow.downstream([op], doubtful.__contains__))
        others = [o for other in later for o in self._following(other) if o in self._foreign]
        origins = (flow.origin(t, op_types.PASS_THROUGH) for t in flow.data_inputs(op))
        decisions = {flow.producer(tensor).type for tensor in origins} & op_types.DECISIONS
        if decisions and op.type not in op_types.PASS_THROUGH:
            is_cross_entropy = any(other.type == "Log" for other in later)
            is_metric = op.type in _THRESHOLDS or not decisions <= {"Softmax", "Sigmoid"}
            if is_cross_entropy or is_metric:
                return True
        if op.type == "Exp":  # It may turn a log-variance into the scale of a sample.
            factors = flow.upstream(others, lambda o: o.type not in op_types.PRODUCTS)
            return any(factor.type == "RandomStandardNormal" for factor in factors)
        if others or op.type not in _LOSS_OPENERS:
            return False  # What meets the labels is the prediction.
        # A normalisation squares its input too, but then takes that input again.
        siblings = (o for t in flow.data_inputs(op) for o in flow.consumers(t) if o is not op)
        return not any(other in later and not self._is_scalar(other) for other in siblings)


def _is_named(op: Op) -> bool:
    leaf = op.name.rpartition("/")[2]
    return op.type == "Identity" and not _UNNAMED.fullmatch(leaf) and not op.in_function


def _is_quantizer(op: Op) -> bool:
    return op.type.startswith("FakeQuant")


def _of_batch_statistics(flow: Dataflow) -> set[Op]:
    """Returns the ops that know the batch only by a norm's mean and variance."""
    norms = (op for op in flow.ops if op.type in op_types.FUSED_NORMS)
    statistics, found = {tensor for op in norms for tensor in op.outputs[1:]}, set()
    for op in flow.ops if statistics else ():
        if (sources := flow.data_inputs(op)) and statistics.issuperset(sources):
            statistics.update(op.outputs)
            found.add(op)
    return found


def _last_weighted(graph: SavedGraph) -> set[Op]:
    flow = graph.flow
    weighted = set(weighted_ops(flow, graph.storage)) - _of_batch_statistics(flow)
    inner = set(flow.upstream(flow.producer(t) for op in weighted for t in flow.data_inputs(op)))
    # In a loop each op is upstream of itself, and what counts is whether a layer follows the loop.
    outside = [op for op in weighted if flow.is_fetchable(op.outputs[0])]
    outside += [op for op in inner if op.type == "Exit" and flow.is_fetchable(op.outputs[0])]
    return (weighted - inner) | (weighted - set(flow.upstream(outside)))
