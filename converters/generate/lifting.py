"""Turns the ops that one `Session.run` needs into nodes, with real loops, branches and tapes."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from converters.generate import raw_ops
from converters.generate.contexts import BODY, BRANCHES, Carried, Context, Contexts
from converters.generate.naming import hint_of
from converters.generate.program import Block, Node, Shape, Style, Unfit, Value, constant
from converters.graphs import op_types
from converters.graphs.endpoints import describe
from converters.graphs.ops import Op, node_name
from converters.graphs.ordering import Order, changed_by, needed_ops
from converters.graphs.training import Mode
from lockstep_common.op_kinds import writes_a_variable

_COPIES = frozenset(
    {
        "Identity",
        "Snapshot",
        "Print",
        "PreventGradient",
        "Enter",
        "Switch",
        "PlaceholderWithDefault",
    }
)
_VIEWS = op_types.ALIASES - _COPIES


@dataclasses.dataclass
class _Frame:
    """A block, and what has been lifted into it."""

    block: Block
    made: dict[Any, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class _Region:
    """A `Cond` or a `Loop` that grows as more of its results are asked for."""

    node: Node | None
    """None for a branching that a constant decides."""
    frames: dict[str, _Frame]
    ports: dict[str, int] = dataclasses.field(default_factory=dict)
    pending: list[Carried] = dataclasses.field(default_factory=list)


class Lifter:
    def __init__(
        self,
        mode: Mode,
        ends: Sequence[str],
        fed: Mapping[str, Shape],
        style: Style,
        contexts: Contexts,
    ) -> None:
        """`ends` are the ops and tensors that run. `fed` gives the shape of each fed tensor."""
        self._graph, self._flow, self._gradients = mode.graph, mode.graph.flow, mode.gradients
        self._fed, self._contexts, self._style = fed, contexts, style
        self.order, self.body = Order(self._flow, ends, fed), Block()
        self._top = _Frame(self.body)
        self._frames: dict[Context, _Frame] = {(): self._top}
        self._seen: set[Op] = set()
        self._versions = {
            (write, variable): number + 1
            for variable, writes in self.order.by_variable.items()
            for number, write in enumerate(writes)
        }
        self._taped = self._taped_scopes() if style.has_tapes else set()
        self._sources = self._gradient_sources()
        scopes = (self._gradients.scope_of(op.outputs[0]) for op in self.order.ops)
        self.untaped = set(filter(None, scopes)) - self._taped
        """The `tf.gradients` calls that are written out op by op."""

    def values(self, tensors: Sequence[str]) -> list[Value]:
        self._prepare(tensors)
        return [self._value(tensor, self._flow.producer(tensor)) for tensor in tensors]

    def operand(self, tensor: str, reader: Op) -> Value:
        """Returns a tensor's value as this op gets it."""
        self._prepare([tensor])
        return self._value(tensor, reader)

    def add_writes(self, writes: Iterable[Op]) -> None:
        for write in writes:
            self._prepare(write.inputs)
            with self._inside(self._contexts.of(write)) as is_reached:
                if is_reached:
                    self._node(write, write)

    def read(self, variable: str, reader: Op) -> Value:
        """Returns a variable's value after the writes that `reader` follows."""
        write = self.order.last_write(reader, variable)
        version, frame = self._versions.get((write, variable), 0), self._top  # type: ignore[arg-type]
        context = self._contexts.of(reader)
        for other in self.order.by_variable.get(variable, ()) if context else ():
            place = self._contexts.of(other)
            if place[:1] == context[:1] and context in self._frames:
                frame = self._frames[context]
                version = version if not self._flow.is_in_loop(other) else -1
        if (key := (variable, version)) not in frame.made:
            attrs = {"variable": variable, "version": version}
            dtype, shape = variable_type(self._graph.nodes[variable])
            frame.made[key] = Node("Read", [], attrs, "", -1, frame.block, [dtype], [shape])
        return Value(frame.made[key])

    def last_value(self, variable: str) -> Value:
        """Returns a variable's value after all the writes."""
        dtype, shape = variable_type(self._graph.nodes[variable])
        attrs = {"variable": variable, "version": len(self.order.by_variable[variable])}
        return Value(Node("Read", [], attrs, "", -1, self.body, [dtype], [shape]))

    def _prepare(self, tensors: Iterable[str]) -> None:
        """Lifts what these need from first to last, so that no recursion runs deep."""
        pending, found = list(tensors), []
        while pending:
            op = self._flow.producer(tensor := pending.pop())
            if tensor in self._fed or op in self._seen or self._is_taped(op) or op.type == "Exit":
                continue
            self._seen.add(op)
            if op.type not in op_types.PLACEHOLDERS | op_types.READERS | {"Merge"}:
                pending += op.inputs
            found.append(op)
        plain = (op for op in found if op in self._flow.place and not self._contexts.of(op))
        for op in sorted(plain, key=self._flow.place.__getitem__):
            if op.type != "Switch" and not self._variable_under(op.outputs[0]):
                self._value(op.outputs[0], op)

    def _value(self, tensor: str, reader: Op) -> Value:
        op = self._flow.producer(tensor)
        if tensor in self._fed or op.type in op_types.PLACEHOLDERS | op_types.READERS:
            return self._input(tensor)
        if op.type in op_types.VARIABLES:
            return self.read(op.name, reader)
        if op.type == "Const":
            return self._top.made.get(op) or self._top.made.setdefault(op, self._constant(tensor))
        if op.type in ("IsVariableInitialized", "VarIsInitializedOp"):
            return constant(True)
        if op_types.KNOWN_TABLE in op.attr:
            return self._looked_up(op)
        if self._is_taped(op):
            return self._derivative(tensor)
        if op.type == "PlaceholderWithDefault" and self._flow.default_of(op) is not None:
            return self._input(tensor)
        if carried := self._contexts.carried(op):
            return self._loop_variable(op, carried)
        if op.type == "Merge":
            return self._branching(op)
        port = op.outputs.index(tensor) if tensor in op.outputs else 0
        if op.type == "Exit" and op.caller:
            return self._value(op.caller.inputs[int(tensor.rpartition(":")[2])], reader)
        if op.type in ("ReadVariableOp", "IdentityN") and tensor not in self._sources:
            return self._value(op.inputs[port], op)
        if op.type in _COPIES and tensor not in self._sources and not self._is_joint(op):
            value = self._value(op.inputs[0], reader)
            if value.node.block and not value.variable and (hint := hint_of(op.name)):
                value.node.hints[value.port] = hint
            return value
        node = self._node(op, reader if op.type in _VIEWS and self._variable_under(tensor) else op)
        if writes_a_variable(op.type):
            later = reader if self.order.follows(reader, op) else None
            return self.read(node.attrs["variables"][0], later) if later else self._after(node)
        return Value(node, port).current()

    def _looked_up(self, op: Op) -> Value:
        keys, values = self._graph.vocabularies[node_name(op.inputs[0])]
        if not op.inputs[1:]:
            return constant(len(keys), "int64")
        frame = self._frames[self._contexts.of(op)]
        if op not in frame.made:
            queries, default = (self._value(tensor, op) for tensor in op.inputs[1:])
            content = [constant(keys), constant(values)]
            content[0].node.name, content[1].node.name = "keys", "values"
            form = "faithful.look_up({0:tensor}, {1:tensor}, {2:tensor}, {3:tensor})"
            attrs = {"form": form, "stem": "found"}
            frame.made[op] = self._placed(
                op, "Form", [queries, *content, default], attrs, frame.block
            )
        return Value(frame.made[op])

    def _after(self, write: Node) -> Value:
        variable = write.attrs["variables"][0]
        dtype, shape = variable_type(self._graph.nodes[variable])
        attrs = {"variable": variable, "version": write.writes[variable]}
        return Value(Node("Read", [], attrs, "", -1, write.block, [dtype], [shape]))

    def _node(self, op: Op, reader: Op) -> Node:
        frame = self._frames.get(self._contexts.of(op))
        if frame is None:
            raise Unfit(f"{op.name} is used outside its branch or loop")
        variable = self._variable_under(op.outputs[0]) if reader is not op else None
        if (key := (op, variable and self.order.last_write(reader, variable))) in frame.made:
            return frame.made[key]
        attrs, tensors, op_type = raw_ops.attributes_of(op), list(op.inputs), op.type
        writes = {name: self._versions[op, name] for name in changed_by(self._flow, op)}
        if op in self._flow.shared_seeds:
            attrs["shared_seed"] = self._flow.shared_seeds[op]
        if writes:
            attrs["variables"], tensors = list(writes), tensors[len(writes) :]
        elif op.type.startswith("TensorArray") and op.type.endswith("V3") and tensors[1:]:
            tensors = [tensors[-1], *tensors[1:-1]]  # Its flow stands for the array.
        elif op.type in (*_COPIES, "ReadVariableOp"):
            op_type, tensors = "Joint" if self._is_joint(op) else "Identity", tensors[:1]
        inputs = [self._value(tensor, reader) for tensor in tensors]
        node = frame.made[key] = self._placed(op, op_type, inputs, attrs, frame.block)
        node.writes = writes
        if writes:
            frame.block.effects.append(node)
        elif results := raw_ops.folded(node):
            node.replaced |= enumerate(results)
        return node

    def _placed(self, op: Op, op_type: str, inputs: list[Value], attrs: Any, block: Block) -> Node:
        node = Node(op_type, inputs, attrs, op.name, self._flow.place.get(op, 0), block)
        node.dtypes = [tf.as_dtype(dtype).base_dtype.name for dtype in op.types]
        node.shapes = [self._shape(tensor) for tensor in op.outputs]
        node.hints = {0: hint} if len(op.outputs) == 1 and (hint := hint_of(op.name)) else {}
        return node

    def _shape(self, tensor: str) -> Shape:
        if (op := self._flow.producer(tensor)).in_function:
            shapes = op.attr["_output_shapes"].list.shape if "_output_shapes" in op.attr else ()
            recorded = dict(zip(op.outputs, map(tf.TensorShape, shapes), strict=False)).get(tensor)
            return (
                tuple(recorded.as_list())
                if recorded is not None and recorded.rank is not None
                else None
            )
        return describe(self._graph, tensor).shape

    def _constant(self, tensor: str) -> Value:
        value = constant(self._flow.constant(tensor))
        value.node.name = node_name(tensor)
        return value

    def _input(self, tensor: str) -> Value:
        if tensor not in self._top.made:
            op, end = self._flow.producer(tensor), describe(self._graph, tensor)
            seen = self._fed.get(tensor)
            shape = end.shape if end.shape is not None or seen is None else (None,) * len(seen)
            attrs: dict[str, Any] = {"place": (self._flow.place[op], op.outputs.index(tensor))}
            if op.type == "PlaceholderWithDefault" and self._flow.default_of(op) is not None:
                attrs["default"] = self._flow.default_of(op)
            self._top.made[tensor] = Node(
                "Input", [], attrs, tensor, -1, self.body, [end.dtype], [shape]
            )
        return Value(self._top.made[tensor])

    def _is_joint(self, op: Op) -> bool:
        """Returns whether an op is where the branches of a mode switch met."""
        inner = self._flow.producer(op.inputs[0]).name if op.inputs else ""
        is_merge = op.name.rpartition("/")[2] == "Merge" and "/cond" in f"/{inner}"
        return is_merge and self._style.has_patterns and not self._variable_under(op.inputs[0])

    def _variable_under(self, tensor: str) -> str | None:
        source = self._flow.producer(self._flow.origin(tensor, op_types.ALIASES))
        return source.name if source.type in op_types.VARIABLES else None

    def _region(self, context: Context) -> _Region:
        outer, (key, part) = self._frames[context[:-1]], context[-1]
        if ("region", key) in outer.made:
            return outer.made["region", key]
        tensor = self._contexts.conditions[key]
        op = self._flow.producer(tensor)
        name = key if isinstance(key, str) else key[1]
        node = Node(
            "Loop" if part == BODY else "Cond", [], {}, name, self._flow.place[op], outer.block
        )
        parts = ("test", BODY) if part == BODY else BRANCHES
        node.blocks = [Block(node) for _ in parts]
        region = _Region(node, dict(zip(parts, map(_Frame, node.blocks), strict=True)))
        outer.made["region", key] = region
        if part == BODY:
            with self._using(context, region.frames["test"]):
                node.blocks[0].results = [self._value(tensor, op)]
        elif (decided := (condition := self._value(tensor, op)).array) is not None:
            region.node, region.frames = None, {BRANCHES[bool(decided)]: outer}
        else:
            node.inputs = [condition]
        return region

    @contextlib.contextmanager
    def _using(self, context: Context, frame: _Frame) -> Iterator[None]:
        before, self._frames = self._frames, self._frames | {context: frame}
        try:
            yield
        finally:
            self._frames = before

    @contextlib.contextmanager
    def _inside(self, context: Context) -> Iterator[bool]:
        """Lifts into these loops and branches for their effect. Yields whether they ever run."""
        if not context:
            yield True
            return
        with self._inside(context[:-1]) as is_reached:
            region = self._region(context) if is_reached else None
            if region is None or context[-1][1] not in region.frames:
                yield False
                return
            with self._using(context, region.frames[context[-1][1]]):
                yield True
            self._complete(context, region)
            if (node := region.node) and node.block and node not in node.block.effects:
                node.block.effects.append(node)

    def _branching(self, merge: Op) -> Value:
        key, sides = self._contexts.branches(merge)
        if len(sides) != 2:
            raise Unfit(f"{merge.name} does not end a tf.cond")
        around = self._contexts.of(merge)
        region = self._region((*around, (key, BRANCHES[0])))
        if region.node is None or merge.name not in region.ports:
            found = []
            for part, frame in region.frames.items():
                with self._using((*around, (key, part)), frame):
                    found.append(self._value(sides[part], self._flow.producer(sides[part])))
            if region.node is None:
                return found[0]
            region.ports[merge.name] = len(region.node.dtypes)
            region.node.dtypes.append(found[0].dtype)
            region.node.shapes.append(self._shape(merge.outputs[0]))
            for block, value in zip(region.node.blocks, found, strict=True):
                block.results.append(value)
        return Value(region.node, region.ports[merge.name])

    def _loop_variable(self, op: Op, carried: Carried) -> Value:
        context = self._contexts.loop_of(op)
        region = self._region(context)
        loop = region.node
        assert loop is not None
        if carried.key not in region.ports:
            first = (
                self.operand(carried.first, op)
                if not context[1:]
                else self._value(carried.first, op)
            )
            region.ports[carried.key] = len(loop.inputs)
            region.pending.append(carried)
            loop.inputs.append(first)
            loop.dtypes.append(first.dtype)
            loop.shapes.append(self._shape(op.outputs[0]))
            for block in loop.blocks:
                param = Node("Param", [], {}, "", -1, block, loop.dtypes[-1:], loop.shapes[-1:])
                block.params.append(param)
        port = region.ports[carried.key]
        if op.type != "Exit":
            return Value(self._frames[context].block.params[port])
        self._complete(context, region)
        loop.order = max(loop.order, self._flow.place[op])
        return Value(loop, port)

    def _complete(self, context: Context, region: _Region) -> None:
        """Lifts the next value of each loop variable that has been met."""
        while region.pending:
            tensor, frame = region.pending.pop(0).following, region.frames[BODY]
            with self._using(context, frame):
                frame.block.results.append(self._value(tensor, self._flow.producer(tensor)))

    def _is_taped(self, op: Op) -> bool:
        return bool(self._taped) and self._gradients.scope_of(op.outputs[0]) in self._taped

    def _taped_scopes(self) -> set[str]:
        """Returns the `tf.gradients` calls whose ops see the same weights as the forward pass."""
        seen: dict[str | None, dict[str, set[Op | None]]] = {}
        for op in self.order.ops:
            by_variable = seen.setdefault(self._gradients.scope_of(op.outputs[0]), {})
            for _, variable in self.order.reads(op) if op.type not in op_types.SHAPE_ONLY else ():
                by_variable.setdefault(variable, set()).add(self.order.last_write(op, variable))
        forward = seen.pop(None, {})
        return {
            scope
            for scope, by_variable in seen.items()
            if scope and self._gradients.targets(scope) and not self._has_own_gradient(scope)
            if all(
                writes <= {None} or forward.get(v, writes) == writes
                for v, writes in by_variable.items()
            )
        }

    def _has_own_gradient(self, scope: str) -> bool:
        """Returns whether the author gave an op another gradient than a tape would take."""
        overridden = self._gradients.overridden
        targets = [target.tensor for target in self._gradients.targets(scope)] if overridden else []
        return not overridden.isdisjoint(needed_ops(self._flow, targets, self._fed))

    def _gradient_sources(self) -> Collection[str]:
        """Returns the copies whose gradient is not that of their input, which has other users."""
        flow, found = self._flow, set()
        for op in (op for op in self.order.ops if self._taped and not self._is_taped(op)):
            for tensor in (t for t in op.inputs if self._is_taped(flow.producer(t))):
                of = derivative.of if (derivative := self._gradients.derivative(tensor)) else ""
                if of and not flow.variable_behind(of) and flow.producer(of).type == "Identity":
                    found |= {of} if flow.consumers(flow.producer(of).inputs[0])[1:] else set()
        return found

    def _derivative(self, tensor: str) -> Value:
        op, found = self._flow.producer(tensor), self._gradients.derivative(tensor)
        frame = self._frames.get(self._contexts.of_tensor(tensor))
        if found is None or frame is None:
            return self._untaped(tensor)
        if found.scope not in frame.made:
            targets = self._gradients.targets(found.scope)
            tensors = [t.tensor for t in targets] + [t.weights for t in targets if t.weights]
            if len(tensors) not in (len(targets), 2 * len(targets)):
                raise Unfit(f"{found.scope} weights only some of its targets")
            attrs = {"targets": len(targets), "given": len(tensors), "keys": []}
            inputs = (
                self.values(tensors)
                if frame is self._top
                else [self._value(t, op) for t in tensors]
            )
            frame.made[found.scope] = self._placed(op, "Gradient", inputs, attrs, frame.block)
            frame.made[found.scope].hints = {}
        call, variable = frame.made[found.scope], self._flow.variable_behind(found.of)
        source = self._value(found.of, self._flow.producer(found.of))
        if (key := (call, variable or source)) not in frame.made:
            call.attrs["keys"].append(key[1])
            call.inputs += [] if variable else [source]
            item = Node("Item", [Value(call)], {"key": key[1]}, op.name, call.order, frame.block)
            item.dtypes, item.shapes = [source.dtype], [source.shape]
            frame.made[key] = item
        if found.part == "dense":
            return Value(frame.made[key])
        if (*key, found.part) not in frame.made:
            part = self._placed(
                op, "Part", [Value(frame.made[key])], {"part": found.part}, frame.block
            )
            frame.made[(*key, found.part)], part.hints = part, {}
        return Value(frame.made[(*key, found.part)])

    def _untaped(self, tensor: str) -> Value:
        """Lifts a gradient's op that is no derivative, such as the shape of a sparse one."""
        op = self._flow.producer(tensor)
        if op.type in _COPIES:
            return self._value(op.inputs[0], op)
        return Value(self._node(op, op), op.outputs.index(tensor)).current()


def variable_type(node: Any) -> tuple[str, tuple[int, ...]]:
    shape = tuple(dim.size for dim in node.attr["shape"].shape.dim)
    return tf.as_dtype(node.attr["dtype"].type).base_dtype.name, shape
