"""Walks a `tf_keras` model, a Keras 3 model or a `tf.Module` for its layers and variables."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from converters.internals import is_keras, sublayers
from converters.weights.layers import Layer, group_by_name, tokens
from converters.weights.user_model import UserModel
from tf2.faithful.variables import tf_variable

_KINDS = {
    r"Conv\dDTranspose": "transposed convolution",
    r"DepthwiseConv\dD": "depthwise convolution",
    r"(Separable)?Conv\dD": "convolution",
    "Dense": "dense",
    "Embedding": "embedding",
    "(Keras3)?LSTMCell": "lstm",
    "GRUCell": "gru",
    "SimpleRNNCell": "rnn",
}


@dataclasses.dataclass(eq=False)
class Member:
    """A layer or module of the model, with or without weights."""

    module: Any
    path: str
    aliases: tuple[str, ...]
    """Its path by attributes, and by the layers' own names."""
    default_name: str
    variables: dict[str, tf.Variable] = dataclasses.field(default_factory=dict)
    """Its own, by their short names."""
    made_up: frozenset[str] = frozenset()
    """The names on its path that Keras made up."""

    def name_of(self, variable: str) -> str:
        return _joined(self.path, variable)


class ModelParts:
    def __init__(self, user: UserModel) -> None:
        self.members: list[Member] = []
        self._seen: set[int] = set()
        self._visit(Member(user.model, "", ("", ""), ""))
        self.variables = {
            member.name_of(short): variable
            for member in self.members
            for short, variable in member.variables.items()
        }
        made = {key: index for index, key in enumerate(user.created)}
        read = {key: index for index, key in enumerate(user.read)}
        self.variables = dict(
            sorted(self.variables.items(), key=lambda item: made.get(id(item[1]), len(made)))
        )
        in_use = sorted(
            self.variables, key=lambda name: read.get(id(self.variables[name].handle), len(read))
        )
        places = {name: index for index, name in enumerate(in_use)}
        self.layers = [layer for member in self.members for layer in _layers_of(member)]
        for layer in self.layers:
            layer.order = min(places[name] for name in layer.parts.values())
        self.layers.sort(key=lambda layer: layer.order or 0)

    def _visit(self, member: Member) -> None:
        """Records a module, its variables and its children."""
        module, path, aliases = member.module, member.path, member.aliases
        self._seen.add(id(module))
        self.members.append(member)
        attributes = dict(_attributes(module))
        named = {id(value): name for name, value in reversed(attributes.items())}
        children = [value for value in attributes.values() if _is_module(value)]
        if is_keras(module):
            children = [*sublayers(module), *children]
        taken: set[str] = set()
        for child in children:
            if id(child) in self._seen or not _is_module(child):
                continue
            attribute = named.get(id(child), own_name(child))
            if attribute == "cell":
                self._visit(dataclasses.replace(member, module=child, variables={}))
                continue
            is_by_attribute = not is_built_in(module) and has_default_name(child)
            step = _unused(
                attribute if is_by_attribute or not is_keras(child) else own_name(child), taken
            )
            by_attribute = step if is_built_in(module) else attribute
            default = own_name(child) if has_default_name(child) else ""
            made_up = member.made_up | ({default} - {attribute if is_by_attribute else ""})
            spellings = (_joined(aliases[0], by_attribute), _joined(aliases[1], own_name(child)))
            self._visit(Member(child, _joined(path, step), spellings, default, made_up=made_up))
        own = [
            value for value in attributes.values() if isinstance(tf_variable(value), tf.Variable)
        ]
        for wrapped in module.weights if is_keras(module) and _is_built(module) else own:
            if id(variable := tf_variable(wrapped)) not in self._seen:
                self._seen.add(id(variable))
                short = wrapped.name.rpartition("/")[2].partition(":")[0]
                if not is_built_in(module):
                    short = named.get(id(wrapped), short)
                member.variables[_unused(short, taken)] = variable


def is_built_in(module: Any) -> bool:
    return type(module).__module__.partition(".")[0] in ("keras", "tf_keras")


def own_name(module: Any) -> str:
    """Returns a module's name, or its class's if its constructor never gave it one."""
    return getattr(module, "name", None) or type(module).__name__.lower()


def has_default_name(module: Any) -> bool:
    letters = "".join(tokens(re.sub(r"_\d+$", "", own_name(module))))
    return letters == type(module).__name__.lower().replace("_", "")


def class_names(module: Any) -> list[str]:
    return [cls.__name__ for cls in type(module).__mro__]


def _is_built(module: Any) -> bool:
    try:
        return module.weights is not None
    except ValueError:  # How a tf_keras model says that it has not been called yet.
        return False


def _is_module(value: Any) -> bool:
    is_helper = hasattr(value, "apply_gradients") or hasattr(value, "update_state")
    return (isinstance(value, tf.Module) or is_keras(value)) and not is_helper


def _attributes(module: Any) -> Iterator[tuple[str, Any]]:
    """Returns its variables and submodules, also those in lists and dictionaries."""

    def within(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if _is_module(value) or isinstance(tf_variable(value), tf.Variable):
            yield name, value
        elif isinstance(value, Mapping | list | tuple):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from within(f"{name}_{key}", item)

    for name, value in list(vars(module).items()):
        is_internal = name.startswith("_") if is_keras(module) else name.startswith("_self_")
        if not is_internal:
            yield from within(name.lstrip("_"), value)


def _layers_of(member: Member) -> Iterator[Layer]:
    classes = class_names(member.module)
    kinds = (kind for form, kind in _KINDS.items() if any(re.fullmatch(form, c) for c in classes))
    kind = next(kinds, "")
    shapes = {f"./{short}": tuple(variable.shape) for short, variable in member.variables.items()}
    for layer in group_by_name(shapes):
        own = layer.name.removeprefix(".").removeprefix("/")
        given = {member.variables[name[2:]].name.partition(":")[0] for name in layer.parts.values()}
        layer.name = _joined(member.path, own) or own_name(member.module)
        layer.aliases = tuple(_joined(alias, own) for alias in member.aliases)
        layer.default_name, layer.made_up = member.default_name, member.made_up
        if not is_keras(member.module):  # The name that was given to tf.Variable.
            layer.aliases += tuple(found.name for found in group_by_name(dict.fromkeys(given, ())))
        layer.parts = {part: member.name_of(name[2:]) for part, name in layer.parts.items()}
        if "kernel" in layer.parts:
            layer.kind = layer.kind or kind
        yield layer


def _joined(*steps: str) -> str:
    return "/".join(filter(None, steps))


def _unused(name: str, taken: set[str]) -> str:
    candidates = (f"{name}_{count}" if count else name for count in range(len(taken) + 1))
    taken.add(chosen := next(candidate for candidate in candidates if candidate not in taken))
    return chosen
