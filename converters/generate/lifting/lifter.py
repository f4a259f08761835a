"""Turns the ops that one `Session.run` needs into nodes, with real loops, branches and tapes."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from converters.generate.ir import raw_ops
from converters.generate.ir.building import AsTensor, constant, library_call
from converters.generate.ir.nodes import Cond, Gradient, Item, Loop, ModeJoin, Op, SparsePart
from converters.generate.ir.structure import (
    AnyNode,
    Block,
    Input,
    Node,
    Read,
    Setting,
    Shape,
    UnsupportedPattern,
    Value,
)
from converters.generate.lifting.contexts import BODY, BRANCHES, Carried, Context, Contexts
from converters.generate.naming import hint_of
from converters.graphs import op_types
from converters.graphs.endpoints import describe
from converters.graphs.ops import Op as GraphOp
from converters.graphs.ops import node_name
from converters.graphs.ordering import Order, changed_by, needed_ops
from converters.graphs.training import Mode
from lockstep_common.checkpoints.origins import Origin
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


@dataclasses.dataclass(frozen=True)
class Lifting:
    """What all functions of one port are lifted with."""

    has_tapes: bool = True
    marks_mode_joins: bool = True
    origins: Mapping[str, Origin] = dataclasses.field(default_factory=dict)
    settings: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The name of each constant that stays a parameter, by tensor."""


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
        lifting: Lifting,
        contexts: Contexts,
    ) -> None:
        """`ends` are the ops and tensors that run. `fed` gives the shape of each fed tensor."""
        self._graph, self._flow, self._gradients = mode.graph, mode.graph.flow, mode.gradients
        self._fed, self._contexts, self._lifting = fed, contexts, lifting
        self.order, self.body = Order(self._flow, ends, fed), Block()
        self._top = _Frame(self.body)
        self._frames: dict[Context, _Frame] = {(): self._top}
        self._seen: set[GraphOp] = set()
        self._folded: dict[Node, list[Value]] = {}
        self._versions = {
            (write, variable): number + 1
            for variable, writes in self.order.by_variable.items()
            for number, write in enumerate(writes)
        }
        self._taped = self._taped_scopes() if lifting.has_tapes else set()
        self._sources = self._gradient_sources()
        scopes = (self._gradients.scope_of(op.outputs[0]) for op in self.order.ops)
        self.untaped = set(filter(None, scopes)) - self._taped
        """The `tf.gradients` calls that are written out op by op."""

    def values(self, tensors: Sequence[str]) -> list[Value]:
        self._prepare(tensors)
        return [self._value(tensor, self._flow.producer(tensor)) for tensor in tensors]

    def is_setting(self, tensor: str) -> bool:
        return self._flow.origin(tensor) in self._lifting.settings

    def operand(self, tensor: str, reader: GraphOp) -> Value:
        """Returns a tensor's value as this op gets it."""
        self._prepare([tensor])
        return self._value(tensor, reader)

    def add_writes(self, writes: Iterable[GraphOp]) -> None:
        for write in writes:
            self._prepare(write.inputs)
            with self._inside(self._contexts.of(write)) as is_reached:
                if is_reached:
                    self._node(write, write)

    def read(self, variable: str, reader: GraphOp) -> Value:
        """Returns a variable's value after the writes that `reader` follows."""
        write = self.order.last_write(reader, variable)
        version, frame = self._versions.get((write, variable), 0), self._top  # type: ignore[arg-type]
        context = self._contexts.of(reader)
        for other in self.order.by_variable.get(variable, ()) if context else ():
            place = self._contexts.of(other)
            if place[:1] == context[:1] and context in self._frames:
                frame = self._frames[context]
                version = version if not self._flow.is_in_loop(other) else -1
        if (variable, version) not in frame.made:
            frame.made[variable, version] = self._read(variable, version, frame.block)
        return frame.made[variable, version]

    def last_value(self, variable: str) -> Value:
        """Returns a variable's value after all the writes."""
        return self._read(variable, len(self.order.by_variable[variable]), self.body)

    def _read(self, variable: str, version: int, block: Block | None) -> Value:
        dtype, shape = self._graph.type_of_variable(variable)
        return Read(variable, version).placed(block).typed(dtype, shape).value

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

    def _value(self, tensor: str, reader: GraphOp) -> Value:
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
        if op.type in _COPIES and tensor not in self._sources and not self._is_mode_join(op):
            value = self._value(op.inputs[0], reader)
            if value.node.block and not value.variable and (hint := hint_of(op.name)):
                value.node.hints[value.port] = hint
            return value
        is_view = op.type in _VIEWS and self._variable_under(tensor)
        node = self._node(op, reader if is_view else op)
        if not writes_a_variable(op.type):
            return self._result(node, port)
        variable, version = next(iter(node.writes.items()))
        if self.order.follows(reader, op):
            return self.read(variable, reader)
        return self._read(variable, version, node.block)

    def _result(self, node: Node, port: int) -> Value:
        return self._folded[node][port] if node in self._folded else Value(node, port)

    def _looked_up(self, op: GraphOp) -> Value:
        keys, values = self._graph.vocabularies[node_name(op.inputs[0])]
        if not op.inputs[1:]:
            return constant(len(keys), "int64")
        frame = self._frames[self._contexts.of(op)]
        if op not in frame.made:
            queries, default = (self._value(tensor, op) for tensor in op.inputs[1:])
            content = [constant(keys), constant(values)]
            content[0].node.name, content[1].node.name = "keys", "values"
            place = self._placed(Op(op.type), op, frame.block)
            arguments = map(AsTensor, (queries, *content, default))
            frame.made[op] = library_call(place, "faithful.look_up", *arguments, stem="found")
            frame.made[op].node.hints = place.hints
        return frame.made[op]

    def _node(self, op: GraphOp, reader: GraphOp) -> Node:
        frame = self._frames.get(self._contexts.of(op))
        if frame is None:
            raise UnsupportedPattern(f"{op.name} is used outside its branch or loop")
        variable = self._variable_under(op.outputs[0]) if reader is not op else None
        if (key := (op, variable and self.order.last_write(reader, variable))) in frame.made:
            return frame.made[key]
        node: Node = Op(op.type, raw_ops.attributes_of(op), seed=self._flow.shared_seeds.get(op))
        tensors = list(op.inputs)
        node.writes = {name: self._versions[op, name] for name in changed_by(self._flow, op)}
        if node.writes:
            tensors = tensors[len(node.writes) :]
        elif op.type.startswith("TensorArray") and op.type.endswith("V3") and tensors[1:]:
            tensors = [tensors[-1], *tensors[1:-1]]  # Its flow stands for the array.
        elif op.type in (*_COPIES, "ReadVariableOp"):
            node, tensors = ModeJoin() if self._is_mode_join(op) else Op("Identity"), tensors[:1]
        node.inputs = [self._value(tensor, reader) for tensor in tensors]
        frame.made[key] = self._placed(node, op, frame.block)
        if node.writes:
            frame.block.effects.append(node)
        elif isinstance(node, Op) and (results := raw_ops.folded(node)):
            self._folded[node] = results
        return node

    def _placed(self, node: AnyNode, op: GraphOp, block: Block) -> AnyNode:
        node.placed(block, self._flow.place.get(op, 0), op.name)
        node.origin = self._lifting.origins.get(op.name)
        node.dtypes = [tf.as_dtype(dtype).base_dtype.name for dtype in op.types]
        node.shapes = [self._shape(tensor) for tensor in op.outputs]
        if len(op.outputs) == 1 and (hint := hint_of(op.name)):
            node.hints[0] = hint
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
        if tensor in self._lifting.settings and value.array is not None:
            value = (
                Setting(self._lifting.settings[tensor], value.array).typed(value.dtype, ()).value
            )
        value.node.name = node_name(tensor)
        return value

    def _input(self, tensor: str) -> Value:
        if tensor not in self._top.made:
            op, end = self._flow.producer(tensor), describe(self._graph, tensor)
            seen = self._fed.get(tensor)
            shape = end.shape if end.shape is not None or seen is None else (None,) * len(seen)
            node = Input((self._flow.place[op], op.outputs.index(tensor)))
            if op.type == "PlaceholderWithDefault":
                node.default = self._flow.default_of(op)
            self._top.made[tensor] = node.placed(self.body, name=tensor).typed(end.dtype, shape)
        return self._top.made[tensor].value

    def _is_mode_join(self, op: GraphOp) -> bool:
        """Returns whether an op is where the branches of a mode switch met."""
        inner = self._flow.producer(op.inputs[0]).name if op.inputs else ""
        is_merge = op.name.rpartition("/")[2] == "Merge" and "/cond" in f"/{inner}"
        return (
            is_merge and self._lifting.marks_mode_joins and not self._variable_under(op.inputs[0])
        )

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
        node = (Loop() if part == BODY else Cond()).placed(outer.block, self._flow.place[op], name)
        node.origin = self._lifting.origins.get(op.name)
        parts = ("test", BODY) if part == BODY else BRANCHES
        region = _Region(node, {each: _Frame(node.add_block()) for each in parts})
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

    def _branching(self, merge: GraphOp) -> Value:
        key, sides = self._contexts.branches(merge)
        if len(sides) != 2:
            raise UnsupportedPattern(f"{merge.name} does not end a tf.cond")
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
                block.results += (value,)
        return Value(region.node, region.ports[merge.name])

    def _loop_variable(self, op: GraphOp, carried: Carried) -> Value:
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
            loop.inputs += (first,)
            loop.dtypes.append(first.dtype)
            loop.shapes.append(self._shape(op.outputs[0]))
            for block in loop.blocks:
                block.add_param(loop.dtypes[-1], loop.shapes[-1])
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
                following = self._value(tensor, self._flow.producer(tensor))
            frame.block.results += (following,)

    def _is_taped(self, op: GraphOp) -> bool:
        return bool(self._taped) and self._gradients.scope_of(op.outputs[0]) in self._taped

    def _taped_scopes(self) -> set[str]:
        """Returns the `tf.gradients` calls whose ops see the same weights as the forward pass."""
        seen: dict[str | None, dict[str, set[GraphOp | None]]] = {}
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
            frame.made[found.scope] = self._gradient(found.scope, op, frame)
        gradient, variable = frame.made[found.scope], self._flow.variable_behind(found.of)
        source = self._value(found.of, self._flow.producer(found.of))
        if (key := (gradient, variable or source)) not in frame.made:
            item = Item(variable or gradient.tensor_count)
            if variable:
                gradient.keys.append(variable)
            else:
                gradient.inputs += (source,)
                gradient.tensor_count += 1
            item.inputs = [gradient.value]
            item.placed(frame.block, gradient.order, op.name).typed(source.dtype, source.shape)
            frame.made[key] = item.value
        if found.part == "dense":
            return frame.made[key]
        if (*key, found.part) not in frame.made:
            part = self._placed(SparsePart(found.part), op, frame.block)
            part.inputs, part.hints = [frame.made[key]], {}
            frame.made[(*key, found.part)] = part.value
        return frame.made[(*key, found.part)]

    def _gradient(self, scope: str, op: GraphOp, frame: _Frame) -> Gradient:
        targets = self._gradients.targets(scope)
        weights = [target.weights for target in targets if target.weights]
        if weights and len(weights) < len(targets):
            raise UnsupportedPattern(f"{scope} weights only some of its targets")
        tensors = [*(target.tensor for target in targets), *weights]
        gradient = self._placed(Gradient([], len(targets), len(weights)), op, frame.block)
        if frame is self._top:
            gradient.inputs = self.values(tensors)
        else:
            gradient.inputs = [self._value(tensor, op) for tensor in tensors]
        gradient.hints = {}
        return gradient

    def _untaped(self, tensor: str) -> Value:
        """Lifts a gradient's op that is no derivative, such as the shape of a sparse one."""
        op = self._flow.producer(tensor)
        if op.type in _COPIES:
            return self._value(op.inputs[0], op)
        return self._result(self._node(op, op), op.outputs.index(tensor))
