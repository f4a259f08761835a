"""Writes the nodes of one method as Python statements."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from converters.generate import control_flow, spelling
from converters.generate.expressions import Code, literal, spell_call
from converters.generate.layers import Layer
from converters.generate.method_text import Flags, MethodText, Outline, Shared
from converters.generate.modules import Member
from converters.generate.naming import identifier, unused
from converters.generate.program import LEAVES, Block, Node, Value, is_draw
from converters.generate.schedule import in_order, is_plain_write
from converters.generate.tapes import Zone, tensor_sources, zones_of
from converters.graphs import op_types


def flags_of(node: Node, shared: Shared) -> Flags:
    """Returns the switches that a node takes. One that is the same in all calls is left out."""
    if node.type == "Call":
        return {name: found for name, found in shared.flags_of[node].items() if len(found) == 1}
    layer: Layer | None = node.attrs.get("layer")
    if "training" not in node.attrs or (layer and not layer.updates):
        return {}
    flags = {"training": {node.attrs["training"]}}
    if layer and len(layer.updates) > 1:
        flags["update"] = {node.attrs["update"]} if node.attrs["training"] else set()
    return flags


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
        self._tapes: dict[Node, str] = {}

    def write(self, block: Block, returned: Callable[[list[str]], str] = ", ".join) -> list[str]:
        """Returns the body, which ends by returning the block's results."""
        self.run(block)
        results = [self.code(value).as_result() for value in block.results]
        last = re.fullmatch(r"(\w+(?:, \w+)*) = (.*)", self.lines[-1] if self.lines else "")
        if last and returned(results) == last[1]:
            return [*self.lines[:-1], f"return {last[2]}"]
        return [*self.lines, f"return {returned(results)}"]

    def run(self, block: Block) -> None:
        nodes = self.outline.within[block]
        ordered = in_order(block, nodes, self.outline.writers)
        stale = self._stale_reads(block, ordered)
        zones, opened = zones_of(block, ordered, stale), list[list[Zone]]()
        self.watched |= {v for zone in zones for v in tensor_sources(zone.gradient)}
        for index, node in enumerate(ordered):
            starting = [zone for zone in zones if zone.start == index]
            for end in dict.fromkeys(zone.end for zone in starting):
                opened.append([zone for zone in starting if zone.end == end])
                self._open_tapes(opened[-1])
            if node in stale:
                self.define(node, Code(self.code(Value(node)).as_result()), "before", False)
            elif node.type in control_flow.WRITERS:
                control_flow.WRITERS[node.type](self, node)
            elif node.type not in LEAVES:
                getattr(self, f"_write_{node.type.lower()}", self._write_op)(node)
            while opened and opened[-1][0].end == index:
                self.flush()
                self.depth -= 1
                opened.pop()

    def _stale_reads(self, block: Block, ordered: list[Node]) -> set[Node]:
        """Returns the reads whose variable has changed by the time that they are used."""
        place = {node: index for index, node in enumerate(ordered)}
        uses = [(value.node, len(ordered)) for value in block.results]
        for node in self.outline.within[block]:
            results = (value for inner in node.blocks for value in inner.results)
            user = place.get(block.member_for(node), -1)  # type: ignore[arg-type]
            uses += [(value.node, user) for value in (*node.inputs, *results) if value.variable]
        return {
            read
            for read, user in uses
            for write in self.outline.writers.after(read)
            if read in place and place.get(block.member_for(write), user) < user  # type: ignore[arg-type]
        }

    def _open_tapes(self, zones: Sequence[Zone]) -> None:
        self.flush()
        for zone in zones:
            self._tapes[zone.gradient] = unused("tape", self._tapes.values())
        tapes = (f"tf.GradientTape() as {self._tapes[zone.gradient]}" for zone in zones)
        self.say(f"with {', '.join(tapes)}:")
        self.depth += 1
        for zone in zones:
            tape, keys = self._tapes[zone.gradient], zone.gradient.attrs["keys"]
            if frozen := {
                k: k for k in keys if isinstance(k, str) and k not in self.places.trainable
            }:
                self.say(f"{tape}.watch({self.places.variables(frozen)})")
            for source in tensor_sources(zone.gradient):
                self.watchers.setdefault(source, []).append(tape)
                if source in self.codes:
                    self.watch(source)

    def _flags(self, node: Node) -> dict[str, Any]:
        found = self.shared.flags_of[node] if node.type == "Call" else flags_of(node, self.shared)
        return {
            name: Code(name) if name in self._passed_on else next(iter(values))
            for name, values in found.items()
            if len(values) < 2 and (values or name in self._passed_on)
        }

    def _write_op(self, node: Node) -> None:
        inputs = self.inputs(node)
        if is_plain_write(node):
            variables = [self.places.variable(name) for name in node.attrs["variables"]]
            text = spelling.spell_write(node.type, variables, inputs, node)
            self.shared.raw |= {node} if text.startswith("tf.raw_ops") else set()
            self.statement(node, text)
            return
        ports = [port for port in range(len(node.dtypes)) if self.outline.uses[Value(node, port)]]
        if node.type == "TensorArrayV3" and 0 in ports:
            raise spelling.refusal(node, "whose handle is passed on")
        code = spelling.spell(node, inputs, ports)
        self.shared.raw |= {node} if spelling.is_raw(code) else set()
        if flags := self._flags(node):
            code = Code(f"{code.text[:-1]}, training={literal(flags['training'])})")
        if node.type != "TensorArrayV3" and spelling.gives_a_sequence(node, code):
            self.define_all(node, code.text, self.used_by(node.inputs))
        else:  # Draws keep their order, and an activation ends its layer's line.
            is_last = node.type in op_types.ACTIVATIONS and node.inputs[0].node.type in (
                "Layer",
                "Call",
            )
            self.define(node, code, may_wait=not (is_last or is_draw(node)))

    def _write_layer(self, node: Node) -> None:
        layer: Layer = node.attrs["layer"]
        name = self.places.member(self.places.of_layer[layer].attribute, self.scope)
        x, *state = (format(code, "tensor") for code in self.inputs(node))
        if state:
            text = f"{name}({x}, [{', '.join(state)}])[1]"
            self.define_all(node, text, self.used_by(node.inputs), ["c", "h"])
            return
        flags = self._flags(node) or ({"training": False} if layer.kind == "BatchNorm" else {})
        may_wait = Value(node) in self.outline.activated or (
            layer.kind != "BatchNorm" and "self." not in x
        )
        self.define(node, Code(spell_call(name, x, **flags)), may_wait=may_wait)

    def _write_call(self, node: Node) -> None:
        name = self.places.member(node.attrs["block"].attribute, self.scope)
        method, block = self.shared.method_of[node], node.attrs["block"]
        if name.endswith("]"):
            self.flush()  # So that the calls of a list's blocks look alike.
        stem = (
            "x" if self.scope else identifier(f"{block.label}_output" if block.path else "outputs")
        )
        arguments = (code.as_result() for code in self.inputs(node))
        text = spell_call(name + f".{method}" * (method != "call"), *arguments, **self._flags(node))
        if node.dtypes[1:]:
            self.define_all(node, text, self.used_by(node.inputs), [stem] * len(node.dtypes))
        else:
            may_wait = Value(node) in self.outline.activated and not name.endswith("]")
            self.define(node, Code(text), stem, may_wait)

    def _write_gradient(self, node: Node) -> None:
        codes, count, given = self.inputs(node), node.attrs["targets"], node.attrs["given"]
        keys = [key for key in node.attrs["keys"] if not isinstance(key, str)]
        keys += [None] * (len(keys) < len(node.attrs["keys"]))
        targets, sources = _one_or_list(codes[:count]), _one_or_list(codes[given:])
        weights = [_one_or_list([c.as_tensor() for c in codes[count:given]])] * (given > count)
        text = spell_call(f"{self._tapes[node]}.gradient", targets, sources, *weights)
        used = self.used_by(node.inputs)
        if keys == [None]:
            if node.block and node.block.owner is None:  # Devices cannot meet inside a branch.
                text = f"faithful.pooled({text})"
            self.bind(Value(node), Code(text), used, "", False)
            return
        stems = [
            f"d_{code.text}" if code.text.isidentifier() else "slope" for code in codes[given:]
        ]
        self.release(used)
        names = [self.new_name([Value(node)], stem) for stem in stems]
        self.left[Value(node)] = -1  # Its items go by these names to the end.
        self.say(f"{', '.join(names)} = {text}")
        node.attrs["names"], self.codes[Value(node)] = (
            dict(zip(keys, names, strict=True)),
            Code(names[-1]),
        )

    def _write_item(self, node: Node) -> None:
        whole, key = node.inputs[0], node.attrs["key"]
        if isinstance(key, str):
            keys = self.places.in_order([k for k in whole.node.attrs["keys"] if isinstance(k, str)])
            self.define(node, Code(f"{self.code(whole):atom}[{keys.index(key)}]"))
        else:
            self.codes[Value(node)] = Code(whole.node.attrs["names"][key])
            self.watch(Value(node))

    def _write_part(self, node: Node) -> None:
        self.define(node, Code(f"{self.code(node.inputs[0]):atom}.{node.attrs['part']}"))

    def _write_variables(self, node: Node) -> None:
        self.define(node, Code(self.places.variables(node.attrs["members"])))

    def _write_list(self, node: Node) -> None:
        items = dict(zip(node.attrs["keys"], self.inputs(node), strict=True))
        self.define(node, Code(literal([items[key] for key in self.places.in_order(items)])))

    def _write_apply(self, node: Node) -> None:
        gradients, variables, *rest = self.inputs(node)
        optimizer = node.attrs["optimizer"]
        names = ["learning_rate"] * (optimizer.rate is None) + ["decay_var_list"]
        pairs = f"zip({gradients}, {variables}, strict=True)"
        method = f"{self.places.holders[optimizer]}.apply_gradients"
        self.statement(node, spell_call(method, pairs, **dict(zip(names, rest, strict=False))))

    def _write_average(self, node: Node) -> None:
        holder = self.places.holders[node.attrs["averages"]]
        self.statement(node, f"{holder}.apply({self.inputs(node)[0]})")

    def nested(self) -> "Method":
        """Returns the writer of a nested block, which leaves alone the names that are in use."""
        inner = Method(self.shared, self.outline, self.scope, self._passed_on, self.is_anonymous)
        kept = {
            name: held for name, held in self.holders.items() if any(self.left[v] for v in held)
        }
        inner.codes, inner.holders, inner._tapes = dict(self.codes), kept, self._tapes
        inner.left.update({value: -1 for held in kept.values() for value in held})
        return inner


def _one_or_list(codes: Sequence[Code]) -> str:
    return codes[0].text if len(codes) == 1 else literal(list(codes))
