"""Pairs a model's outputs with a graph's, and accounts for those that only one side has."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from converters.compare.forward.recording import LayerRun, Recording
from converters.compare.forward.reference import Reference, error
from converters.compare.forward.value_causes import activation_between
from converters.graphs.ops import Op, node_name
from lockstep_common import console
from lockstep_common.errors import listing
from lockstep_common.tensors import Array


@dataclasses.dataclass(frozen=True)
class Wanted:
    """What the model's outputs are held against."""

    tensors: list[str]
    is_chosen: bool
    """Whether `--fetch` named them, so that each is needed, and in this order."""
    later: list[str]
    """Tensors after them that look like the start of a loss. A model may end there too."""
    names: Mapping[str, str]
    """Further names for tensors, from a signature."""


class Output(NamedTuple):
    """One pair. The side that lacks it has None."""

    tensor: str
    in_graph: Array | None
    in_model: Array | None
    producer: LayerRun | None = None


class OutputPairing:
    """Pairs by name, else by the order of `--fetch`, else by value.

    Attributes:
      outputs: The pairs to judge.
      gaps: What the pairs leave unjudged.
    """

    def __init__(
        self, recording: Recording, reference: Reference, wanted: Wanted, tolerance: float
    ) -> None:
        self._recording, self._reference = recording, reference
        computed = [tensor for tensor in wanted.tensors if tensor in reference.values]
        self._wanted, self._tolerance = dataclasses.replace(wanted, tensors=computed), tolerance
        self.gaps: list[str] = []
        self._paired = self._by_value()
        self._allow_written_out_decisions()
        self._correct_by_name()
        self._correct_by_order()
        self.outputs = [self._output(index) for index in range(len(recording.outputs))]
        self.outputs = [output for output in self.outputs if output.tensor]
        self.outputs += self._missing()

    def _view(self, tensor: str, index: int) -> Array:
        value, own = self._reference.values[tensor], self._recording.outputs[index]
        return value if value.shape == own.shape else self._reference.closest_view(tensor, own)

    def _error(self, tensor: str, index: int) -> float:
        return error(self._view(tensor, index), self._recording.outputs[index])

    def _by_value(self) -> dict[int, str]:
        reference, values = self._reference, self._recording.outputs
        later = [tensor for tensor in self._wanted.later if tensor in reference.values]

        def distance(index: int, tensor: str) -> tuple[float, bool, bool, int]:
            found = self._error(tensor, index)
            is_misshapen = reference.values[tensor].shape != values[index].shape
            found = found if found > self._tolerance else 0
            return found, tensor in later, is_misshapen, reference.place(tensor)

        tensors = [*self._wanted.tensors, *later]
        ranked = sorted((distance(i, t), i, t) for i in range(len(values)) for t in tensors)
        paired: dict[int, str] = {}
        for (found, *_), index, tensor in ranked:
            if index in paired or tensor in paired.values() or (found and tensor in later):
                continue
            # A spare output that is an inner tensor must not be held against an optional end.
            if not found or not (self._is_covered(tensor, paired) and self._inner(index)):
                paired[index] = tensor
        return paired

    def _allow_written_out_decisions(self) -> None:
        """Lets a model end before a softmax or sigmoid that the graph spells with plain ops."""
        for index, tensor in list(self._paired.items()):
            if self._wanted.is_chosen or self._error(tensor, index) <= self._tolerance:
                continue
            inner, values = self._inner(index), self._reference.values
            path = self._path(inner, tensor) if inner else None
            if inner and path and self._reference.weighted.keys().isdisjoint(path):
                function = activation_between(values[inner], values[tensor])
                if function in ("softmax", "log_softmax", "sigmoid"):
                    self._paired[index] = inner

    def _correct_by_name(self) -> None:
        """Holds an output against the tensor that has its name, unless one follows the other."""
        for index, key in enumerate(self._recording.names):
            named = [t for t in self._wanted.tensors if key and key.lower() in self._names_of(t)]
            current = self._paired.get(index)
            if len(named) == 1 and not (current and self._are_in_line(current, named[0])):
                self._paired[index] = named[0]
        named_at = {t: i for i, t in self._paired.items() if self._is_named(i, t)}
        self._paired = {i: t for i, t in self._paired.items() if named_at.get(t, i) == i}

    def _correct_by_order(self) -> None:
        unnamed = sorted(i for i, t in self._paired.items() if not self._is_named(i, t))
        if len(unnamed) < 2:
            return
        found = [self._paired[index] for index in unnamed]
        if self._wanted.is_chosen and not any(self._recording.names):
            self._paired |= zip(unnamed, sorted(found, key=self._wanted.tensors.index), strict=True)
        else:
            pairs = listing(f"{self._label(i)} is {self._paired[i]}" for i in unnamed)
            self.gaps.append(f"which output is which (by their values, {pairs})")

    def _output(self, index: int) -> Output:
        value, producer = self._recording.outputs[index], self._recording.producers[index]
        label = f"the model's {self._label(index)}"
        if tensor := self._paired.get(index):
            shape = self._reference.values[tensor].shape
            if shape != value.shape and self._error(tensor, index) <= self._tolerance:
                shapes = f"{list(shape)} in the graph and {list(value.shape)} in the model"
                self.gaps.append(f"the layout of {tensor} ({shapes})")
            return Output(tensor, self._view(tensor, index), value, producer)
        if inner := self._inner(index):
            self.gaps.append(f"whether {label} is wanted (it equals {inner})")
        elif self._wanted.is_chosen:
            self.gaps.append(f"{label} (--fetch names no tensor for it)")
        else:
            return Output(label, None, value, producer)
        return Output("", None, None)

    def _missing(self) -> Iterator[Output]:
        """Yields the graph's outputs that the model must have and lacks. The others are gaps."""
        values, paired = self._reference.values, self._paired.values()
        for tensor in (tensor for tensor in self._wanted.tensors if tensor not in paired):
            if self._wanted.is_chosen or not self._is_covered(tensor, self._paired):
                yield Output(tensor, values[tensor], None)
            elif not any(self._path(tensor, other) is not None for other in paired):
                self.gaps.append(f"the graph's {tensor} (the model has no such output)")
                self._mention_decision(tensor)

    def _is_covered(self, tensor: str, paired: Mapping[int, str]) -> bool:
        """Returns whether a model with these outputs may do without this one."""
        reference, flow = self._reference, self._reference.flow
        reached = set(flow.upstream(map(flow.producer, paired.values())))
        ends = [t for t in self._wanted.tensors if flow.producer(t) in reached and t != tensor]
        if any(self._path(tensor, other) is not None for other in paired.values()):
            return True
        if any(self._path(end, tensor) is not None for end in (*ends, *paired.values())):
            return True
        last = reference.last_weighted(tensor)
        if any(not flow.is_fetchable(op.outputs[0]) for op in last):
            return bool(paired)  # A loop's final state.
        judged = {name for op in reached for name in reference.weighted.get(op, ())}
        is_twin = all(op not in reached and reference.weighted[op] <= judged for op in last)
        return bool(last) and is_twin  # The same layers, applied once more.

    def _mention_decision(self, tensor: str) -> None:
        for own in self._paired.values():
            if self._path(own, tensor):
                console.notice(
                    f"The model ends at {own}, and the graph goes on to {tensor}. "
                    f"Pass --fetch={tensor} if the model should too."
                )

    def _inner(self, index: int) -> str | None:
        return self._reference.equal_to(self._recording.outputs[index], self._tolerance)

    def _path(self, first: str, last: str) -> list[Op] | None:
        return self._reference.between(first, last)

    def _are_in_line(self, one: str, other: str) -> bool:
        return self._path(one, other) is not None or self._path(other, one) is not None

    def _names_of(self, tensor: str) -> set[str]:
        keys = [key for key, named in self._wanted.names.items() if named == tensor]
        steps = node_name(tensor).split("/")
        return {name.lower() for name in (*keys, tensor, node_name(tensor), *steps[-2:])}

    def _is_named(self, index: int, tensor: str) -> bool:
        return self._recording.names[index].lower() in self._names_of(tensor)

    def _label(self, index: int) -> str:
        return f"output {self._recording.names[index] or index}"
