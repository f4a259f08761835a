"""Writes the model's classes. Blocks that differ only in their settings share one."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from converters.generate.expressions import indented, literal, prose
from converters.generate.initializers import Initializers
from converters.generate.lifting import variable_type
from converters.generate.method_text import Flags, Outline, Shared
from converters.generate.modules import Member
from converters.generate.naming import class_name, hint_of, identifier, stem_of, unused
from converters.generate.program import Node, Value
from converters.generate.statements import Method, flags_of
from lockstep_common.errors import listing

_POSITIONAL = ("channels", "units", "filters", "kernel_size", "shape")
_DEFAULTS = {
    "strides": "1",
    "padding": "'valid'",
    "dilation_rate": "1",
    "depth_multiplier": "1",
    "use_bias": "True",
    "scale": "True",
    "center": "True",
    "fused": "None",
    "forget_bias": "1.0",
    "update_statistics": "True",
    "trainable": "True",
    "dtype": "'float32'",
    "kernel_initializer": '"glorot_uniform"',
    "bias_initializer": '"zeros"',
    "gamma_initializer": '"ones"',
}
_OWN_LAYERS = ("BatchNorm", "LSTMCell")
_RANDOM_INITIALIZER = re.compile(r"(keras\.initializers\.(?!Constant)(\w+)\([^()]*\))")
_FEWEST_IN_A_LOOP = 2
_TURN = re.compile(r"(\w+) = (self\.\w+)\[(\d+)\]((?:\.\w+)?\(.*)")


@dataclasses.dataclass
class _Construction:
    """The call that makes one member."""

    maker: str
    settings: dict[str, str]
    is_block: bool = False

    def spelled(self, values: Mapping[str, str]) -> str:
        given = {
            key: text for key, text in values.items() if self.is_block or _DEFAULTS.get(key) != text
        }
        size = [] if self.is_block else [given.pop(k) for k in ("channels", "rank") if k in given]
        is_layer = bool(size)
        words = [
            text if is_layer and key in _POSITIONAL else f"{key}={text}"
            for key, text in given.items()
        ]
        call = f"{self.maker}({', '.join(words)})"
        return f"faithful.built({', '.join([call, *size])})" if is_layer else call


class Classes:
    def __init__(
        self,
        shared: Shared,
        outlines: Sequence[Outline],
        initializers: Initializers,
        casts_inputs: bool,
    ) -> None:
        """`casts_inputs` is whether Keras may cast a block's inputs to float32."""
        self._shared, self._initializers, self._casts_inputs = shared, initializers, casts_inputs
        self._outline_of = {
            node: outline
            for outline in outlines
            for nodes in outline.within.values()
            for node in nodes
            if node.type == "Call"
        }
        self._made: dict[Member, _Construction] = {}
        self._names: set[str] = set()

    def write(self) -> list[str]:
        """Returns the lines of all classes, each after those that it uses."""
        root, lines = self._shared.places.root, []
        blocks = sorted((m for m in root.walk() if m.children or m is root), key=_height)
        for _, level in itertools.groupby(blocks, _height):
            groups: dict[Any, list[Member]] = collections.defaultdict(list)
            for block in level:
                parts = tuple(
                    (child.attribute[-1], (made := self._construction(child)).maker, *made.settings)
                    for child in block.children
                )
                groups[parts, tuple(self._variants(block))].append(block)
            for group in groups.values():
                lines += self._class(group)
        return _with_named_initializers(lines)

    def _variants(self, block: Member) -> list[tuple[str, ...]]:
        """Gives each call of a block its method. Returns the methods, without their names."""
        found: dict[tuple[str, ...], str] = {}
        for call in (call for call in block.calls if call in self._outline_of):
            flags: Flags = {}
            for node in self._outline_of[call].within[call.blocks[0]]:
                if _innermost_call(node) is call:
                    inner = self._shared.flags_of.get(node) or flags_of(node, self._shared)
                    for name in (name for name, values in inner.items() if len(values) < 2):
                        flags.setdefault(name, set()).update(inner[name])
            self._shared.flags_of[call] = dict(sorted(flags.items()))
            wish = "call" if call.inputs else "compute"
            name = unused("variant" if wish in found.values() else wish, found.values())
            text = tuple(self._method(call, "", is_anonymous=True))
            self._shared.method_of[call] = found.setdefault(text, name)
        return list(found)

    def _method(self, call: Node, name: str, is_anonymous: bool = False) -> list[str]:
        block, flags = call.blocks[0], self._shared.flags_of[call]
        passed = [flag for flag, values in flags.items() if len(values) < 2]
        scope = call.attrs["block"]
        method = Method(self._shared, self._outline_of[call], scope, passed, is_anonymous)
        is_named = len(block.params) > 1 or scope is self._shared.places.root
        names = [
            method.parameter(Value(param), _name_of(param.attrs["for"]) if is_named else "x")
            for param in block.params
        ]
        parameters = [f"{parameter}: tf.Tensor" for parameter in names]
        parameters += [f"{flag}: bool = {flag == 'update'}" for flag in passed]
        result = "tuple[tf.Tensor, ...]" if block.results[1:] else "tf.Tensor"
        body = rolled(method.write(block), scope)
        return [f"def {name}({', '.join(['self', *parameters])}) -> {result}:", *indented(body)]

    def _class(self, group: list[Member]) -> list[str]:
        first, is_root = group[0], group[0] is self._shared.places.root
        self._names.add(
            name := "Model" if is_root else unused_class(self._wish(group), self._names)
        )
        parameters: dict[tuple[Any, ...], str] = {}
        attributes: dict[str, list[str]] = collections.defaultdict(list)
        for index, child in enumerate(first.children):
            values = {}
            for key in self._made[child].settings:
                column = tuple(self._made[m.children[index]].settings[key] for m in group)
                # An initializer that serves two layers gives both the same values.
                column += (
                    (str(index), key) if any("initializers." in text for text in column) else ()
                )
                if len(set(column[: len(group)])) > 1 and column not in parameters:
                    label = child.attribute[-1].partition("[")[0]
                    wish = f"{label}_{key}" if key in parameters.values() else key
                    parameters[column] = unused(wish, parameters.values())
                values[key] = parameters.get(column, column[0])
            attributes[child.attribute[-1].replace("[", " ").split()[0]].append(
                self._made[child].spelled(values)
            )
        for index, member in enumerate(group):
            settings = {key: column[index] for column, key in parameters.items()}
            self._made[member] = _Construction(name, settings, is_block=True)
        declared = [f"{key}: {_type_of(column)}" for column, key in parameters.items()]
        lists = {
            c.attribute[-1].partition("[")[0] for c in first.children if "[" in c.attribute[-1]
        }
        init = [f"super().__init__({'' if self._casts_inputs else 'autocast=False'})"]
        init += [
            f"self.{key} = {_listed(made) if key in lists else made[0]}"
            for key, made in attributes.items()
        ]
        init += ["self.built = True"] * (self._shared.places.keras == 3)  # Or it warns.
        scopes = listing((prose("/".join(member.path)) for member in group), 1)
        about = "The network." if is_root else f"TF1's scope{'s' * bool(group[1:])} {scopes}."
        body = [f'"""{about}"""', "", f"def __init__({', '.join(['self', *declared])}) -> None:"]
        body += indented(init)
        calls = [call for call in first.calls if call in self._outline_of]
        by_name = {self._shared.method_of[call]: call for call in reversed(calls)}
        for method in sorted(by_name):
            body += ["", *self._method(by_name[method], method)]
        return [
            f"class {name}({'keras.Model' if is_root else 'keras.layers.Layer'}):",
            *indented(body),
            "",
            "",
        ]

    def _wish(self, group: list[Member]) -> str:
        children = group[0].children
        if len(children) <= 2 and all(child.layer for child in children):
            kinds = [
                re.sub(r"Batch|Layer|alization|\dD", "", c.layer.kind) for c in children if c.layer
            ]
            if len(set(kinds)) == 2:
                return "".join(kinds)
        stems = collections.Counter(stem_of(identifier(member.label, "block")) for member in group)
        return class_name(stems.most_common(1)[0][0])

    def _construction(self, member: Member) -> _Construction:
        if member not in self._made:
            self._made[member] = self._layer(member) if member.layer else self._weight(member)
        return self._made[member]

    def _initializer(self, variable: str, is_bias: bool = False) -> str:
        return self._initializers.spell(variable, self._shared.constants, is_bias)

    def _weight(self, member: Member) -> _Construction:
        name, places = member.variable or "", self._shared.places
        dtype, shape = variable_type(places.graph.nodes[name])
        settings = {"shape": repr(shape), "initializer": self._initializer(name)}
        settings |= {"dtype": repr(dtype), "trainable": repr(name in places.trainable)}
        return _Construction("self.add_weight", {"name": repr(member.attribute[-1]), **settings})

    def _layer(self, member: Member) -> _Construction:
        layer, places = member.layer, self._shared.places
        assert layer is not None
        first = next(iter(layer.variables.values()))
        is_convolution = "kernel_size" in layer.settings
        rank = layer.rank or (len(variable_type(places.graph.nodes[first])[1]) * is_convolution)
        settings = {
            "channels": layer.channels,
            **({"rank": rank} if rank else {}),
            **layer.settings,
        }
        if layer.kind == "BatchNorm":
            settings |= {
                "fused": layer.settings.get("fused"),
                "update_statistics": layer.updates != {False},
            }
        has_weights = any(key in layer.variables for key in ("kernel", "gamma", "beta"))
        settings["trainable"] = first in places.trainable or not has_weights
        settings["dtype"] = variable_type(places.graph.nodes[first])[0]
        spelled = {key: literal(value) for key, value in settings.items()}
        for attribute in (key for key in ("kernel", "bias", "gamma") if key in layer.variables):
            key = (
                "depthwise"
                if (layer.kind, attribute) == ("DepthwiseConv2D", "kernel")
                else attribute
            )
            if (layer.kind, key) != ("LSTMCell", "bias"):
                spelled[f"{key}_initializer"] = self._initializer(
                    layer.variables[attribute], key == "bias"
                )
        home = "faithful" if layer.kind in _OWN_LAYERS else "keras.layers"
        return _Construction(f"{home}.{layer.kind}", spelled)


