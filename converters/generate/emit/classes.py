"""Writes the model's classes. Blocks that differ only in their settings share one."""

import collections
import itertools
import re
from collections.abc import Mapping, Sequence

from converters.generate.emit.constructions import Construction, Constructions
from converters.generate.emit.expressions import Code, indented, literal, prose
from converters.generate.emit.method_text import Flags, Outline, Shared
from converters.generate.emit.statements import Method, flags_of
from converters.generate.initializers import Initializers
from converters.generate.ir.nodes import BlockCall
from converters.generate.ir.state import Member
from converters.generate.ir.structure import Function, Input, Node, Param, Value
from converters.generate.naming import class_name, hint_of, identifier, stem_of, unused
from lockstep_common.errors import listing


class Classes:
    def __init__(
        self,
        shared: Shared,
        outlines: Mapping[Function, Outline],
        initializers: Initializers,
        casts_inputs: bool,
    ) -> None:
        """`casts_inputs` is whether Keras may cast a block's inputs to float32."""
        self._shared, self._root, self._casts_inputs = shared, shared.places.root, casts_inputs
        self._constructions = Constructions(shared, initializers)
        self._made = self._constructions.of_member
        self._calls: dict[Member, dict[BlockCall, Outline]] = collections.defaultdict(dict)
        for outline in outlines.values():
            calls = (node for node in outline.nodes if isinstance(node, BlockCall))
            for call in sorted(calls, key=lambda call: call.order):
                self._calls[call.member][call] = outline
        self._names: set[str] = set()

    def write(self) -> list[str]:
        """Returns the lines of all classes, each after those that it uses."""
        lines = self._constructions.initializer_functions()
        blocks = sorted(
            (m for m in self._root.walk() if m.children or m is self._root), key=_height
        )
        for _, level in itertools.groupby(blocks, _height):
            groups = collections.defaultdict(list)
            for block in level:
                parts = tuple(
                    (
                        child.attribute,
                        child.index,
                        self._made[child].maker,
                        *self._made[child].settings,
                    )
                    for child in block.children
                )
                groups[parts, self._name_methods(block)].append(block)
            for group in groups.values():
                lines += self._class(group)
        return lines

    def _name_methods(self, block: Member) -> tuple[object, ...]:
        """Gives the calls of a block that compute the same one method. Returns those methods."""
        names: dict[tuple[str, ...], str] = {}
        for call, outline in self._calls[block].items():
            flags: Flags = {}
            for node in outline.within[call.blocks[0]]:
                if _innermost_call(node) is call:
                    for name, values in flags_of(node, self._shared).items():
                        if len(values) < 2:
                            flags.setdefault(name, set()).update(values)
            self._shared.flags_of[call] = dict(sorted(flags.items()))
            name = "call" if call.inputs else "compute"
            if name in names.values():
                name = unused(f"{name}_for_{outline.name}", names.values())
            anonymous = tuple(self._method(call, "", is_anonymous=True))
            self._shared.method_of[call] = names.setdefault(anonymous, name)
        return tuple(names.items())

    def _method(self, call: BlockCall, name: str, is_anonymous: bool = False) -> list[str]:
        block, outline = call.blocks[0], self._calls[call.member][call]
        passed = [flag for flag, values in self._shared.flags_of[call].items() if len(values) < 2]
        method = Method(self._shared, outline, call.member, passed, is_anonymous)
        is_named = len(block.params) > 1 or call.member is self._root
        parameters = ["self"]
        for param in block.params:
            parameter = method.parameter(param.value, _name_of(param.value) if is_named else "x")
            parameters.append(f"{parameter}: tf.Tensor")
        parameters += [f"{flag}: bool = {flag == 'update'}" for flag in passed]
        result = "tuple[tf.Tensor, ...]" if block.results[1:] else "tf.Tensor"
        return [f"def {name}({', '.join(parameters)}) -> {result}:", *indented(method.write(block))]

    def _class(self, group: list[Member]) -> list[str]:
        first, is_root = group[0], group[0] is self._root
        name = "Model" if is_root else self._class_name(group)
        scopes = listing((prose("/".join(member.scope)) for member in group), 1)
        about = (
            "The network." if is_root else f"TF1's {'scopes' if group[1:] else 'scope'} {scopes}."
        )
        body = [f'"""{about}"""', "", *self._constructor(name, group)]
        by_name = {self._shared.method_of[call]: call for call in reversed(self._calls[first])}
        for method in sorted(by_name):
            body += ["", *self._method(by_name[method], method)]
        base = "keras.Model" if is_root else "keras.layers.Layer"
        return [f"class {name}({base}):", *indented(body), "", ""]

    def _constructor(self, name: str, group: list[Member]) -> list[str]:
        """Makes a parameter of each setting in which the blocks of the group differ."""
        parameters: dict[object, tuple[str, list[object]]] = {}
        made = collections.defaultdict(list)
        for index, child in enumerate(group[0].children):
            settings = dict(self._made[child].settings)
            for key in settings:
                column = [self._made[member.children[index]].settings[key] for member in group]
                texts = tuple(map(literal, column))
                if len(set(texts)) > 1:
                    # An initializer object that serves two layers gives both the same values.
                    is_object = any(isinstance(value, Code) for value in column)
                    taken = [parameter for parameter, _ in parameters.values()]
                    parameter = unused(f"{child.attribute}_{key}" if key in taken else key, taken)
                    identity = (texts, index, key) if is_object else texts
                    settings[key] = Code(parameters.setdefault(identity, (parameter, column))[0])
            made[child.attribute, child.index is not None].append(self._made[child].text(settings))
        for index, member in enumerate(group):
            given = {parameter: column[index] for parameter, column in parameters.values()}
            self._made[member] = Construction(name, given, is_block=True)
        lines = ["super().__init__()" if self._casts_inputs else "super().__init__(autocast=False)"]
        for (attribute, is_list), calls in made.items():
            lines.append(f"self.{attribute} = {_listed(calls) if is_list else calls[0]}")
        if self._shared.places.keras == 3:
            lines.append("self.built = True")  # Or it warns.
        declared = [f"{parameter}: {_type_of(column)}" for parameter, column in parameters.values()]
        return [f"def __init__({', '.join(['self', *declared])}) -> None:", *indented(lines)]

    def _class_name(self, group: list[Member]) -> str:
        layers = [child.layer for child in group[0].children]
        kinds = [re.sub(r"Batch|Layer|alization|\dD", "", layer.kind) for layer in layers if layer]
        if len(layers) == len(set(kinds)) == 2:
            stem = "".join(kinds)
        else:
            stems = collections.Counter(stem_of(identifier(m.label, "block")) for m in group)
            stem = class_name(stems.most_common(1)[0][0])
        numbered = itertools.chain([stem], (f"{stem}{count}" for count in itertools.count(2)))
        self._names.add(name := next(name for name in numbered if name not in self._names))
        return name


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
    return owner if owner is None or isinstance(owner, BlockCall) else _innermost_call(owner)


def _name_of(value: Value) -> str:
    node = value.node
    if isinstance(node, Param) and node.block and isinstance(node.block.owner, BlockCall):
        return _name_of(node.block.owner.inputs[node.block.params.index(node)])
    return value.hint or (hint_of(node.name) if isinstance(node, Input) else "") or "x"


def _type_of(column: Sequence[object]) -> str:
    kinds = {type(value) for value in column}
    if kinds == {int, float}:
        return "float"
    return kinds.pop().__name__ if len(kinds) == 1 and kinds <= {bool, int, float, str} else "Any"
