"""Writes the nodes of one method as Python statements."""

from collections.abc import Iterable, Sequence
from typing import Any

from converters.generate.emit import control_flow
from converters.generate.emit.block_runs import Run, runs_of
from converters.generate.emit.expressions import Code, call_text, indented, literal
from converters.generate.emit.method_text import Flags, MethodText, Outline, Shared
from converters.generate.emit.ops import emit_expression, emit_write, gives_a_sequence, refusal
from converters.generate.emit.tapes import Zone, zones_of
from converters.generate.ir import nodes
from converters.generate.ir.nodes import BlockCall, Dropout, Gradient, LayerCall, is_random
from converters.generate.ir.schedule import in_order
from converters.generate.ir.state import Member
from converters.generate.ir.structure import Block, Leaf, Node
from converters.generate.naming import identifier, unused
from converters.graphs import op_types


def flags_of(node: Node, shared: Shared) -> Flags:
    """Returns the switches that a node takes. One that is the same in all calls is left out."""
    if isinstance(node, BlockCall):
        return shared.flags_of[node]
    if not isinstance(node, LayerCall | Dropout) or node.training is None:
        return {}
    if isinstance(node, Dropout) or len(node.layer.updates) == 1:
        return {"training": {node.training}}
    if not node.layer.updates:
        return {}
    updates = {node.updates_statistics} if node.training else set()
    return {"training": {node.training}, "update": updates}


