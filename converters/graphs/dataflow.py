"""Who feeds whom in a graph, and which tensors carry the data."""

import collections
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from converters.graphs import op_types
from converters.graphs.ops import Op, flatten, node_name
from lockstep_common import op_kinds
from lockstep_common.tensors import Array

_GRADIENT_ROOT = re.compile(
    r"((?:.*?/)?(?:gradients(?:_\d+)?|gradient_tape)/)(?:.*/)?[^/]+_grad(?:_\d+)?/.*|(.+/)grad_ys_0"
)
"""Captures the scope of one `tf.gradients` call from the name of an op that only it makes."""
_DATA_SOURCES = op_types.PLACEHOLDERS | op_types.READERS | op_types.RANDOM
_COPIES = frozenset({"Identity", "Squeeze"})
_TO_VARIABLE = op_types.COPIES | {"Switch", "Enter"}
_MOST_DEFAULT_ELEMENTS = 16

Guard = tuple[str, bool]
"""The condition of a `tf.cond`, and the value under which a branch runs."""


class Dataflow:
    """Walks follow the forward pass only, and only edges that carry values, not shapes."""

    def __init__(self, graph_def: Any, large_constants: Mapping[str, Array] | None = None) -> None:
        self._large_constants = large_constants or {}
        ops = flatten(graph_def)
        self._by_name = {op.name: op for op in ops}
        self._producers = {tensor: op for op in ops for tensor in op.outputs}
        self.ops = self._sorted(ops)
        """Each after its inputs, and otherwise in the order in which they were made."""
        self.place = {op: index for index, op in enumerate(self.ops)}
        self._guards: dict[str, frozenset[Guard]] = {}
        self._loop_depth: dict[Op, int] = {}
        for op in self.ops:
            self._locate(op)
        self._consumers: dict[str, list[Op]] = collections.defaultdict(list)
        matches = filter(None, (_GRADIENT_ROOT.fullmatch(op.name) for op in ops))
        found = {match[1] or match[2] for match in matches}
        # A second derivative's ops are named after the first one's, scope and all.
        outermost = (scope for scope in found if not scope.startswith(tuple(found - {scope})))
        self.gradient_scopes = roots = tuple(sorted(outermost))
        self.gradient_ops = {op for op in ops if op.name.startswith(roots)}
        self._readers_of_any_kind: dict[Op, list[Op]] = collections.defaultdict(list)
        for op in self.ops:
            for tensor in dict.fromkeys(self.value_inputs(op)):
                self._readers_of_any_kind[self.producer(tensor)].append(op)
                if op not in self.gradient_ops and not op_types.is_bookkeeping(op.type):
                    self._consumers[tensor].append(op)

    def producer(self, tensor: str) -> Op:
        return (
            self._producers.get(tensor) or self._by_name.get(node_name(tensor)) or _unknown(tensor)
        )

    def consumers(self, tensor: str) -> list[Op]:
        return self._consumers.get(tensor, [])

    def users(self, op: Op) -> list[Op]:
        """Returns every op that takes one of its outputs or waits for it."""
        return self._users.get(op, [])

    @functools.cached_property
    def _users(self) -> dict[Op, list[Op]]:
        users: dict[Op, list[Op]] = {}
        for op in self.ops:
            for other in dict.fromkeys(map(self.producer, [*op.inputs, *op.controls])):
                users.setdefault(other, []).append(op)
        return users

    def variable_behind(self, tensor: str) -> str | None:
        """Returns the variable node that a tensor reads or refers to."""
        op = self.producer(tensor)
        while op.inputs and (op.type in _TO_VARIABLE or op_kinds.writes_a_variable(op.type)):
            op = self.producer(op.inputs[0])
        return op.name if op.type in op_types.VARIABLES else None

    def is_conditional(self, op: Op) -> bool:
        """Returns whether it lies in a loop or a branch."""
        return not self.is_fetchable(op.outputs[0])

    def is_in_loop(self, op: Op) -> bool:
        return bool(self._loop_depth.get(op))

    def value_inputs(self, op: Op) -> list[str]:
        if op.type in op_types.SHAPE_ONLY:
            return []
        has_one = op.type in op_types.LAYOUT or op.type in ("Switch", "Print")
        return op.inputs[:1] if has_one else op.inputs

    def is_read(self, op: Op) -> bool:
        """Returns whether any op takes its value, be it a gradient or a summary."""
        return bool(self._readers_of_any_kind.get(op))

    @functools.cached_property
    def only_stored(self) -> set[Op]:
        """Returns the ops whose values only go into variables, as an initializer's do."""
        return self._only_read_by(op_types.stores)

    @functools.cached_property
    def only_bookkept(self) -> set[Op]:
        """Returns the ops whose values only go into variables, summaries and checks."""
        return self._only_read_by(op_types.is_bookkeeping)

    def _only_read_by(self, is_reader: Callable[[str], bool]) -> set[Op]:
        found: set[Op] = set()
        for op in reversed(self.ops):
            readers = self._readers_of_any_kind.get(op, [])
            is_only = readers and all(is_reader(o.type) or o in found for o in readers)
            if is_only and op not in self.gradient_ops:
                found.add(op)
        return found

    def data_inputs(self, op: Op) -> list[str]:
        return [tensor for tensor in self.value_inputs(op) if self.is_data(tensor)]

    def is_data(self, tensor: str) -> bool:
        """Returns whether a tensor depends on an input, and not on weights and constants alone."""
        return self.producer(tensor) in self._data_ops

    def is_fetchable(self, tensor: str) -> bool:
        op = self.producer(tensor)
        return not (op.in_function or self._loop_depth.get(op) or self._guards.get(tensor))

    def downstream(
        self, start: Iterable[Op], through: Callable[[Op], bool] = lambda _: True
    ) -> Iterator[Op]:
        """Yields these ops and what follows, nearest first, stopping at ops that fail `through`."""
        return _walk(start, lambda op: (c for t in op.outputs for c in self.consumers(t)), through)

    def upstream(
        self, start: Iterable[Op], through: Callable[[Op], bool] = lambda _: True
    ) -> Iterator[Op]:
        return _walk(start, lambda op: map(self.producer, self.value_inputs(op)), through)

    def readers(self, tensor: str, through: frozenset[str] = op_types.TRANSPARENT) -> list[Op]:
        """Returns the first ops that do more with a tensor than the `through` types do."""

        def onward(op: Op) -> Iterator[Op]:
            return (c for t in op.outputs for c in self.consumers(t) if op.type in through)

        found = _walk(self.consumers(tensor), onward, lambda _: True)
        return [op for op in found if op.type not in through]

    def origin(self, tensor: str, through: frozenset[str] = op_types.TRANSPARENT) -> str:
        """Returns the tensor of which this one is only a copy."""
        op = self.producer(tensor)
        while op.type in through and op.inputs and (op.type != "Merge" or len(op.inputs) == 1):
            tensor = op.inputs[0]
            op = self.producer(tensor)
        return tensor

    def constant(self, tensor: str) -> Array | None:
        import tensorflow as tf

        op = self.producer(self.origin(tensor))
        if op.name in self._large_constants:
            return self._large_constants[op.name]
        return tf.make_ndarray(op.attr["value"].tensor) if op.type == "Const" else None

    def number(self, tensor: str) -> float | None:
        """Returns a constant scalar, spelled as briefly as its type allows."""
        value = self.constant(tensor)
        is_number = value is not None and value.size == 1 and value.dtype.kind in "fiu"
        return float(str(value.reshape(-1)[0])) if value is not None and is_number else None

    def default_of(self, placeholder: Op) -> Array | None:
        """Returns the default of a `PlaceholderWithDefault`, if it is a short constant."""
        maker = self.producer(self.origin(placeholder.inputs[0], frozenset({"Identity"})))
        is_plain = maker.type == "Const" and not self.is_conditional(placeholder)
        value = self.constant(maker.outputs[0]) if is_plain else None
        return value if value is not None and value.size <= _MOST_DEFAULT_ELEMENTS else None

    @functools.cached_property
    def shared_seeds(self) -> dict[Op, int]:
        """Returns the seed of each random op that draws the same numbers as another."""
        by_seeds = collections.defaultdict(list)
        for op in (op for op in self.ops if op.type in op_types.DRAWS):
            by_seeds[op.setting("seed", 0), op.setting("seed2", 0)].append(op)
        shared = {seeds: ops for seeds, ops in by_seeds.items() if any(seeds) and ops[1:]}
        return {op: op_seed for (_, op_seed), ops in shared.items() for op in ops}

    def guards_of(self, tensor: str) -> frozenset[Guard]:
        """Returns the branches that it lies in."""
        return self._guards.get(tensor, frozenset())

    def conditions(self) -> list[str]:
        guards = {condition for found in self._guards.values() for condition, _ in found}
        return sorted(filter(self.is_fetchable, guards))

    def drop_untaken_branches(self, conditions: Mapping[str, bool]) -> None:
        untaken = {(condition, not value) for condition, value in conditions.items()}
        dead = {tensor for tensor, guards in self._guards.items() if guards & untaken}
        for tensor, consumers in self._consumers.items():
            consumers[:] = [
                op for op in consumers if tensor not in dead and not dead.issuperset(op.outputs)
            ]
        for op in self.ops:
            if op.type == "Merge":
                op.inputs = [tensor for tensor in op.inputs if tensor not in dead]

    @functools.cached_property
    def _data_ops(self) -> set[Op]:
        assigns = (op for op in self.ops if op.type in ("Assign", "AssignVariableOp"))
        initializers = (op for op in assigns if op.name == f"{node_name(op.inputs[0])}/Assign")
        first_values = {op for op in self.upstream(initializers) if op.type in op_types.RANDOM}
        sources = (op for op in self.ops if op.type in _DATA_SOURCES or is_optional_input(op))
        return set(self.downstream(op for op in sources if op not in first_values))

    def _before(self, op: Op) -> list[Op]:
        controls = [self._by_name[name] for name in op.controls if name in self._by_name]
        found = [*map(self.producer, op.inputs), *controls]
        return [other for other in found if not other.type.endswith("NextIteration")]

    def _sorted(self, ops: list[Op]) -> list[Op]:
        done: dict[Op, None] = {}
        opened: set[Op] = set()
        stack = ops[::-1]
        while stack:
            op = stack[-1]
            if op in opened:
                done.setdefault(stack.pop())
            else:
                opened.add(op)
                stack += [other for other in self._before(op)[::-1] if other not in opened]
        return list(done)

    def _locate(self, op: Op) -> None:
        """Notes the loops and branches that it lies in."""
        depth = max((self._loop_depth.get(other, 0) for other in self._before(op)), default=0)
        self._loop_depth[op] = max(0, depth + (op.type == "Enter") - (op.type == "Exit"))
        tensors = [*op.inputs, *(f"^{name}" for name in op.controls)]
        known = [self._guards[tensor] for tensor in tensors if tensor in self._guards]
        combine = frozenset.intersection if op.type == "Merge" else frozenset.union
        guards = combine(*known) if known else frozenset()
        self._guards[f"^{op.name}"] = guards
        is_branch = op.type == "Switch" and self.producer(op.inputs[1]).type != "LoopCond"
        for port, tensor in enumerate(op.outputs):
            own = {(self.origin(op.inputs[1], _COPIES), bool(port))} if is_branch else set()
            self._guards[tensor] = guards | own


def is_optional_input(op: Op) -> bool:
    """Returns whether it is a placeholder for an array, with a default."""
    is_placeholder = op.type == "PlaceholderWithDefault" and "shape" in op.attr
    return is_placeholder and len(op.attr["shape"].shape.dim) > 0


@functools.cache
def _unknown(tensor: str) -> Op:
    """Makes a stand-in for a node that a damaged graph names but does not hold."""
    return Op(node_name(tensor), "", [], [tensor])


def _walk(
    start: Iterable[Op], neighbours: Callable[[Op], Iterable[Op]], through: Callable[[Op], bool]
) -> Iterator[Op]:
    queue = collections.deque(dict.fromkeys(start))
    seen = set(queue)
    while queue:
        op = queue.popleft()
        yield op
        for other in neighbours(op):
            if other not in seen and through(other):
                seen.add(other)
                queue.append(other)
