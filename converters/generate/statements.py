"""Writes the nodes of one method as Python statements."""

import collections
import dataclasses
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from converters.generate import spelling
from converters.generate.expressions import Code, Constants, indented, literal, spell_call
from converters.generate.layers import Layer
from converters.generate.modules import Member
from converters.generate.naming import identifier, unused
from converters.generate.places import Places
from converters.generate.program import LEAVES, Block, Function, Node, Unfit, Value, is_draw
from converters.generate.schedule import Writers, in_order, is_plain_write
from converters.generate.tapes import Zone, tensor_sources, zones_of
from converters.graphs import op_types

_LONGEST_INLINED = 64
_MOST_UNPACKED = 6
_STEMS = {
    "Gradient": "gradients",
    "Variables": "weights",
    "Each": "gradients",
    "List": "gradients",
    "Item": "gradient",
    "Shape": "shape",
    "SoftmaxCrossEntropyWithLogits": "errors",
    "SparseSoftmaxCrossEntropyWithLogits": "errors",
    **dict.fromkeys(op_types.DRAWS, "noise"),
    **dict.fromkeys(("TensorArrayV3", "TensorArrayWriteV3", "TensorArrayScatterV3"), "array"),
}
Flags = dict[str, set[bool]]
"""The values that the layers inside a block's call get for `training` and `update`."""


@dataclasses.dataclass
class Shared:
    """What all methods of one port are written with."""

    places: Places
    constants: Constants
    pins_shapes: bool
    method_of: dict[Node, str] = dataclasses.field(default_factory=dict)
    """The method that each `Call` node stands for."""
    flags_of: dict[Node, Flags] = dataclasses.field(default_factory=dict)
    raw: set[Node] = dataclasses.field(default_factory=set)
    """The ops that are spelled through `tf.raw_ops`."""


class Outline:
    """Which nodes each block of a function holds, at any depth."""

    def __init__(self, function: Function) -> None:
        nodes = function.body.nodes()
        self.writers, self.uses = Writers(nodes), function.body.uses()
        self.within: dict[Block, list[Node]] = collections.defaultdict(list)
        self.activated = {node.inputs[0] for node in nodes if node.type in op_types.ACTIVATIONS}
        for node in nodes:
            block = node.block
            while block is not None:
                self.within[block].append(node)
                block = block.owner.block if block.owner else None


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