class Method(MethodText):
    def __init__(
        self,
        shared: Shared,
        outline: Outline,
        scope: Member | None = None,
        passed_on: Iterable[str] = (),
        is_anonymous: bool = False,
    ) -> None:
        """`passed_on` are the switches, such as `training`, that the method takes as arguments."""
        super().__init__(shared, outline, scope, is_anonymous)
        self._passed_on = set(passed_on)
        self._tapes: dict[Gradient, str] = {}
        self._tensor_gradients: dict[Node, list[str]] = {}

    def nested(self) -> "Method":
        inner = Method(self.shared, self.outline, self.scope, self._passed_on, self.is_anonymous)
        inner.codes, inner.holders = dict(self.codes), self.names_in_use()
        inner._tapes, inner._tensor_gradients = self._tapes, self._tensor_gradients
        inner.left.update({value: -1 for held in inner.holders.values() for value in held})
        return inner

    def run(self, block: Block) -> None:
        ordered = in_order(block, self.outline.within[block], self.outline.writers)
        stale = self._stale_reads(block, ordered)
        zones, opened = zones_of(block, ordered, stale), list[list[Zone]]()
        self.watched.update(value for zone in zones for value in zone.gradient.tensors)
        runs = runs_of(self, ordered, stale, zones)
        for index, node in enumerate(ordered):
            starting = [zone for zone in zones if zone.start == index]
            for end in dict.fromkeys(zone.end for zone in starting):
                opened.append([zone for zone in starting if zone.end == end])
                self._open_tapes(opened[-1])
            if node in stale:
                self.define(node, Code(self.code(node.value).as_result()), "before", False)
            elif node not in runs:
                self._write(node)
            elif node is runs[node].calls[-1]:
                self._write_run(runs[node])
            while opened and opened[-1][0].end == index:
                self.flush()
                self.depth -= 1
                opened.pop()

    def _write(self, node: Node) -> None:
        match node:
            case Leaf():
                pass
            case nodes.Cond():
                control_flow.write_cond(self, node)
            case nodes.Loop():
                control_flow.write_loop(self, node)
            case nodes.Recurrence():
                control_flow.write_recurrence(self, node)
            case nodes.SequenceLoop():
                control_flow.write_sequence_loop(self, node)
            case nodes.Comprehension():
                control_flow.write_comprehension(self, node)
            case nodes.AssignLoop():
                control_flow.write_assign_loop(self, node)
            case LayerCall():
                self._write_layer_call(node)
            case BlockCall():
                self._write_block_call(node)
            case Gradient():
                self._write_gradient(node)
            case nodes.Item():
                self._write_item(node)
            case nodes.ApplyGradients():
                self._write_application(node)
            case nodes.VariableList(members=members):
                self.define(node, Code(self.places.variables(members)))
            case nodes.ValueList(keys=keys):
                items = dict(zip(keys, self.inputs(node), strict=True))
                self.define(node, Code(literal([items[key] for key in self.places.in_order(keys)])))
            case nodes.UpdateAverages(averages=averages):
                holder = self.places.holders[averages]
                self.statement(node, f"{holder}.apply({self.inputs(node)[0]})")
            case nodes.Op() if node.writes:
                variables = [self.places.variable(name) for name in node.writes]
                code = emit_write(node, variables, self.inputs(node))
                self.statement(node, self._noted(node, code).text)
            case _:
                self._write_expression(node)

    def _stale_reads(self, block: Block, ordered: list[Node]) -> set[Node]:
        """Returns the reads whose variable has changed by the time that they are used."""
        place: dict[Node | None, int] = {node: index for index, node in enumerate(ordered)}
        uses = [(value.node, len(ordered)) for value in block.results]
        for node in self.outline.within[block]:
            results = (value for inner in node.blocks for value in inner.results)
            user = place.get(block.ancestor_of(node), -1)
            uses += [(value.node, user) for value in (*node.inputs, *results) if value.variable]
        return {
            read
            for read, user in uses
            for write in self.outline.writers.after(read)
            if read in place and place.get(block.ancestor_of(write), user) < user
        }

    def _open_tapes(self, zones: Sequence[Zone]) -> None:
        self.flush()
        for zone in zones:
            self._tapes[zone.gradient] = unused("tape", self._tapes.values())
        tapes = (f"tf.GradientTape() as {self._tapes[zone.gradient]}" for zone in zones)
        self.say(f"with {', '.join(tapes)}:")
        self.depth += 1
        for gradient in (zone.gradient for zone in zones):
            tape = self._tapes[gradient]
            if frozen := {key: key for key in gradient.keys if key not in self.places.trainable}:
                self.say(f"{tape}.watch({self.places.variables(frozen)})")
            for source in gradient.tensors:
                self.watchers.setdefault(source, []).append(tape)
                if source in self.codes:
                    self.watch(source)

    def _flags(self, node: Node) -> dict[str, Any]:
        flags = {}
        for name, values in flags_of(node, self.shared).items():
            if name in self._passed_on and len(values) < 2:
                flags[name] = Code(name)
            elif len(values) == 1:
                flags[name] = Code(literal(*values))
        return flags

    def _noted(self, node: Node, code: Code) -> Code:
        if code.is_raw:
            self.shared.raw.add(node)
        return code

    def _write_expression(self, node: Node) -> None:
        ports = [value.port for value in node.values if self.outline.uses[value]]
        if node.type == "TensorArrayV3" and 0 in ports:
            raise refusal(node, "whose handle is passed on")
        code = self._noted(
            node, emit_expression(node, self.inputs(node), ports, **self._flags(node))
        )
        if node.type != "TensorArrayV3" and gives_a_sequence(node, code):
            self.define_all(node, code.text, self.used_by(node.inputs))
            return
        # Random ops keep their order, and an activation ends its layer's line.
        is_activation = node.type in op_types.ACTIVATIONS
        ends_line = is_activation and isinstance(node.inputs[0].node, LayerCall | BlockCall)
        self.define(node, code, may_wait=not (ends_line or is_random(node)))

    def _write_layer_call(self, node: LayerCall) -> None:
        name = self.places.member(self.places.of_layer[node.layer], self.scope)
        x, *state = (format(code, "tensor") for code in self.inputs(node))
        if state:
            text = f"{name}({x}, [{', '.join(state)}])[1]"
            self.define_all(node, text, self.used_by(node.inputs), ["c", "h"])
            return
        is_norm = node.layer.kind == "BatchNorm"
        flags = self._flags(node) or ({"training": False} if is_norm else {})
        holds_weights = node.inputs[0].variable or node.inputs[0] in self.using_weights
        may_wait = node.value in self.outline.activated or not (is_norm or holds_weights)
        self.define(node, Code(call_text(name, x, **flags)), may_wait=may_wait)

    def _block_call(self, node: BlockCall, block: str, inputs: Sequence[Code]) -> str:
        method = self.shared.method_of[node]
        function = block if method == "call" else f"{block}.{method}"
        return call_text(function, *(code.as_result() for code in inputs), **self._flags(node))

    def _stem_for(self, member: Member) -> str:
        if self.scope:
            return "x"
        return identifier(f"{member.label}_output") if member.parent else "outputs"

    def _write_block_call(self, node: BlockCall) -> None:
        stem = self._stem_for(node.member)
        text = self._block_call(
            node, self.places.member(node.member, self.scope), self.inputs(node)
        )
        if node.dtypes[1:]:
            self.define_all(node, text, self.used_by(node.inputs), [stem] * len(node.dtypes))
        else:
            self.define(node, Code(text), stem, may_wait=node.value in self.outline.activated)

    def _write_run(self, run: Run) -> None:
        first, last = run.calls[0], run.calls[-1]
        start = first.inputs[run.carried]
        self.flush(but=[start])
        inputs = self.inputs(first)
        self.release(self.used_by([start]))
        name = self.new_name([last.value], last.value.hint or "x")
        if name != inputs[run.carried].text:
            self.say(f"{name} = {inputs[run.carried].as_result()}")
        inputs[run.carried] = self.codes[last.value] = Code(name)
        blocks = self.places.members([call.member for call in run.calls], self.scope)
        element = unused("block", self.holders)
        body = f"{name} = {self._block_call(first, element, inputs)}"
        self.say(f"for {element} in {blocks}:", *indented([body]))
        for call in run.calls:
            self.release(value for place, value in enumerate(call.inputs) if place != run.carried)
        self.watch(last.value)

    def _write_gradient(self, node: Gradient) -> None:
        codes, given = self.inputs(node), node.target_count + node.weight_count
        arguments = [_one_or_list(codes[: node.target_count]), _one_or_list(codes[given:])]
        if node.weight_count:
            arguments.append(
                _one_or_list([c.as_tensor() for c in codes[node.target_count : given]])
            )
        text, used = (
            call_text(f"{self._tapes[node]}.gradient", *arguments),
            self.used_by(node.inputs),
        )
        if not node.tensors:
            if node.block and node.block.owner is None:  # Devices cannot meet inside a branch.
                text = f"faithful.all_reduce_gradients({text})"
            self.bind(node.value, Code(text), used, "", False)
            return
        self.release(used)
        stems = (
            f"d_{code.text}" if code.text.isidentifier() else "slope" for code in codes[given:]
        )
        names = [self.new_name([node.value], stem) for stem in stems]
        self.left[node.value] = -1  # Its items go by these names to the end.
        self.say_assignment(", ".join(names), text)
        self._tensor_gradients[node], self.codes[node.value] = names, Code(names[-1])

    def _write_item(self, node: nodes.Item) -> None:
        whole = node.inputs[0]
        assert isinstance(whole.node, nodes.Keyed)
        if isinstance(node.key, str):
            place = self.places.in_order(whole.node.keys).index(node.key)
            self.define(node, Code(f"{self.code(whole):atom}[{place}]"))
        else:
            self.codes[node.value] = Code(self._tensor_gradients[whole.node][node.key])
            self.watch(node.value)

    def _write_application(self, node: nodes.ApplyGradients) -> None:
        gradients, variables, *rest = self.inputs(node)
        names = (
            ["learning_rate", "decay_var_list"]
            if node.optimizer.rate is None
            else ["decay_var_list"]
        )
        pairs = f"zip({gradients}, {variables}, strict=True)"
        method = f"{self.places.holders[node.optimizer]}.apply_gradients"
        self.statement(node, call_text(method, pairs, **dict(zip(names, rest, strict=False))))


def _one_or_list(codes: Sequence[Code]) -> str:
    return codes[0].text if len(codes) == 1 else literal(list(codes))
