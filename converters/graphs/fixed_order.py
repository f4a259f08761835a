"""Edits a pruned graph to take its `Order`, start from fed state, and show its draws."""

from collections.abc import Sequence
from typing import Any

from converters.graphs import op_types
from converters.graphs.ops import Op, node_name
from converters.graphs.ordering import Order, moving_difference

_BEFORE = "lockstep_before"


class Editor:
    def __init__(self, graph_def: Any) -> None:
        self._graph = graph_def
        self._nodes = {node.name: node for node in graph_def.node}
        self.copied: set[str] = set()
        """The variables that have a twin, which keeps the value from before the step."""

    def impose(self, order: Order) -> None:
        flow = order.flow
        live = {v for v, writes in order.by_variable.items() if any(map(flow.is_in_loop, writes))}
        inner = (op for op in order.ops if op.in_function)
        live |= {variable for op in inner for _, variable in order.reads(op)}
        ops = [op for op in order.ops if op.name in self._nodes and not op.in_function]
        for op in ops:
            self._wait(op, order.added.get(op, ()))
            for index, variable in order.reads(op):
                writes = [] if variable in live else order.by_variable.get(variable, [])
                seen = order.last_write(op, variable)
                node = self._nodes[op.name]
                if writes and seen is None and index < len(node.input):
                    node.input[index] = self._before(node.input[index])
                elif writes and seen is not None and not flow.is_conditional(op):
                    # It reads between two writes, so the second must wait for it.
                    for later in writes[writes.index(seen) + 1 :][:1]:
                        if flow.place[op] < flow.place[later] and not flow.is_conditional(later):
                            self._wait(moving_difference(flow, later) or later, [op])

    def value_before(self, tensor: str, order: Order) -> str:
        """Returns a tensor to fetch that no write can change, if it only reads a variable."""
        source = order.flow.producer(order.flow.origin(tensor, op_types.ALIASES))
        is_written = source.name in order.by_variable and source.name in self._nodes
        is_early = is_written and not order.last_write(order.flow.producer(tensor), source.name)
        return self._before(tensor) if is_early else tensor

    def add_loading(self, variable: str) -> tuple[str, list[str]]:
        """Returns a placeholder for a variable's value, and the ops that assign it."""
        dtype = self._nodes[variable].attr["dtype"].type
        value = self._add(f"{variable}/lockstep_value", "Placeholder", dtype=dtype)
        value.attr["shape"].shape.unknown_rank = True
        is_resource = self._nodes[variable].op == "VarHandleOp"
        op, key = ("AssignVariableOp", "dtype") if is_resource else ("Assign", "T")
        homes = [variable, *([f"{variable}/{_BEFORE}"] if variable in self.copied else [])]
        loads = [self._add(f"{h}/lockstep_load", op, h, value.name, **{key: dtype}) for h in homes]
        for load in () if is_resource else loads:
            load.attr["validate_shape"].b = False
        return f"{value.name}:0", [load.name for load in loads]

    def add_reading(self, variable: str) -> str:
        node = self._nodes[variable]
        if node.op != "VarHandleOp":
            return f"{variable}:0"
        dtype = node.attr["dtype"].type
        return (
            self._add(f"{variable}/lockstep_read", "ReadVariableOp", variable, dtype=dtype).name
            + ":0"
        )

    def take_turns_in_order(self) -> None:
        """Keeps the turns of each loop from overlapping, in which they would draw in any order."""
        for node in self._graph.node:
            if node.op in ("Enter", "RefEnter"):
                node.attr["parallel_iterations"].i = 1

    def record_draws(self, draws: Sequence[Op], seed: int) -> list[tuple[str, str]]:
        """Seeds each random op and queues what it draws, also inside loops and branches."""
        return [self._record(op, seed, number + 1) for number, op in enumerate(draws)]

    def replay_draws(self, op: Op, count: int) -> tuple[list[str], str]:
        """Has a random op hand out fed values, one for each turn.

        Returns:
          The placeholders for those, and the op that queues them.
        """
        node, scope, dtype = self._nodes[op.name], f"{op.name}/lockstep_", op.types[0]
        inside, outside = self._queues(scope, self._copy(node, f"{scope}drawn"), dtype)
        placeholders, waits = list[str](), list[str]()
        for turn in range(count):
            value = self._add(f"{scope}value_{turn}", "Placeholder", dtype=dtype)
            value.attr["shape"].shape.unknown_rank = True
            push = self._add(f"{scope}push_{turn}", "QueueEnqueueV2", outside, value.name, *waits)
            push.attr["Tcomponents"].list.type.append(dtype)
            placeholders.append(f"{value.name}:0")
            waits = [f"^{push.name}"]
        node.ClearField("attr")
        node.op, node.input[:] = "QueueDequeueV2", [inside]
        node.attr["component_types"].list.type.append(dtype)
        # A closed queue fails, and does not wait, if the op is asked once too often.
        return placeholders, self._add(f"{scope}close", "QueueCloseV2", outside, *waits).name

    def _queues(self, scope: str, drawn: Any, dtype: int) -> tuple[str, str]:
        """Adds one queue twice: in the branch or loop of a random op, and outside all."""
        inside = self._add(f"{scope}queue", "FIFOQueueV2", f"^{drawn.name}")
        outside = self._add(f"{scope}same_queue", "FIFOQueueV2")
        for queue in (inside, outside):
            queue.attr["component_types"].list.type.append(dtype)
            queue.attr["shared_name"].s = inside.name.encode()
        return inside.name, outside.name

    def _record(self, op: Op, seed: int, number: int) -> tuple[str, str]:
        node, scope, dtype = self._nodes[op.name], f"{op.name}/lockstep_", op.types[0]
        drawn = self._copy(node, f"{scope}drawn")
        drawn.attr["seed"].i, drawn.attr["seed2"].i = seed + 1, number
        inside, outside = self._queues(scope, drawn, dtype)
        push = self._add(f"{scope}push", "QueueEnqueueV2", inside, drawn.name)
        pop = self._add(f"{scope}pop", "QueueDequeueV2", outside)
        push.attr["Tcomponents"].list.type.append(dtype)
        pop.attr["component_types"].list.type.append(dtype)
        node.ClearField("attr")
        node.op, node.input[:], node.attr["T"].type = (
            "Identity",
            [drawn.name, f"^{push.name}"],
            dtype,
        )
        return self._add(f"{scope}size", "QueueSizeV2", outside).name + ":0", f"{pop.name}:0"

    def _before(self, tensor: str) -> str:
        """Returns the same view of the variable's twin."""
        name, _, port = tensor.partition(":")
        if f"{name}/{_BEFORE}" not in self._nodes:
            twin = self._copy(self._nodes[name], f"{name}/{_BEFORE}")
            if twin.op in op_types.VARIABLES:
                twin.attr["shared_name"].s = twin.name.encode()
                self.copied.add(name)
            else:
                twin.input[0] = self._before(twin.input[0])
        return f"{name}/{_BEFORE}:{port or 0}"

    def _wait(self, op: Op, others: Sequence[Op]) -> None:
        names = (other.name for other in others if other is not op and other.name in self._nodes)
        self._nodes[node_name(op.name)].input.extend(f"^{name}" for name in names)

    def _copy(self, node: Any, name: str) -> Any:
        copy = self._add(name, node.op)
        copy.CopyFrom(node)
        copy.name = name
        return copy

    def _add(self, name: str, op: str, *inputs: str, **types: int) -> Any:
        node = self._nodes[name] = self._graph.node.add(name=name, op=op, input=inputs)
        for key, dtype in types.items():
            node.attr[key].type = dtype
        return node
