"""A graph's tensors for one feed, and where among them a layer's input and output lie."""

import collections
import math
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from converters.compare.measure import as_numbers, largest, measure_by_size
from converters.graphs import op_types, running
from converters.graphs.dataflow import Dataflow
from converters.graphs.layers.variables import weighted_ops
from converters.graphs.ops import Op, node_name
from converters.graphs.pruning import needed_nodes, prune
from converters.graphs.saved import SavedGraph
from lockstep_common.tensors import Array

_SAMPLE = 64


class Reference:
    def __init__(
        self,
        graph: SavedGraph,
        feeds: Mapping[str, Array],
        fetches: Collection[str],
        substitutes: Mapping[str, str],
        tf1_python: str,
    ) -> None:
        # A stack of cells in one loop shows its inner layers only through their final states.
        needed = needed_nodes(graph, fetches, feeds)
        exits = [
            f"{name}:0"
            for name, node in graph.nodes.items()
            if node.op == "Exit" and node_name(node.input[0]) in needed
        ]
        exits = [tensor for tensor in exits if graph.flow.is_fetchable(tensor)]
        pruned = prune(graph, [*fetches, *exits], feeds, substitutes)
        self.flow = flow = Dataflow(pruned.graph_def)
        wanted = [*fetches, *flow.conditions(), *_inner_tensors(flow)]
        run = running.run(graph, pruned, feeds, list(dict.fromkeys(wanted)), tf1_python)
        flow.drop_untaken_branches({name: bool(run.values[name]) for name in flow.conditions()})
        self.tensorflow = run.tensorflow
        self.values = {t: as_floats(v) for t, v in run.values.items() if v.ndim or t in fetches}
        self.values |= {pruned.placeholders[t]: feeds[t] for t in pruned.placeholders}
        self.shapes = {tensor: value.shape for tensor, value in self.values.items()}
        self.weighted = weighted_ops(flow, graph.storage)
        self._users_of_weight = collections.defaultdict(list)
        for op, weights in self.weighted.items():
            for name in weights:
                self._users_of_weight[name].append(op)
        self._by_size = collections.defaultdict(list)
        for tensor, value in self.values.items():
            self._by_size[value.size].append(tensor)
        self._has_channels_first = any(
            str(op.setting("data_format", "")).startswith("NC") for op in flow.ops
        )
        self._has_recurrence = any(op.type in ("Enter", "Unpack", "Split") for op in flow.ops)

    def views(self, tensor: str, shape: tuple[int, ...]) -> Iterator[Array]:
        """Yields a tensor's value in each way that a correct port may lay it out in this shape."""
        value = self.values[tensor]
        if value.size == math.prod(shape):
            yield value.reshape(shape)
            if self._has_channels_first and value.ndim > 2:
                yield from _if_shaped(np.moveaxis(value, 1, -1), shape)
            if self._has_recurrence and len(shape) == 3 and value.shape[-1:] == shape[-1:]:
                yield value.reshape(shape[1], shape[0], shape[2]).swapaxes(0, 1)  # Time first.

    def closest_view(self, tensor: str, value: Array) -> Array:
        views = list(self.views(tensor, value.shape)) or [self.values[tensor]]
        return views[0] if len(views) == 1 else min(views, key=lambda view: error(view, value))

    def equal_to(
        self, value: Array, tolerance: float, among: Collection[str] | None = None
    ) -> str | None:
        """Returns the last tensor with this value, in this shape if there is one."""
        found = [
            tensor
            for tensor in self._by_size[value.size]
            if (among is None or tensor in among)
            and any(_is_close(view, value, tolerance) for view in self.views(tensor, value.shape))
        ]
        return max(
            found, key=lambda t: (self.values[t].shape == value.shape, self.place(t)), default=None
        )

    def place(self, tensor: str) -> int:
        return self.flow.place[self.flow.producer(tensor)]

    def tensors_of(self, ops: Iterable[Op]) -> list[str]:
        return [tensor for op in ops for tensor in op.outputs if tensor in self.values]

    def ops_weighted_by(self, names: Collection[str]) -> list[Op]:
        found = {op for name in names for op in self._users_of_weight[name]}
        return sorted(found, key=self.flow.place.__getitem__)

    def after(self, names: Collection[str]) -> list[Op]:
        """Returns the ops that all these weights have acted on, and no later ones; first to
        last.
        """
        own = set(self.ops_weighted_by(names))
        reaches = [
            set(self.flow.downstream(start, lambda op: op in own or op not in self.weighted))
            for name in names
            if (start := self.ops_weighted_by([name]))
        ]
        common = set.intersection(*reaches) if reaches else set()
        partial = set().union(*reaches) - common

        def is_half_done(op: Op) -> bool:
            """As `beta - mean * gamma` is, which a layer norm then adds to `x * gamma`."""
            sums = [c for c in self.flow.consumers(op.outputs[0]) if c.type in op_types.ADDITIONS]
            return any(self.flow.producer(t) in partial for c in sums for t in c.inputs)

        done = (op for op in common if op not in own or op.type != "Sub" or not is_half_done(op))
        return sorted(done, key=self.flow.place.__getitem__)

    def before(self, names: Collection[str]) -> list[str]:
        """Returns the tensors that lead up to the first use of these weights, nearest first."""
        own = self.ops_weighted_by(names)
        inside = set(self.flow.downstream(own)) & set(self.flow.upstream(own))
        entries = [
            tensor
            for op in sorted(inside, key=self.flow.place.__getitem__)
            for tensor in self.flow.data_inputs(op)
            if self.flow.producer(tensor) not in inside
        ]
        return self.leading_to(entries)

    def leading_to(self, tensors: Iterable[str]) -> list[str]:
        """Lists these tensors and those upstream, nearest first, back to a layer with weights."""
        found = list(dict.fromkeys(tensors))
        seen = set(found)
        for tensor in found:
            op = self.flow.producer(tensor)
            if op not in self.weighted:
                fresh = [other for other in self.flow.data_inputs(op) if other not in seen]
                seen.update(fresh)
                found += fresh
        return [tensor for tensor in found if tensor in self.values]

    def unweighted_before(self, tensor: str) -> list[Op]:
        """Returns the ops that make it from the outputs of layers with weights, first to last."""
        ops = set(map(self.flow.producer, self.leading_to([tensor]))) - self.weighted.keys()
        return sorted((op for op in ops if op.inputs), key=self.flow.place.__getitem__)

    def last_weighted(self, tensor: str) -> set[Op]:
        """Returns the ops with weights from which it is made without further weights."""
        flow, op = self.flow, self.flow.producer(tensor)
        if op in self.weighted:
            return {op}
        between = flow.upstream([op], lambda other: other not in self.weighted)
        sources = {flow.producer(t) for other in between for t in flow.value_inputs(other)}
        return sources & self.weighted.keys()

    def following(self, tensor: str) -> list[Op]:
        """Returns the ops without weights that follow it, nearest first."""
        start = [op for op in self.flow.consumers(tensor) if op not in self.weighted]
        return list(self.flow.downstream(start, lambda op: op not in self.weighted))

    def function_after(self, tensor: str) -> Op | None:
        """Returns the last op of a function that reads the tensor more than once, as GELU does."""
        flow, made = self.flow, {tensor}
        pending = set(flow.consumers(tensor))
        while len(pending) > 1:
            op = min(pending, key=flow.place.__getitem__)
            if op in self.weighted or not made.issuperset(flow.data_inputs(op)):
                return None
            made.update(op.outputs)
            pending = (pending - {op}).union(*map(flow.consumers, op.outputs))
        last = pending.pop() if len(made) > 1 and pending else None
        if last is None or last in self.weighted or not made.issuperset(flow.data_inputs(last)):
            return None
        return last if self.shapes.get(last.outputs[0]) == self.shapes.get(tensor) else None

    def between(self, first: str, last: str) -> list[Op] | None:
        """Returns the ops that make the last from the first, or None if it is not made from it."""
        leading = set(self.flow.upstream([self.flow.producer(last)]))
        start = [op for op in self.flow.consumers(first) if op in leading]
        path = sorted(
            self.flow.downstream(start, leading.__contains__), key=self.flow.place.__getitem__
        )
        return path if path or first == last else None


