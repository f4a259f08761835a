"""The parts of a network: functions that are built once, and that each step traces again."""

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
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from tf2.faithful.program.context import Context, Memory, current, entered, not_ported, store
from tf2.faithful.program.inputs import mapped, symbol_for
from tf2.faithful.program.scopes import current_scope
from tf2.faithful.program.symbols import is_plain_object, note_twins


class Decorator:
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


class compact(Decorator):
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
        state = _PythonState(self.function)
        self.builds += ((first, state),)
        with entered(memory=context.memory):
            results = self.function(*arguments, **options)
        state.note_end(results)
        return results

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
            results = self.function(*mapped(lambda leaf: leaf, arguments), **options)
            note_twins(state.made, [results, *state.attributes()])
            return results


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
        self._objects = [item for item in (owner, *near) if is_plain_object(item)]
        near += self._globals.values()
        self._generators: list[Any] = [
            SimpleNamespace(get_state=random.getstate, set_state=random.setstate),
            np.random,
            *(g for g in near if type(g) is np.random.RandomState),
        ]
        self._modules = [vars(module) for module in _own_modules()]
        self._counters = [set[str]() for _ in self._modules]
        """The names in each that have ever held something that a trace may count on or add to."""
        self._first = [_copied(names) for names in self._namespaces()]
        self._first_draws = self._draws()
        self.made: list[Any] = []
        """Its first results, and what those objects held afterwards."""

    def note_end(self, results: Any) -> None:
        """A generator that the function left alone is not rewound, since a thread may use it."""
        self.made = [results, *self.attributes()]
        states = zip(self._generators, self._first_draws, self._draws(), strict=True)
        used = [
            (own, first) for own, first, last in states if pickle.dumps(first) != pickle.dumps(last)
        ]
        self._generators, self._first_draws = [own for own, _ in used], [own for _, own in used]

    def attributes(self) -> list[dict[str, Any]]:
        return [dict(vars(item)) for item in self._objects]

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[None]:
        """A trace repeats Python that has had its effects, so these are undone."""
        now = self._namespaces(), self._draws()
        self._write([_copied(names) for names in self._first], self._first_draws)
        try:
            with contextlib.redirect_stdout(_OtherThreads()):
                yield
        finally:
            self._write(*now)

    def _namespaces(self) -> list[dict[Any, Any]]:
        cells = {place: cell.cell_contents for place, cell in enumerate(self._cells)}
        shared = {name: self._globals[name] for name in self._names if name in self._globals}
        counters = []
        for names, known in zip(self._modules, self._counters, strict=True):
            known.update(n for n, v in list(names.items()) if type(v) in (int, bool, list, dict))
            counters.append({n: names[n] for n in known if n in names and not n.startswith("__")})
        return [cells, shared, *counters, *self.attributes()]

    def _draws(self) -> list[Any]:
        return [generator.get_state() for generator in self._generators]

    def _write(self, namespaces: list[dict[Any, Any]], draws: list[Any]) -> None:
        cells, shared, *attributes = namespaces
        for place, value in cells.items():
            self._cells[place].cell_contents = value
        self._globals.update(shared)
        for names, own in zip([*self._modules, *map(vars, self._objects)], attributes, strict=True):
            names.update(own)
        for generator, state in zip(self._generators, draws, strict=True):
            generator.set_state(state)


class _OtherThreads(io.StringIO):
    """A standard output that drops what this thread prints."""

    def __init__(self) -> None:
        super().__init__()
        self._stream, self._thread = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._thread else self._stream.write(text)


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


def _copied(attributes: dict[Any, Any]) -> dict[Any, Any]:
    is_small = {k: type(v) in (list, dict) and len(v) < 10_000 for k, v in attributes.items()}
    return {k: copy.copy(v) if is_small[k] else v for k, v in attributes.items()}


class _ScratchTape:
    """Tells an optimizer, as it is built, which weights get a gradient and so need its state."""

    def gradient(self, target: Any, sources: Any) -> Any:
        return tf.gradients(target, sources if isinstance(sources, tf.Variable) else list(sources))


@contextlib.contextmanager
def building() -> Iterator[None]:
    """Inside the block, ops are only written down, and give symbolic results."""
    scratch, path = store().scratch, current().name_path
    with scratch.as_default(), scratch.name_scope(f"{path}/" if path else None):
        yield


def build(function: Any, *inputs: Any) -> Any:
    """Traces a function without running it, so that its weights exist. Returns symbolic results."""
    takes_tape = "tape" in inspect.signature(getattr(function, "function", function)).parameters
    with building():
        results = function(*mapped(symbol_for, inputs), *[_ScratchTape()] * takes_tape)
    owner = getattr(getattr(function, "function", None), "__self__", None)
    attributes = getattr(owner, "__dict__", {})
    attributes.update({name: _eager_if_constant(value) for name, value in attributes.items()})
    return mapped(_eager_if_constant, results)


def _eager_if_constant(value: Any) -> Any:
    known = tf.get_static_value(value) if tf.is_symbolic_tensor(value) else None
    return value if known is None else tf.constant(known, value.dtype)