class Method:
    """Writes one method. With `is_anonymous`, equal computations give equal text."""

    def __init__(
        self,
        shared: Shared,
        outline: Outline,
        scope: Member | None = None,
        passed_on: Iterable[str] = (),
        is_anonymous: bool = False,
    ) -> None:
        self._shared, self._places, self._outline = shared, shared.places, outline
        self._scope, self._passed_on, self._is_anonymous = scope, set(passed_on), is_anonymous
        self._lines: list[str] = []
        self._depth = 0
        self._codes: dict[Value, Code] = {}
        self._pending: dict[Value, list[Value]] = {}
        """The expressions that wait for their one user, and the values that they use."""
        self._left = collections.Counter[Value]()
        self._holders: dict[str, set[Value]] = {}
        """The values that each name in use stands for."""
        self._tapes: dict[Node, str] = {}
        self._watchers: dict[Value, list[str]] = {}
        self._watched: set[Value] = set()

    def parameter(self, value: Value, wish: str) -> str:
        name = self._name([value], wish)
        self._codes[value] = Code(name)
        return name

    def write(self, block: Block, returned: Callable[[list[str]], str] = ", ".join) -> list[str]:
        """Returns the body, which ends by returning the block's results."""
        self._run(block)
        results = [self._code(value).as_result() for value in block.results]
        last = re.fullmatch(r"(\w+(?:, \w+)*) = (.*)", self._lines[-1] if self._lines else "")
        if last and returned(results) == last[1]:
            return [*self._lines[:-1], f"return {last[2]}"]
        return [*self._lines, f"return {returned(results)}"]

    def _run(self, block: Block) -> None:
        nodes = self._outline.within[block]
        ordered = in_order(block, nodes, self._outline.writers)
        stale = self._stale_reads(block, ordered)
        zones, opened = zones_of(block, ordered, stale), list[list[Zone]]()
        self._watched |= {v for zone in zones for v in tensor_sources(zone.gradient)}
        for index, node in enumerate(ordered):
            starting = [zone for zone in zones if zone.start == index]
            for end in dict.fromkeys(zone.end for zone in starting):
                opened.append([zone for zone in starting if zone.end == end])
                self._open_tapes(opened[-1])
            if node in stale:
                self._define(node, Code(self._code(Value(node)).as_result()), "before", False)
            elif node.type not in LEAVES:
                getattr(self, f"_write_{node.type.lower()}", self._write_op)(node)
            while opened and opened[-1][0].end == index:
                self._flush()
                self._depth -= 1
                opened.pop()

    def _stale_reads(self, block: Block, ordered: list[Node]) -> set[Node]:
        """Returns the reads whose variable has changed by the time that they are used."""
        place = {node: index for index, node in enumerate(ordered)}
        uses = [(value.node, len(ordered)) for value in block.results]
        for node in self._outline.within[block]:
            results = (value for inner in node.blocks for value in inner.results)
            user = place.get(block.member_for(node), -1)  # type: ignore[arg-type]
            uses += [(value.node, user) for value in (*node.inputs, *results) if value.variable]
        return {
            read
            for read, user in uses
            for write in self._outline.writers.after(read)
            if read in place and place.get(block.member_for(write), user) < user  # type: ignore[arg-type]
        }

    def _code(self, value: Value) -> Code:
        if value in self._codes:
            return self._codes[value]
        if value.array is not None:
            return self._shared.constants.spell(value.array, value.node.name)
        if value.variable:
            return Code(self._places.variable(value.variable, self._scope), is_variable=True)
        raise Unfit(f"{value.node.name or value.node.type} is used outside its branch or loop")

    def _inputs(self, node: Node) -> list[Code]:
        return [self._code(value) for value in node.inputs]

    def _say(self, line: str) -> None:
        self._lines.append("    " * self._depth + line)

    def _used_by(self, values: Iterable[Value]) -> list[Value]:
        """Takes waiting expressions in, and returns the named values that all of it uses."""
        return [used for value in values for used in self._pending.pop(value, [value])]

    def _release(self, values: Iterable[Value]) -> None:
        for value in values:
            self._left[value] -= 1

    def _name(self, values: Sequence[Value], wish: str) -> str:
        """Returns a name that no value which is still needed has."""
        self._holders = {
            name: held for name, held in self._holders.items() if any(self._left[v] for v in held)
        }
        name = unused("x" if self._is_anonymous else wish, self._holders)
        self._holders[name] = set(values)
        for value in values:
            self._left[value] = self._outline.uses[value]
        return name

    def _wish(self, value: Value, stem: str = "") -> str:
        node = value.node
        plain = "count" if value.shape == () and "int" in value.dtype else "x"
        plain = "mask" if value.dtype == "bool" else plain
        own = node.attrs.get("stem") or _STEMS.get(node.type)
        return node.hints.get(value.port) or stem or (own if own not in (None, "x") else plain)

    def _define(self, node: Node, code: Code, stem: str = "", may_wait: bool = True) -> None:
        """Gives a node with one result its expression."""
        value = Value(node, node.type == "TensorArrayV3")
        self._bind(value, code, self._used_by(node.inputs), stem, may_wait)

    def _bind(self, value: Value, code: Code, used: list[Value], stem: str, may_wait: bool) -> None:
        is_named = value.port in value.node.hints and not self._is_anonymous
        is_short = len(code.text) <= _LONGEST_INLINED and self._outline.uses[value] == 1
        self._codes[value], self._pending[value] = code, used
        if not (may_wait and is_short) or is_named or value in self._watched:
            self._assign(value, stem)

    def _assign(self, value: Value, stem: str = "") -> None:
        self._release(self._pending.pop(value))
        code = self._codes[value].as_tensor() if value in self._watched else self._codes[value]
        name = self._name([value], self._wish(value, stem))
        if name != code.text:
            self._say(f"{name} = {code.text}")
        self._codes[value] = Code(name, converter=code.converter)
        self._watch(value)

    def _define_all(
        self, node: Node, text: str, used: list[Value], stems: Sequence[str] = ()
    ) -> None:
        """Gives a node the expression for the sequence of its results."""
        values = [Value(node, port) for port in range(len(node.dtypes))]
        needed = [value for value in values if self._outline.uses[value]]
        if len(needed) == 1 and not stems:
            self._bind(needed[0], Code(f"{text}[{needed[0].port}]"), used, "", True)
            return
        self._release(used)
        if len(values) > _MOST_UNPACKED and not stems:
            target = self._name(needed, "parts")
            self._codes |= {value: Code(f"{target}[{value.port}]") for value in needed}
        else:
            for value in needed:
                stem = stems[value.port] if stems else "part"
                self._codes[value] = Code(self._name([value], self._wish(value, stem)))
            names = [self._codes[value].text if value in needed else "_" for value in values]
            target = ", ".join(names) + "," * (len(names) == 1)
        self._say(f"{target} = {text}" if needed else text)
        for value in needed:
            self._watch(value)

    def _statement(self, node: Node, *lines: str) -> None:
        """Writes a node that changes variables, after whatever still has to read them."""
        used = self._used_by(node.inputs)
        self._flush()
        for line in lines:
            self._say(line)
        self._release(used)

    def _flush(self) -> None:
        for value in list(self._pending):
            self._assign(value)

    def _open_tapes(self, zones: Sequence[Zone]) -> None:
        self._flush()
        for zone in zones:
            self._tapes[zone.gradient] = unused("tape", self._tapes.values())
        tapes = (f"tf.GradientTape() as {self._tapes[zone.gradient]}" for zone in zones)
        self._say(f"with {', '.join(tapes)}:")
        self._depth += 1
        for zone in zones:
            tape, keys = self._tapes[zone.gradient], zone.gradient.attrs["keys"]
            if frozen := {
                k: k for k in keys if isinstance(k, str) and k not in self._places.trainable
            }:
                self._say(f"{tape}.watch({self._places.variables(frozen)})")
            for source in tensor_sources(zone.gradient):
                self._watchers.setdefault(source, []).append(tape)
                if source in self._codes:
                    self._watch(source)

    def _watch(self, value: Value) -> None:
        for tape in self._watchers.pop(value, ()):
            self._say(f"{tape}.watch({self._codes[value]})")

    def _flags(self, node: Node) -> dict[str, Any]:
        found = self._shared.flags_of[node] if node.type == "Call" else flags_of(node, self._shared)
        return {
            name: Code(name) if name in self._passed_on else next(iter(values))
            for name, values in found.items()
            if len(values) < 2 and (values or name in self._passed_on)
        }

    def _write_op(self, node: Node) -> None:
        inputs = self._inputs(node)
        if is_plain_write(node):
            variables = [self._places.variable(name) for name in node.attrs["variables"]]
            text = spelling.spell_write(node.type, variables, inputs, node)
            self._shared.raw |= {node} if text.startswith("tf.raw_ops") else set()
            self._statement(node, text)
            return
        ports = [port for port in range(len(node.dtypes)) if self._outline.uses[Value(node, port)]]
        if node.type == "TensorArrayV3" and 0 in ports:
            raise spelling.refusal(node, "whose handle is passed on")
        code = spelling.spell(node, inputs, ports)
        self._shared.raw |= {node} if spelling.is_raw(code) else set()
        if flags := self._flags(node):
            code = Code(f"{code.text[:-1]}, training={literal(flags['training'])})")
        if node.type != "TensorArrayV3" and spelling.gives_a_sequence(node, code):
            self._define_all(node, code.text, self._used_by(node.inputs))
        else:  # Draws keep their order, and an activation ends its layer's line.
            is_last = node.type in op_types.ACTIVATIONS and node.inputs[0].node.type in (
                "Layer",
                "Call",
            )
            self._define(node, code, may_wait=not (is_last or is_draw(node)))

    def _write_layer(self, node: Node) -> None:
        layer: Layer = node.attrs["layer"]
        name = self._places.member(self._places.of_layer[layer].attribute, self._scope)
        x, *state = (format(code, "tensor") for code in self._inputs(node))
        if state:
            text = f"{name}({x}, [{', '.join(state)}])[1]"
            self._define_all(node, text, self._used_by(node.inputs), ["c", "h"])
            return
        flags = self._flags(node) or ({"training": False} if layer.kind == "BatchNorm" else {})
        may_wait = Value(node) in self._outline.activated or (
            layer.kind != "BatchNorm" and "self." not in x
        )
        self._define(node, Code(spell_call(name, x, **flags)), may_wait=may_wait)

    def _write_call(self, node: Node) -> None:
        name = self._places.member(node.attrs["block"].attribute, self._scope)
        method, block = self._shared.method_of[node], node.attrs["block"]
        if name.endswith("]"):
            self._flush()  # So that the calls of a list's blocks look alike.
        stem = (
            "x" if self._scope else identifier(f"{block.label}_output" if block.path else "outputs")
        )
        arguments = (code.as_result() for code in self._inputs(node))
        text = spell_call(name + f".{method}" * (method != "call"), *arguments, **self._flags(node))
        if node.dtypes[1:]:
            self._define_all(node, text, self._used_by(node.inputs), [stem] * len(node.dtypes))
        else:
            may_wait = Value(node) in self._outline.activated and not name.endswith("]")
            self._define(node, Code(text), stem, may_wait)

    def _write_gradient(self, node: Node) -> None:
        codes, count, given = self._inputs(node), node.attrs["targets"], node.attrs["given"]
        keys = [key for key in node.attrs["keys"] if not isinstance(key, str)]
        keys += [None] * (len(keys) < len(node.attrs["keys"]))
        targets, sources = _one_or_list(codes[:count]), _one_or_list(codes[given:])
        weights = [_one_or_list([c.as_tensor() for c in codes[count:given]])] * (given > count)
        text = spell_call(f"{self._tapes[node]}.gradient", targets, sources, *weights)
        used = self._used_by(node.inputs)
        if keys == [None]:
            self._bind(Value(node), Code(text), used, "", False)
            return
        stems = [
            f"d_{code.text}" if code.text.isidentifier() else "slope" for code in codes[given:]
        ]
        self._release(used)
        names = [self._name([Value(node)], stem) for stem in stems]
        self._left[Value(node)] = -1  # Its items go by these names to the end.
        self._say(f"{', '.join(names)} = {text}")
        node.attrs["names"], self._codes[Value(node)] = (
            dict(zip(keys, names, strict=True)),
            Code(names[-1]),
        )

    def _write_item(self, node: Node) -> None:
        whole, key = node.inputs[0], node.attrs["key"]
        if isinstance(key, str):
            keys = self._places.in_order(
                [k for k in whole.node.attrs["keys"] if isinstance(k, str)]
            )
            self._define(node, Code(f"{self._code(whole):atom}[{keys.index(key)}]"))
        else:
            self._codes[Value(node)] = Code(whole.node.attrs["names"][key])
            self._watch(Value(node))

    def _write_part(self, node: Node) -> None:
        self._define(node, Code(f"{self._code(node.inputs[0]):atom}.{node.attrs['part']}"))

    def _write_variables(self, node: Node) -> None:
        self._define(node, Code(self._places.variables(node.attrs["members"])))

    def _write_list(self, node: Node) -> None:
        items = dict(zip(node.attrs["keys"], self._inputs(node), strict=True))
        self._define(node, Code(literal([items[key] for key in self._places.in_order(items)])))

    def _write_each(self, node: Node) -> None:
        header, (element,) = self._turn(node)
        stem = "gradients" if any(v.node.type != "Variables" for v in node.inputs) else "terms"
        self._define(node, Code(f"[{element} {header}]"), stem)

    def _write_for(self, node: Node) -> None:
        header, (variable, value) = self._turn(node)
        write = spelling.spell_write(node.attrs["write"], [variable.text], [value], node)
        self._statement(node, f"{header}:", f"    {write}")

    def _turn(self, node: Node) -> tuple[str, list[Code]]:
        """Returns the `for` clause over a node's lists, and the results of one turn."""
        block = node.blocks[0]
        self._flush_all_but(node.inputs)
        for param, given in zip(block.params, node.inputs, strict=True):
            self.parameter(Value(param), "w" if given.node.type == "Variables" else "g")

        def spelled(value: Value) -> Code:
            if value.node.block is not block or value in self._codes:
                return self._code(value)
            return spelling.spell(value.node, [*map(spelled, value.node.inputs)], [0])

        lists = [code.text for code in self._inputs(node)]
        source = f"zip({', '.join(lists)}, strict=True)" if lists[1:] else lists[0]
        names = ", ".join(self._codes[Value(param)].text for param in block.params)
        if names == "w" and source.startswith("[w for w in "):
            source = source.removeprefix("[w for w in ")[:-1] if node.type == "Each" else source
        results = [*map(spelled, block.results)]
        for param in block.params:
            self._left[Value(param)] = 0
        return f"for {names} in {source}", results

    def _write_apply(self, node: Node) -> None:
        gradients, variables, *rest = self._inputs(node)
        optimizer = node.attrs["optimizer"]
        names = ["learning_rate"] * (optimizer.rate is None) + ["decay_var_list"]
        pairs = f"zip({gradients}, {variables}, strict=True)"
        method = f"{self._places.holders[optimizer]}.apply_gradients"
        self._statement(node, spell_call(method, pairs, **dict(zip(names, rest, strict=False))))

    def _write_average(self, node: Node) -> None:
        holder = self._places.holders[node.attrs["averages"]]
        self._statement(node, f"{holder}.apply({self._inputs(node)[0]})")

    def _write_cond(self, node: Node) -> None:
        self._flush_all_but(node.inputs)
        otherwise, then = node.blocks
        branches = [self._function(then, "if_true"), self._function(otherwise, "if_false")]
        text = spell_call("tf.cond", f"{self._code(node.inputs[0]):tensor}", *branches)
        used = [*self._used_by(node.inputs), *self._used_inside(node)]
        if len(node.dtypes) == 1:
            self._bind(Value(node), Code(text), used, "", False)
        else:
            self._define_all(node, text, used, ["x"] * len(node.dtypes))

    def _write_loop(self, node: Node) -> None:
        self._flush_all_but(node.inputs)
        stems = [self._carried_name(value) for value in node.inputs]
        functions = [
            self._function(b, n, stems)
            for b, n in zip(node.blocks, ("goes_on", "turn"), strict=True)
        ]
        firsts = [code.as_result() for code in self._inputs(node)]
        arguments = [*functions, f"[{', '.join(self._pinned(node, firsts))}]"]
        shapes = [None if _is_array(v) else node.shapes[i] for i, v in enumerate(node.inputs)]
        pairs = zip(node.inputs, shapes, strict=True)
        if self._shared.pins_shapes or any(v.shape != s and not _is_array(v) for v, s in pairs):
            invariants = (
                f"tf.TensorShape({shape if shape is None else list(shape)})" for shape in shapes
            )
            arguments.append(f"shape_invariants=[{', '.join(invariants)}]")
        if any(map(is_draw, self._outline.within[node.blocks[1]])):
            arguments.append("parallel_iterations=1")  # Turns that overlap draw in any order.
        used = [*self._used_by(node.inputs), *self._used_inside(node)]
        self._define_all(node, spell_call("tf.while_loop", *arguments), used, stems)

    def _write_unrolled(self, node: Node) -> None:
        self._flush_all_but(node.inputs)
        block, count, codes = node.blocks[0], node.attrs["sequences"], self._inputs(node)
        states, used = block.params[count:], self._used_by(node.inputs)
        names = []
        for port in range(len(node.dtypes)):
            wish = states[port].hints.get(0, "state") if states[port:] else "outputs"
            names.append(self._name([Value(node, port)], wish))
            self._left[Value(node, port)] += 1
            self._codes[Value(node, port)] = Code(names[-1])
            self._say(f"{names[-1]} = {codes[count + port].as_result() if states[port:] else '[]'}")
        inner = self._inner()
        elements = [inner.parameter(Value(param), "x") for param in block.params[:count]]
        for param, name in zip(states, names, strict=False):
            inner._holders[name], inner._codes[Value(param)] = {Value(param)}, Code(name)
            inner._left[Value(param)] = self._outline.uses[Value(param)]
        inner._run(block)
        results = [inner._code(value).as_result() for value in block.results]
        lines = inner._lines + [f"{names[-1]}.append({results[-1]})"] * (len(names) > len(states))
        if moves := [
            pair for pair in zip(names[: len(states)], results, strict=False) if len({*pair}) > 1
        ]:
            lines.append(" = ".join(", ".join(side) for side in zip(*moves, strict=True)))
        lists = ", ".join(code.text for code in codes[:count])
        self._say(
            f"for {', '.join(elements)} in {f'zip({lists}, strict=True)' if count > 1 else lists}:"
        )
        for line in indented(lines):
            self._say(line)
        self._release(
            [*used, *self._used_inside(node), *(Value(node, p) for p in range(len(names)))]
        )

    def _inner(self) -> "Method":
        """Returns the writer of a nested block, which leaves alone the names that are in use."""
        inner = Method(
            self._shared, self._outline, self._scope, self._passed_on, self._is_anonymous
        )
        kept = {
            name: held for name, held in self._holders.items() if any(self._left[v] for v in held)
        }
        inner._codes, inner._holders, inner._tapes = dict(self._codes), kept, self._tapes
        inner._left.update({value: -1 for held in kept.values() for value in held})
        return inner

    def _pinned(self, loop: Node, texts: list[str]) -> list[str]:
        if not self._shared.pins_shapes:
            return texts
        return [
            text if shape is None or _is_array(first) else f"tf.ensure_shape({text}, {list(shape)})"
            for text, first, shape in zip(texts, loop.inputs, loop.shapes, strict=True)
        ]

    def _carried_name(self, first: Value) -> str:
        is_counter = first.shape == () and "int" in first.dtype
        return "array" if _is_array(first) else "index" if is_counter else "state"

    def _flush_all_but(self, values: Sequence[Value]) -> None:
        for value in [value for value in self._pending if value not in values]:
            self._assign(value)

    def _used_inside(self, node: Node) -> list[Value]:
        inner = [other for block in node.blocks for other in self._outline.within[block]]
        results = (v for owner in (node, *inner) for block in owner.blocks for v in block.results)
        used = [*(value for other in inner for value in other.inputs), *results]
        own = set(inner)
        return [value for value in used if value.node not in own and value.node.block is node.block]

    def _function(self, block: Block, wish: str, stems: Sequence[str] = ()) -> str:
        """Writes a branch or a part of a loop, and returns its name or a lambda."""
        inner, names = self._inner(), []
        for param, stem in zip(block.params, stems, strict=True):
            names.append(inner.parameter(Value(param), stem))
            inner._left[Value(param)] += 1
        inner._release(map(Value, block.params))
        owner, is_turn = block.owner, wish == "turn"
        assert owner is not None

        def returned(results: list[str]) -> str:
            if is_turn:
                return f"[{', '.join(self._pinned(owner, results))}]"
            return ", ".join(results) or "None"

        lines = inner.write(block, returned)
        if len(lines) == 1 and len(lines[0]) <= _LONGEST_INLINED:
            count = max(
                (p + 1 for p, n in enumerate(block.params) if self._outline.uses[Value(n)]),
                default=0,
            )
            names[count:] = ["*_"] * bool(names[count:])
            return f"lambda {', '.join(names)}: ({lines[0].removeprefix('return ')})"
        self._holders[name := unused(wish, self._holders)] = {held := Value(owner, -1)}
        self._left[held] = -1
        header = f"def {name}({', '.join(f'{n}: Any' for n in names)}) -> Any:"
        for line in (header, *indented(lines)):
            self._say(line)
        return name


def _one_or_list(codes: Sequence[Code]) -> str:
    return codes[0].text if len(codes) == 1 else literal(list(codes))


def _is_array(value: Value) -> bool:
    """Returns whether a value is a `TensorArray`."""
    node = value.node
    if node.type == "Param" and node.block and node.block.owner:
        return _is_array(node.block.owner.inputs[node.block.params.index(node)])
    if node.type in ("Loop", "Cond"):
        return _is_array(
            (node.inputs if node.type == "Loop" else node.blocks[0].results)[value.port]
        )
    return (node.attrs.get("stem") or _STEMS.get(node.type)) == "array"
