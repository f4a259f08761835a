"""Runs a model once and keeps what went into and came out of each layer."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from converters.compare.forward.reference import as_floats
from converters.internals import is_keras, keras_mask, set_keras_mask
from converters.weights.model_layers import Member, ModelParts, class_names, is_built_in, own_name
from converters.weights.user_model import UserModel
from lockstep_common.tensors import Array
from tf2.faithful.variables import keeping_values


@dataclasses.dataclass(eq=False)
class LayerRun:
    member: Member
    name: str
    variables: list[str]
    """The model's names for its variables and those of the layers inside it."""
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    inputs: list[Array]
    producers: list["LayerRun | None"]
    """For each input. None for the model's input, or one that code between the layers made."""
    has_computed_input: bool
    inside: list["LayerRun"]
    """The calls that it made, if it is a block."""
    statistics: list[tf.Variable]
    """The variables that a call may move."""
    outputs: list[Array] = dataclasses.field(default_factory=list)
    replay_error: str = ""
    """What it raised when it was last given other inputs, if anything."""

    @property
    def layer(self) -> Any:
        return self.member.module

    def is_a(self, *words: str) -> bool:
        return any(word in name for word in words for name in class_names(self.layer))

    @property
    def is_masked(self) -> bool:
        masks = [self.keywords.get("mask"), *map(keras_mask, _tensors(self.arguments))]
        return any(not np.all(mask) for mask in _arrays(masks))

    def replay(self, inputs: Sequence[Array], **changed: Any) -> Array | None:
        """Runs the layer on other inputs. Returns its first output, or None if it raises."""
        replacements = iter(inputs)

        def replaced(value: Any) -> Any:
            new = next(replacements, None) if tf.is_tensor(value) else None
            if new is None:
                return value
            tensor = tf.cast(new, value.dtype)
            if keras_mask(value) is not None and tensor.shape == value.shape:
                set_keras_mask(tensor, keras_mask(value))
            return tensor

        try:
            with keeping_values(self.statistics):
                arguments = tf.nest.map_structure(replaced, self.arguments)
                return _arrays(self.layer(*arguments, **(self.keywords | changed)))[0]
        except Exception as error:  # A probe may well give a layer what it cannot take.
            self.replay_error = type(error).__name__
            return None


@dataclasses.dataclass(frozen=True)
class Recording:
    calls: list[LayerRun]
    """In the order in which they ended, so a block follows the layers inside it."""
    outputs: list[Array]
    producers: list[LayerRun | None]
    """For each of the model's outputs."""
    run: Callable[[], Any]
    """Runs the model on the same inputs again."""
    names: list[str]
    """Each output's key, where the model returns a dictionary or a named tuple."""


def record(
    user: UserModel, parts: ModelParts, inputs: Sequence[Array], training: bool
) -> Recording:
    def run() -> Any:
        with running_eagerly(), keeping_values(_statistics(parts, parts.variables)):
            return user.call(inputs, training)

    recorder = _Recorder(parts, training)
    classes = {type(member.module) for member in parts.members if callable(member.module)}
    wrappers = {cls: recorder.wrap(cls.__call__) for cls in classes}
    with contextlib.ExitStack() as stack:
        for cls, wrapper in wrappers.items():
            if "__call__" in vars(cls):
                stack.callback(setattr, cls, "__call__", vars(cls)["__call__"])
            else:
                stack.callback(delattr, cls, "__call__")
            cls.__call__ = wrapper
        result = run()
    producers = [recorder.makers.get(id(tensor)) for tensor in _tensors(result)]
    return Recording(recorder.calls, _arrays(result), producers, run, list(_keys(result)))


@contextlib.contextmanager
def running_eagerly() -> Iterator[None]:
    """Runs `tf.function`s eagerly inside the block, so that their layers have values."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


class _Recorder:
    def __init__(self, parts: ModelParts, training: bool) -> None:
        self.calls: list[LayerRun] = []
        self.makers: dict[int, LayerRun | None] = {}
        self._alive: list[Any] = []  # An id is unique only while its tensor lives.
        self._parts, self._training = parts, training
        self._members = {id(member.module): member for member in parts.members}
        self._stack: list[Any] = []

    def wrap(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def call(module: Any, *arguments: Any, **keywords: Any) -> Any:
            bound = original.__get__(module, type(module))
            is_inner = bool(self._stack) and (
                module is self._stack[-1] or _is_atomic(self._stack[-1])
            )
            if is_inner or id(module) not in self._members or not tf.executing_eagerly():
                return bound(*arguments, **keywords)
            if not self._stack:
                self._note(_tensors(arguments), None)
            self._stack.append(module)
            start = len(self.calls)
            try:
                result = bound(*arguments, **keywords)
            finally:
                self._stack.pop()
            self._add(self._members[id(module)], arguments, keywords, result, start)
            return result

        call.__wrapped__ = original  # type: ignore[attr-defined]
        return call

    def _add(
        self, member: Member, arguments: Any, keywords: dict[str, Any], result: Any, start: int
    ) -> None:
        given, made = _tensors(arguments), _tensors(result)
        if not made or not all(hasattr(tensor, "numpy") for tensor in (*given, *made)):
            return
        hands_on = id(made[0]) in self.makers and not (
            _is_atomic(member.module) or member.variables
        )
        if hands_on or not (self._stack or member.variables):
            return
        scope = f"{member.path}/" if member.path else ""
        count = sum(call.member is member for call in self.calls)
        if self._training and is_keras(member.module):
            keywords = {"training": True} | keywords
        variables = [name for name in self._parts.variables if name.startswith(scope)]
        call = LayerRun(
            member,
            (member.path or own_name(member.module)) + (f" (call {count + 1})" if count else ""),
            variables,
            arguments,
            keywords,
            _arrays(given),
            [self.makers.get(id(tensor)) for tensor in given],
            any(id(tensor) not in self.makers for tensor in given),
            self.calls[start:],
            _statistics(self._parts, variables),
            _arrays(made),
        )
        self.calls.append(call)
        self._note(made, call)

    def _note(self, tensors: list[Any], maker: LayerRun | None) -> None:
        self._alive += tensors
        self.makers |= dict.fromkeys(map(id, tensors), maker)


def _is_atomic(module: Any) -> bool:
    """Returns whether to judge a layer whole, as with Keras's own layers and with RNNs."""
    names = class_names(module)
    return (is_built_in(module) and "Model" not in names) or "RNN" in names


def _statistics(parts: ModelParts, names: Iterable[str]) -> list[tf.Variable]:
    return [parts.variables[name] for name in names if not parts.variables[name].trainable]


def _keys(structure: Any, key: str = "") -> Iterator[str]:
    """Yields the innermost key of each tensor, in the order of `_tensors`."""
    if isinstance(structure, Mapping):
        items: Iterable[Any] = ((name, structure[name]) for name in sorted(structure))
    elif isinstance(structure, list | tuple):
        items = zip(getattr(structure, "_fields", [key] * len(structure)), structure, strict=True)
    else:
        yield from [key] * len(_tensors(structure))
        return
    for name, value in items:
        yield from _keys(value, str(name))


def _tensors(structure: Any) -> list[Any]:
    return [value for value in tf.nest.flatten(structure) if isinstance(value, tf.Tensor)]


def _arrays(structure: Any) -> list[Array]:
    return [as_floats(np.asarray(tensor)) for tensor in _tensors(structure)]
