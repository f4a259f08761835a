"""Builds a network's functions once, and runs them in compiled steps that take and give NumPy."""

import collections
import contextlib
import copy
import dataclasses
import functools
import inspect
import io
import os
import pickle
import random
import re
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
import tensorflow as tf

from tf2.faithful.program import internals
from tf2.faithful.program.context import Context, Memory, current, entered, not_ported, store
from tf2.faithful.program.scopes import current_scope

interceptors: list[Callable[["Step", dict[str, Any], Callable[[], Any]], Any]] = []
"""The last of these is called in place of each step, so that a test can watch them."""
_tracing = threading.RLock()


class _Decorator:
    """Gives each object that has the function as a method a copy of its own."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.__name__, self.__doc__ = function.__name__, function.__doc__

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        if owner is None:
            return self
        bound = copy.copy(self)
        bound.function = self.function.__get__(owner)
        return vars(owner).setdefault(self.function.__name__, bound)


class compact(_Decorator):
    """Marks a function that creates its weights as it runs, as a compact module of Flax does.

    `build` runs it first. Each step that calls it later finds the same weights and scopes. If it
    was built several times, that is the last network, and `part[0]` is the first.
    """

    builds: tuple[tuple[Context, "_PythonState"], ...] = ()

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if current().traced is not None:
            return self[-1](*arguments, **options)
        context = dataclasses.replace(current(), store=store(), memory=Memory())
        first = dataclasses.replace(context, scope=copy.copy(current_scope()))
        self.builds += ((first, _PythonState(self.function)),)
        with entered(memory=context.memory):
            return self.function(*arguments, **options)

    def __getitem__(self, number: int) -> Callable[..., Any]:
        if len(self.builds) <= max(number, 0):
            not_ported(f"A step needs {self.function.__name__}, which these settings do not build.")
        return functools.partial(self._run_again, *self.builds[number])

    def _run_again(
        self, context: Context, state: "_PythonState", /, *arguments: Any, **options: Any
    ) -> Any:
        traced = current().traced
        assert context.memory is not None and traced is not None
        traced[compact][self] = self.builds
        again = Memory(context.memory.answers, collections.Counter())
        changes = {"scope": copy.copy(context.scope), "memory": again, "traced": traced}
        with entered(**vars(context) | changes), state.as_it_was():
            return self.function(*arguments, **options)


class _PythonState:
    """What a function saw of its object and of the random generators, when it was built."""

    def __init__(self, function: Any) -> None:
        owner = getattr(function, "__self__", None)
        self._cells = [
            cell for cell in function.__closure__ or () if not repr(cell).endswith("empty>")
        ]
        self._globals = function.__globals__
        self._names = [name for name in _names_in(function.__code__) if name in self._globals]
        near = [*getattr(owner, "__dict__", {}).values(), *(c.cell_contents for c in self._cells)]
        near += map(self._globals.get, self._names)
        self._objects = [item for item in (owner, *near) if _is_plain_object(item)]
        near += self._globals.values()
        self._generators: list[Any] = [
            np.random,
            *(g for g in near if type(g) is np.random.RandomState),
        ]
        self._modules = [vars(module) for module in _own_modules()]
        self._first = [_copied(names) for names in self._namespaces()]
        self._first_draws = self._draws()

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[None]:
        """A trace repeats Python that has had its effects, so these are undone."""
        now = self._namespaces(), self._draws()
        self._write([_copied(names) for names in self._first], self._first_draws)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                yield
        finally:
            self._write(*now)

    def _namespaces(self) -> list[dict[Any, Any]]:
        cells = {place: cell.cell_contents for place, cell in enumerate(self._cells)}
        shared = {name: self._globals[name] for name in self._names if name in self._globals}
        counters = (
            {
                n: v
                for n, v in names.items()
                if type(v) in (int, bool, list, dict) and not n.startswith("__")
            }
            for names in self._modules
        )
        return [cells, shared, *counters, *(dict(vars(item)) for item in self._objects)]

    def _draws(self) -> list[Any]:
        return [random.getstate(), *(generator.get_state() for generator in self._generators)]

    def _write(self, namespaces: list[dict[Any, Any]], draws: list[Any]) -> None:
        cells, shared, *attributes = namespaces
        for place, value in cells.items():
            self._cells[place].cell_contents = value
        self._globals.update(shared)
        for names, own in zip([*self._modules, *map(vars, self._objects)], attributes, strict=True):
            names.update(own)
        random.setstate(draws[0])
        for generator, state in zip(self._generators, draws[1:], strict=True):
            generator.set_state(state)


def _own_modules() -> list[Any]:
    """Returns the modules of the program beside which this package lies."""
    root = f"{Path(__file__).resolve().parents[2]}{os.sep}"
    files = ((m, getattr(m, "__dict__", {}).get("__file__")) for m in list(sys.modules.values()))
    paths = ((module, os.path.realpath(file)) for module, file in files if isinstance(file, str))
    return [
        m
        for m, path in paths
        if path.startswith(root) and not re.search("faithful|-packages", path)
    ]


def _names_in(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _is_plain_object(item: Any) -> bool:
    module = type(item).__module__
    is_foreign = module.startswith(("tensorflow", "absl", "builtins", "threading", __package__))
    return not is_foreign and not isinstance(item, type) and hasattr(item, "__dict__")


def _copied(attributes: dict[Any, Any]) -> dict[Any, Any]:
    is_small = {k: type(v) in (list, dict) and len(v) < 10_000 for k, v in attributes.items()}
    return {k: copy.copy(v) if is_small[k] else v for k, v in attributes.items()}


class _ScratchTape:
    """Tells an optimizer, as it is built, which weights get a gradient and so need its state."""

    def gradient(self, target: Any, sources: Any) -> Any:
        return tf.gradients(target, sources if isinstance(sources, tf.Variable) else list(sources))


def build(function: Any, *inputs: Any) -> Any:
    """Traces a function without running it, so that its weights exist. Returns symbolic results."""
    scratch, path = store().scratch, current().name_path
    takes_tape = "tape" in inspect.signature(getattr(function, "function", function)).parameters
    with scratch.as_default(), scratch.name_scope(f"{path}/" if path else None):
        results = function(*_mapped(_symbol_for, inputs), *[_ScratchTape()] * takes_tape)
    owner = getattr(getattr(function, "function", None), "__self__", None)
    attributes = getattr(owner, "__dict__", {})
    attributes.update({name: _eager_if_constant(value) for name, value in attributes.items()})
    return _mapped(_eager_if_constant, results)


def _eager_if_constant(value: Any) -> Any:
    known = tf.get_static_value(value) if tf.is_symbolic_tensor(value) else None
    return value if known is None else tf.constant(known, value.dtype)


def _symbol_for(spec: Any) -> Any:
    if not isinstance(spec, tf.TypeSpec):
        return spec
    symbols = vars(store()).setdefault("symbols", {})
    if id(spec) not in symbols:
        if isinstance(spec, tf.SparseTensorSpec):
            parts = [([None, spec.shape.rank], tf.int64), ([None], spec.dtype)]
            indices, values = (tf.raw_ops.Placeholder(shape=s, dtype=t) for s, t in parts)
            symbol = tf.SparseTensor(
                indices,
                values,
                _dense_shape(spec, tf.raw_ops.Placeholder(shape=[spec.shape.rank], dtype=tf.int64)),
            )
        else:
            name = (spec.name or "").replace(" ", "_") or None
            symbol = tf.raw_ops.Placeholder(dtype=spec.dtype, shape=spec.shape, name=name)
        symbols[id(spec)] = spec, symbol
    return symbols[id(spec)][1]


def _dense_shape(spec: Any, given: Any) -> Any:
    return tf.constant(spec.shape.as_list(), tf.int64) if spec.shape.is_fully_defined() else given


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Like `tf.nest.map_structure`, but keeps a dict's order and takes keys of any kind."""
    if isinstance(value, dict):
        mapped = copy.copy(value)
        mapped.update((key, _mapped(change, item)) for key, item in value.items())
        return mapped
    if isinstance(value, list | tuple):
        items = [_mapped(change, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return change(value)


def known_shape(shape: Any) -> Any:
    """Returns a sparse input's shape, which old code may give as a tensor."""
    return tf.get_static_value(shape).tolist() if tf.is_tensor(shape) else shape


class InputWithDefault(tf.TensorSpec):
    """An input that a step may leave out."""

    def __init__(self, input: Any, shape: Any, name: str | None = None) -> None:
        self.default = input if isinstance(input, tf.Variable) else tf.convert_to_tensor(input)
        super().__init__(shape, self.default.dtype, name)


class Step(_Decorator):
    """A `tf.function` that converts its arguments as their specs say, and returns NumPy values.

    A keyword-only parameter stays a Python value, and has a trace for each value that it gets.
    """

    def __init__(self, function: Any, specs: Any) -> None:
        super().__init__(function)
        self._specs, self._traces = specs, None

    def __call__(self, *arguments: Any, **given: Any) -> Any:
        if self._traces is None or any(part.builds is not b for part, b in self._parts.items()):
            self._prepare()
        given.update(zip(self._inputs, arguments, strict=False))
        plain = {name: given.pop(name) for name in self._plain}
        if interceptors:
            return interceptors[-1](self, given, lambda: self._run(given, plain))
        return self._run(given, plain)

    def _prepare(self) -> None:
        self._parts: dict[compact, Any] = {}
        """What the traces call. They are outdated once one of these is built again."""
        self._plain = inspect.getfullargspec(self.function).kwonlyargs
        names = [n for n in inspect.signature(self.function).parameters if n not in self._plain]
        owner = getattr(self.function, "__self__", None)
        if owner is None:
            specs = self._specs
        else:
            specs = self._specs[0](owner) if self._specs else [getattr(owner, n) for n in names]
        self._inputs, self._traces = dict(zip(names, specs, strict=True)), {}  # type: ignore[assignment]

    def parts_of(self, given: dict[str, Any]) -> dict[tuple[Any, ...], tuple[Any, Any]]:
        """Returns the spec and the value of each array that the arguments hold, by its path."""
        parts: dict[tuple[Any, ...], tuple[Any, Any]] = {}
        for key, value in given.items():
            name, *steps = key.split("/")
            if name not in self._inputs:
                raise TypeError(f"{self.function.__name__}() has no input {name!r}.")
            spec, path = self._inputs[name], list[Any]([name])
            for step in steps:
                keys = spec if isinstance(spec, dict) else range(len(spec))
                path.append(next(own for own in keys if str(own) == step))
                spec = spec[path[-1]]
            _split(spec, value, tuple(path), parts)
        return parts

    def _run(self, given: dict[str, Any], plain: dict[str, Any]) -> Any:
        parts = self.parts_of(given)
        tensors = [t for spec, value in parts.values() for t in _tensors_for(spec, value)]
        assert self._traces is not None
        key = tuple(parts), pickle.dumps(plain) if plain else None
        if (trace := self._traces.get(key)) is None:
            with _tracing:
                specs = {path: spec for path, (spec, _) in parts.items()}
                trace = self._traces[key] = self._trace(specs, plain)
        concrete, layout, used = trace
        used.unused.clear()
        results = iter(internals.call_flat(concrete, tensors))
        return _mapped(lambda leaf: leaf and to_numpy(next(results)), layout)

    def _trace(self, specs: dict[tuple[Any, ...], Any], plain: dict[str, Any]) -> Any:
        layout, stores = None, [store()]

        def flat(*tensors: Any) -> list[Any]:
            nonlocal layout
            left, results = iter(tensors), list[Any]()
            given = {path: _joined(spec, left) for path, spec in specs.items()}
            arguments = {name: _filled(spec, (name,), given) for name, spec in self._inputs.items()}
            with entered(traced={compact: self._parts}, memory=None):
                returned = self.function(**arguments, **plain)

            def keep(leaf: Any) -> bool | None:
                if leaf is None or isinstance(leaf, tf.Operation):
                    return None
                is_composite = isinstance(leaf, tf.SparseTensor | tf.IndexedSlices)
                results.append(leaf if is_composite else tf.convert_to_tensor(leaf))
                return True

            layout = _mapped(keep, returned)
            return results

        flat.__name__ = self.function.__name__
        signature = [part for spec in specs.values() for part in _signature_of(spec)]
        concrete = tf.function(flat, autograph=False).get_concrete_function(*signature)
        return concrete, layout, stores[0]


def step(*specs: Any) -> Any:
    """Makes a `Step` of a function, with one spec for each of its parameters.

    For a method, give a function from `self` to the specs. Bare, it takes the attributes that are
    named as the parameters are.
    """
    if len(specs) == 1 and inspect.isfunction(specs[0]) and specs[0].__name__ != "<lambda>":
        return Step(specs[0], ())
    return lambda function: Step(function, specs)


def _split(spec: Any, value: Any, path: tuple[Any, ...], parts: dict[Any, Any]) -> None:
    if isinstance(spec, dict):
        for key, item in value.items():
            _split(spec[key], item, (*path, key), parts)
    elif isinstance(spec, list | tuple):
        for place, (own, item) in enumerate(zip(spec, value, strict=True)):
            _split(own, item, (*path, place), parts)
    else:
        parts[path] = spec, value


def _is_sparse(spec: Any) -> bool:
    return isinstance(spec, tf.SparseTensorSpec | tf.SparseTensor)


def _signature_of(spec: Any) -> list[tf.TensorSpec]:
    if not _is_sparse(spec):
        return [tf.TensorSpec(spec.shape, spec.dtype)]
    rank = spec.shape.rank
    parts = [([None, rank], tf.int64), ([None], spec.dtype), ([rank], tf.int64)]
    return [tf.TensorSpec(*part) for part in parts]


def _tensors_for(spec: Any, value: Any) -> list[tf.Tensor]:
    if _is_sparse(spec):
        parts = zip(_signature_of(spec), value, strict=True)
        return [tensor for own, part in parts for tensor in _tensors_for(own, part)]
    array = np.asarray(value, spec.dtype.as_numpy_dtype)
    sizes = spec.shape._dims
    if sizes is not None and (
        len(sizes) != array.ndim
        or any(
            size is not None and size != own for size, own in zip(sizes, array.shape, strict=True)
        )
    ):
        raise ValueError(f"An input of shape {array.shape} does not fit {spec.shape}.")
    return [tf.constant(array)]


def _joined(spec: Any, tensors: Iterator[tf.Tensor]) -> Any:
    if not _is_sparse(spec):
        return next(tensors)
    return tf.SparseTensor(next(tensors), next(tensors), _dense_shape(spec, next(tensors)))


def _filled(spec: Any, path: tuple[Any, ...], given: dict[Any, Any]) -> Any:
    """Returns an argument, in which a part that was left out is its default, or else None."""
    if path in given:
        return given[path]
    if isinstance(spec, dict):
        return {key: _filled(own, (*path, key), given) for key, own in spec.items()}
    if isinstance(spec, list | tuple):
        items = [_filled(own, (*path, place), given) for place, own in enumerate(spec)]
        return type(spec)(*items) if hasattr(spec, "_fields") else type(spec)(items)
    if isinstance(spec, InputWithDefault):
        return tf.raw_ops.PlaceholderWithDefault(input=spec.default, shape=spec.shape)
    return None if isinstance(spec, tf.TypeSpec) or tf.is_symbolic_tensor(spec) else spec


def defaults(specs: Any) -> Any:
    """Returns what a step uses for inputs that it does not take."""
    return _filled(specs, (), {})


def key_of(part: Any, **inputs: Any) -> str:
    """Returns the keyword that gives a step one of these inputs, or a part of a nested one."""
    pending = list(inputs.items())
    for key, whole in pending:
        if whole is part:
            return key
        if isinstance(whole, dict | list | tuple):
            items = whole.items() if isinstance(whole, dict) else enumerate(whole)
            pending += ((f"{key}/{step}", item) for step, item in items)
    not_ported(f"A step is given {part}, which it has no input for.")
    return None


SparseValue = collections.namedtuple("SparseValue", "indices values dense_shape")
SlicesValue = collections.namedtuple("SlicesValue", "values indices dense_shape")


def to_numpy(value: Any) -> Any:
    """Returns tensors and weights as NumPy values, in lists, tuples and dicts too."""
    if isinstance(value, tf.Tensor | tf.Variable):
        return value.numpy()
    if isinstance(value, tf.SparseTensor):
        return SparseValue(*to_numpy([value.indices, value.values, value.dense_shape]))
    if isinstance(value, tf.IndexedSlices):
        return SlicesValue(*to_numpy([value.values, value.indices, value.dense_shape]))
    return _mapped(to_numpy, value) if isinstance(value, dict | list | tuple) else value