def _with_named_initializers(lines: list[str]) -> list[str]:
    """Writes a random initializer that several layers have once, as a function."""
    text, functions = "\n".join(lines), dict[str, str]()
    for (call, kind), count in collections.Counter(_RANDOM_INITIALIZER.findall(text)).items():
        if count > 1:
            functions[name := unused(identifier(kind), functions)] = call
            text = text.replace(call, f"{name}()")
    return [
        *(f"def {name}() -> Any:\n    return {call}\n\n" for name, call in functions.items()),
        text,
    ]


def unused_class(name: str, taken: set[str]) -> str:
    return next(
        n
        for n in (f"{name}{count if count > 1 else ''}" for count in itertools.count(1))
        if n not in taken
    )


def rolled(lines: Sequence[str], scope: Member) -> list[str]:
    """Turns like calls of a list's blocks, one after the other, into a loop."""
    if (turn := _TURN.fullmatch(f"x = {lines[-1].removeprefix('return ')}")) and lines[1:]:
        unreturned = [*lines[:-1], turn[0]]
        if len(shorter := list(_loops(unreturned, scope))) < len(lines) and shorter[-1] != turn[0]:
            return [*shorter, "return x"]
    return list(_loops(lines, scope))


def _loops(lines: Sequence[str], scope: Member) -> Iterator[str]:
    def run_of(item: tuple[int, str]) -> object:
        turn = _TURN.fullmatch(item[1])
        return (turn[1], turn[2], int(turn[3]) - item[0], turn[4]) if turn else item[0]

    for _, items in itertools.groupby(enumerate(lines), run_of):
        run = [line for _, line in items]
        first = _TURN.fullmatch(run[0])
        if (
            first is None
            or len(run) < _FEWEST_IN_A_LOOP
            or re.search(r"\bblock\b", " ".join(lines))
        ):
            yield from run
            continue
        start, name = int(first[3]), first[2].removeprefix("self.")
        length = sum(child.attribute[-1].startswith(f"{name}[") for child in scope.children)
        end = "" if start + len(run) == length else start + len(run)
        yield f"for block in {first[2]}{f'[{start or str()}:{end}]' if start or end else ''}:"
        yield f"    {first[1]} = block{first[4]}"


def _listed(constructions: list[str]) -> str:
    runs = [(text, len(list(run))) for text, run in itertools.groupby(constructions)]
    if len(runs) == 1:
        return f"[{runs[0][0]} for _ in range({runs[0][1]})]"
    parts = (text if count == 1 else f"*({text} for _ in range({count}))" for text, count in runs)
    return f"[{', '.join(parts)}]"


def _height(member: Member) -> int:
    return 1 + max(map(_height, member.children), default=0)


def _innermost_call(node: Node) -> Node | None:
    owner = node.block.owner if node.block else None
    return owner if owner is None or owner.type == "Call" else _innermost_call(owner)


def _name_of(value: Value) -> str:
    node = value.node
    if node.type == "Param":
        return _name_of(node.attrs["for"]) if "for" in node.attrs else "x"
    return node.hints.get(value.port) or (hint_of(node.name) if node.type == "Input" else "") or "x"


def _type_of(column: Sequence[str]) -> str:
    kinds = {"int": r"-?\d+", "float": r"-?[\d.e-]+", "bool": "True|False", "str": r"['\"].*"}
    fitting = (k for k, form in kinds.items() if all(re.fullmatch(form, text) for text in column))
    return next(fitting, "Any")
