"""Python expressions as text, and the literals of values."""

import dataclasses
import enum
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from converters.generate.naming import identifier, unused
from converters.graphs.saved import LARGE_CONSTANT
from lockstep_common.tensors import Array, digest_of

_MOST_SPELLED = 16
_PYTHON_TYPES = ("float32", "int32", "bool", "string")
"""What TensorFlow takes a Python value for."""


class Binding(enum.IntEnum):
    """How tightly an expression holds together, as Python ranks its operators."""

    COMPARISON = enum.auto()
    OR = enum.auto()
    AND = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()
    SIGN = enum.auto()
    POWER = enum.auto()
    ATOM = enum.auto()


@dataclasses.dataclass(frozen=True)
class Code:
    """An expression. In a form, `{0:tensor}` makes a tensor of it, and `{0:atom}` one to index."""

    text: str
    binding: Binding = Binding.ATOM
    converter: str = ""
    """For a Python number or list, the form that makes a tensor of it."""
    number: str = ""
    """For a constant scalar, its text beside a tensor, which gives it its type."""
    is_variable: bool = False
    is_raw: bool = False
    """Whether it calls `tf.raw_ops`."""

    def __format__(self, spec: str) -> str:
        if spec == "number":
            return self.number or self.text
        tensor = self.as_tensor() if spec else self
        return tensor.bound(Binding.ATOM) if spec == "atom" else tensor.text

    def as_tensor(self) -> "Code":
        return Code(self.converter.format(self.text)) if self.converter else self

    def as_result(self) -> str:
        """Writes it as a tensor that no later write changes."""
        return f"tf.identity({self.text})" if self.is_variable else self.as_tensor().text

    def bound(self, least: int) -> str:
        return self.text if self.binding >= least else f"({self.text})"


class Constants:
    """Writes arrays. Those too long for the text are collected for `constants.npz`."""

    def __init__(self) -> None:
        self.stored: dict[str, Array] = {}
        self.settings: dict[str, str] = {}
        """The literal of each module-level name."""
        self._keys: dict[str, str] = {}

    def setting(self, name: str, array: Array) -> Code:
        self.settings[name] = literal(array)
        if array.dtype == np.float32:
            return Code(name, converter="tf.constant({})", number=name)
        return Code(f"tf.constant({name}, tf.{array.dtype.name})", number=name)

    def emit(self, array: Array, name: str = "") -> Code:
        dtype = tf.as_dtype(object if array.dtype.kind == "S" else array.dtype)
        typed = "" if dtype.name in _PYTHON_TYPES else f", {literal(dtype)}"
        is_filled = array.size > (8 if dtype.is_integer else 1) and np.all(array == array.flat[0])
        if is_filled or not array.size:
            return Code(self._filled(array, dtype))
        if array.size >= LARGE_CONSTANT:
            return Code(f"faithful.large_constant({self.lookup(array, name)})")
        if array.size > _MOST_SPELLED:
            return Code(f"tf.constant({self.lookup(array, name)}{typed})")
        text = literal(array)
        number = text if array.ndim == 0 and (dtype.is_floating or dtype.is_integer) else ""
        if typed:
            return Code(f"tf.constant({text}{typed})", number=number)
        return Code(text, converter="tf.constant({})", number=number)

    def lookup(self, array: Array, name: str) -> str:
        if (content := digest_of(array)) not in self._keys:
            key = unused(identifier(name.rpartition("/")[2], "constant"), self.stored)
            self._keys[content], self.stored[key] = key, array
        return f'CONSTANTS["{self._keys[content]}"]'

    def _filled(self, array: Array, dtype: tf.DType) -> str:
        first, shape = array.flat[0] if array.size else 0, list(array.shape)
        if array.size and (dtype == tf.string or first not in (0, 1)):
            return f"tf.fill({shape}, {self.emit(np.asarray(first, array.dtype))})"
        typed = "" if dtype == tf.float32 else f", {literal(dtype)}"
        return f"tf.{'ones' if first else 'zeros'}({shape}{typed})"


def literal(value: Any) -> str:
    """Writes a setting or a short array. Text stays inside its quotes."""
    if isinstance(value, Code):
        return value.text
    if isinstance(value, tf.DType):
        return f"tf.{value.name}"
    if isinstance(value, np.ndarray):
        return literal(list(value) if value.ndim else value[()])
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, np.generic):
        value = float(str(value)) if value.dtype.kind in "fV" else value.item()
    is_special = isinstance(value, float) and not math.isfinite(value)
    return f'float("{value}")' if is_special else repr(value)


def call_text(function: str, *arguments: str, **keywords: Any) -> str:
    named = (f"{name}={literal(value)}" for name, value in keywords.items())
    return f"{function}({', '.join([*arguments, *named])})"


def prose(name: str) -> str:
    """Returns a graph's name without anything that could end a comment or a docstring."""
    return re.sub(r"[^A-Za-z0-9_/.:+\-, ]", "?", name)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]
