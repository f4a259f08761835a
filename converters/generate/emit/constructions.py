"""Writes the call that makes each of the model's layers and weights."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from converters.generate.emit.expressions import Code, call_text, literal
from converters.generate.emit.method_text import Shared
from converters.generate.initializers import Initializer, Initializers
from converters.generate.ir.state import KerasLayer, Member
from converters.generate.naming import identifier, unused

_POSITIONAL = ("units", "filters", "kernel_size")
_DEFAULTS = {
    "strides": 1,
    "padding": "valid",
    "dilation_rate": 1,
    "depth_multiplier": 1,
    "use_bias": True,
    "scale": True,
    "center": True,
    "fused": None,
    "forget_bias": 1.0,
    "update_statistics": True,
    "trainable": True,
    "dtype": "float32",
    "kernel_initializer": "glorot_uniform",
    "bias_initializer": "zeros",
    "gamma_initializer": "ones",
}
_OWN_LAYERS = ("BatchNorm", "LSTMCell")


@dataclasses.dataclass
class Construction:
    maker: str
    settings: dict[str, Any]
    is_block: bool = False

    def text(self, settings: Mapping[str, Any]) -> str:
        """Returns the call with these values, of which some may be a class's parameters."""
        if self.is_block:
            return call_text(self.maker, **settings)
        given = {k: v for k, v in settings.items() if k not in _DEFAULTS or v != _DEFAULTS[k]}
        size = [literal(given.pop(key)) for key in ("channels", "rank") if key in given]
        positional = [literal(given.pop(key)) for key in _POSITIONAL if key in given]
        call = call_text(self.maker, *positional, **given)
        return call_text("faithful.with_weights", call, *size) if size else call


class Constructions:
    def __init__(self, shared: Shared, initializers: Initializers) -> None:
        self._places, self._constants = shared.places, shared.constants
        leaves = [member for member in self._places.root.walk() if member.variable or member.layer]
        wanted = {
            name: initializers.of(name, is_bias=setting == "bias_initializer")
            for member in leaves
            for setting, name in _initialized(member)
        }
        counts = collections.Counter(
            i for i in wanted.values() if i.arguments and i.kind != "Constant"
        )
        self._functions: dict[Initializer, str] = {}
        for initializer in (initializer for initializer, count in counts.items() if count > 1):
            name = unused(identifier(initializer.kind), self._functions.values())
            self._functions[initializer] = name
        self.of_member = {
            member: self._construction(
                member,
                {key: self._value_of(wanted[name], name) for key, name in _initialized(member)},
            )
            for member in leaves
        }

    def initializer_functions(self) -> list[str]:
        """Returns a function for each random initializer that several variables have."""
        return [
            f"def {name}() -> Any:\n    return {_call_of(initializer)}\n\n"
            for initializer, name in self._functions.items()
        ]

    def _value_of(self, initializer: Initializer, variable: str) -> str | Code:
        if not initializer.arguments:
            return initializer.kind
        if np.ndim(first := initializer.arguments[0]):
            stored = Code(self._constants.lookup(first, variable))
            return Code(_call_of(initializer._replace(arguments=(stored,))))
        function = self._functions.get(initializer)
        return Code(f"{function}()" if function else _call_of(initializer))

    def _construction(self, member: Member, initializers: dict[str, Any]) -> Construction:
        if member.layer:
            home = "faithful" if member.layer.kind in _OWN_LAYERS else "keras.layers"
            settings = self._layer_settings(member.layer) | initializers
            return Construction(f"{home}.{member.layer.kind}", settings)
        dtype, shape = self._places.graph.type_of_variable(member.variable or "")
        settings = {"name": member.attribute, "shape": shape, **initializers, "dtype": dtype}
        settings["trainable"] = member.variable in self._places.trainable
        return Construction("self.add_weight", settings)

    def _layer_settings(self, layer: KerasLayer) -> dict[str, Any]:
        first = next(iter(layer.variables.values()))
        dtype, shape = self._places.graph.type_of_variable(first)
        settings: dict[str, Any] = {"channels": layer.channels}
        if rank := len(shape) if "kernel_size" in layer.settings else layer.rank:
            settings["rank"] = rank
        settings |= layer.settings
        if layer.kind == "BatchNorm":
            settings["fused"] = layer.settings.get("fused")
            settings["update_statistics"] = layer.updates != {False}
        has_weights = any(key in layer.variables for key in ("kernel", "gamma", "beta"))
        is_trainable = first in self._places.trainable or not has_weights
        return settings | {"trainable": is_trainable, "dtype": dtype}


def _initialized(member: Member) -> Iterator[tuple[str, str]]:
    """Yields each setting that takes an initializer, with its variable."""
    if member.layer is None:
        yield "initializer", member.variable or ""
        return
    kind, variables = member.layer.kind, member.layer.variables
    for key in ("kernel", "bias", "gamma"):
        if key in variables and (kind, key) != ("LSTMCell", "bias"):
            stem = "depthwise" if (kind, key) == ("DepthwiseConv2D", "kernel") else key
            yield f"{stem}_initializer", variables[key]


def _call_of(initializer: Initializer) -> str:
    return call_text(f"keras.initializers.{initializer.kind}", *map(literal, initializer.arguments))
