"""The one order in which a step's reads and writes are taken, where TF1 let them race.

A read sees exactly the writes that it depends on. Writes to one variable follow each other in the
order in which they were made, and a moving average reads its variable as part of its write.
"""

import functools
from collections.abc import Collection, Iterable, Iterator

from converters.graphs import op_types
from converters.graphs.dataflow import Dataflow
from converters.graphs.ops import Op, node_name
from converters.internals import definition_of
from lockstep_common.op_kinds import writes_a_variable

_WAITING = op_types.PLACEHOLDERS | op_types.READERS


class Order:
    """The ops that some targets run, and which writes each of them comes after."""

    def __init__(self, flow: Dataflow, targets: Iterable[str], fed: Collection[str]) -> None:
        self.flow = flow
        needed = needed_ops(flow, targets, fed)
        self.ops = [op for op in flow.ops if op in needed]
        self.writes = [op for op in self.ops if writes_a_variable(op.type)]
        self.by_variable: dict[str, list[Op]] = {}
        self.added: dict[Op, list[Op]] = {}
        """The writes that an op must wait for, although the graph does not say so."""
        for write in self.writes:
            for variable in changed_by(flow, write):
                self._line_up(write, self.by_variable.setdefault(variable, []))
        self._bits = {write: 1 << index for index, write in enumerate(self.writes)}
        self._after: dict[Op, int] = {}
        for _ in range(1 + any(op.type == "NextIteration" for op in self.ops)):
            for op in self.ops:
                for other in self._before(op, fed):
                    seen = self._after.get(other, 0) | self._bits.get(other, 0)
                    self._after[op] = self._after.get(op, 0) | seen

    def last_write(self, op: Op, variable: str) -> Op | None:
        """Returns the write whose result an op sees, or None for the value before the step."""
        seen = (w for w in reversed(self.by_variable.get(variable, ())) if self.follows(op, w))
        return next(seen, None)

    def follows(self, op: Op, write: Op) -> bool:
        return bool(self._after.get(op, 0) & self._bits[write])

    def reads(self, op: Op) -> Iterator[tuple[int, str]]:
        """Yields each input at which an op takes a variable's value, and that variable."""
        written = written_inputs(op)
        if op.type not in op_types.ALIASES:
            for index, tensor in enumerate(op.inputs):
                source = self.flow.producer(self.flow.origin(tensor, op_types.ALIASES))
                if source.type in op_types.VARIABLES and index not in written:
                    yield index, source.name
            return
        yield from ((i, v) for i, t in enumerate(op.inputs) if i and (v := self._aliased(t)))

    def raced(self) -> list[str]:
        """Returns the variables for which the graph itself left the order open."""
        return list(dict.fromkeys(variable for _, variable in self._races()))

    def decided_by_races(self) -> set[str]:
        """Returns the tensors and the variables whose values depend on such an order."""
        affected = {op for op, _ in self._races()}
        for op in self.ops if affected else ():
            if any(self.flow.producer(tensor) in affected for tensor in op.inputs):
                affected.add(op)
        return {name for op in affected for name in (*op.outputs, *changed_by(self.flow, op))}

    def waits_for_late_reads(self) -> dict[str, list[str]]:
        """Returns the writes to wait for, by op, for the racing reads that lead to no write."""
        waits: dict[str, list[str]] = {}
        for op, variable in self._races():
            writes = self.by_variable[variable]
            is_plain = not any(o.in_function or self.flow.is_in_loop(o) for o in (op, *writes))
            if (
                is_plain
                and not self._leads_to[op]
                and not any(map(self.flow.is_conditional, writes))
            ):
                waits.setdefault(op.name, []).extend(write.name for write in writes)
        return waits

    @functools.cached_property
    def _leads_to(self) -> dict[Op, int]:
        """Returns the bits of the writes that each op is, or comes before."""
        found = {op: self._bits.get(op, 0) for op in self.ops}
        for op in reversed(self.ops):
            for other in self._before(op, ()):
                found[other] = found.get(other, 0) | found[op]
        return found

    def _races(self) -> Iterator[tuple[Op, str]]:
        """Yields each op that uses a variable in no fixed order with a write, and that variable."""
        yield from ((op, v) for op in self.added for v in changed_by(self.flow, op))
        for op in reversed(self.ops):
            for _, variable in self.reads(op):
                ordered = self._leads_to[op] | self._after.get(op, 0)
                if any(not ordered & self._bits[w] for w in self.by_variable.get(variable, ())):
                    yield op, variable

    def _aliased(self, tensor: str) -> str | None:
        source = self.flow.producer(self.flow.origin(tensor, op_types.ALIASES))
        return source.name if source.type in op_types.VARIABLES else None

    def _line_up(self, write: Op, earlier: list[Op]) -> None:
        if earlier and not any(map(self.flow.is_conditional, (earlier[-1], write))):
            for op in filter(None, (write, moving_difference(self.flow, write))):
                if self.flow.place[op] > self.flow.place[earlier[-1]]:
                    self.added.setdefault(op, []).append(earlier[-1])
        earlier.append(write)

    def _before(self, op: Op, fed: Collection[str]) -> list[Op]:
        sources = [tensor for tensor in (*op.inputs, *op.controls) if tensor not in fed]
        return [*map(self.flow.producer, sources), *self.added.get(op, ())]


def needed_ops(flow: Dataflow, targets: Iterable[str], fed: Collection[str]) -> set[Op]:
    """Returns the ops that run for these tensors and op names."""
    fed_nodes = set(map(node_name, fed))
    needed: set[Op] = set()
    pending = list(targets)
    while pending:
        name = pending.pop()
        if name not in fed and name not in fed_nodes and (op := flow.producer(name)) not in needed:
            needed.add(op)
            pending += [] if op.type in _WAITING else [*op.inputs, *op.controls]
    return needed


def written_inputs(op: Op) -> list[int]:
    """Returns the inputs through which an op changes variables."""
    definition = definition_of(op.type) if writes_a_variable(op.type) else None
    arguments = enumerate(definition.input_arg if definition else ())
    return [
        index for index, given in arguments if given.is_ref or given.type == op_types.RESOURCE_TYPE
    ]


def changed_by(flow: Dataflow, op: Op) -> list[str]:
    found = (flow.variable_behind(op.inputs[index]) for index in written_inputs(op))
    return [variable for variable in found if variable]


def moving_difference(flow: Dataflow, write: Op) -> Op | None:
    """Returns the subtraction in `variable -= (variable - value) * share`, if the write is that."""
    if write.type not in ("AssignSub", "AssignSubVariableOp"):
        return None
    product = flow.producer(flow.origin(write.inputs[1], op_types.COPIES))
    for op in map(flow.producer, product.inputs if product.type == "Mul" else ()):
        if op.type == "Sub" and [flow.variable_behind(op.inputs[0])] == changed_by(flow, write):
            return op
    return None