def error(first: Array, second: Array) -> float:
    """Measures two values' error as `Judge` measures an output's."""
    first, second = as_numbers(first), as_numbers(second)
    kinds = {first.dtype.kind, second.dtype.kind}
    if first.shape != second.shape:
        return math.inf
    if not kinds <= set("fiub"):
        return 0.0 if np.array_equal(first.astype(object), second.astype(object)) else math.inf
    if not np.array_equal(np.isfinite(first), np.isfinite(second)):
        return math.inf
    if kinds == {"f"}:
        return measure_by_size(first, second).worst
    return 1 + float(np.mean(first != second)) if np.any(first != second) else 0.0


def as_floats(value: Array) -> Array:
    """Widens 16-bit floats, with which NumPy computes poorly or not at all."""
    return value.astype(np.float32) if value.dtype.name in ("float16", "bfloat16") else value


def _is_close(first: Array, second: Array, tolerance: float) -> bool:
    if first.dtype.kind == second.dtype.kind == "f":
        sample = slice(None, None, max(1, first.size // _SAMPLE))  # Rules out most pairs cheaply.
        with np.errstate(invalid="ignore"):
            gaps = np.abs(first.flat[sample] - second.flat[sample])
        if np.any(gaps > 2 * tolerance * largest(second)):
            return False
    return error(first, second) <= tolerance


def _if_shaped(value: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    if value.shape == shape:
        yield value


def _inner_tensors(flow: Dataflow) -> Iterator[str]:
    for op in flow.ops:
        for tensor, data_type in zip(op.outputs, op.types, strict=False):
            is_read = len(op.outputs) == 1 or flow.consumers(tensor) or op.type == "Exit"
            is_input = op.type in op_types.PLACEHOLDERS
            is_wanted = data_type in op_types.FLOAT_TYPES and is_read and not is_input
            if is_wanted and flow.is_data(tensor) and flow.is_fetchable(tensor):
                yield tensor
