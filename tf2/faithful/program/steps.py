"""Compiled steps, which take and give NumPy values."""

import functools
import inspect
import pickle
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf2.faithful.program import internals
from tf2.faithful.program.compiling import compiled
from tf2.faithful.program.context import Store, current, entered, not_ported, store
from tf2.faithful.program.copying import cut_down, key_of_symbol, ops_behind
from tf2.faithful.program.groups import refuse_lacking_summaries
from tf2.faithful.program.inputs import (
    declared,
    declared_specs,
    filled,
    joined,
    mapped,
    signature_of,
    split,
    tensors_for,
    to_numpy,
)
from tf2.faithful.program.parts import Decorator, building, compact
from tf2.faithful.program.symbols import in_this_step, is_symbol, note_twins, read_early

interceptors: list[Callable[["Step", dict[str, Any], Callable[[], Any]], Any]] = []
"""The last of these is called in place of each step, so that a test can watch them."""
monitors: list[Any] = []
"""The open training loops. The last one has its hooks called around each step."""
_tracing = threading.RLock()


class _Trace(NamedTuple):
    function: Any
    layout: Any
    """The results, with True for each that the function returns."""
    store: Store
    call: Callable[[list[Any]], list[Any]]


class Step(Decorator):
    """A `tf.function` that converts its arguments as their specs say, and returns NumPy values.

    A keyword-only parameter stays a Python value, and has a trace for each value that it gets.
    """

    is_selective = is_compiled = False
    of_keras: Any = None
    """For a Keras model's step, what has made it."""
    is_last = False
    """Whether a test has asked the framework's loop that calls this to end."""

    def __init__(self, function: Any, specs: Any) -> None:
        super().__init__(function)
        self._specs, self._traces = specs, None
        self.watched_values: list[Any] = []

    def __call__(self, *arguments: Any, **given: Any) -> Any:
        if monitors and monitors[-1].is_watching():
            return monitors[-1].call(self, *arguments, **given)
        return self.watching((), *arguments, **given)

    def watching(self, symbols: Sequence[Any], /, *arguments: Any, **given: Any) -> Any:
        """Calls the step, and leaves what these symbols were in it in `watched_values`."""
        if self._traces is None or any(part.builds is not b for part, b in self._parts.items()):
            self._prepare()
        given.update(zip(self._inputs, arguments, strict=False))
        plain = {name: given.pop(name) for name in self._plain}
        if interceptors:
            return interceptors[-1](self, given, lambda: self._run(given, plain, symbols))
        return self._run(given, plain, symbols)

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
            if key in declared_specs:
                parts[key,] = declared_specs[key], value
                continue
            name, *steps = key.split("/")
            if name not in self._inputs:
                raise TypeError(f"{self.function.__name__}() has no input {name!r}.")
            spec, path = self._inputs[name], list[Any]([name])
            for step in steps:
                keys = spec if isinstance(spec, dict) else range(len(spec))
                path.append(next(own for own in keys if str(own) == step))
                spec = spec[path[-1]]
            split(spec, value, tuple(path), parts)
        return parts

    def _run(self, given: dict[str, Any], plain: dict[str, Any], symbols: Sequence[Any]) -> Any:
        parts = self.parts_of(given)
        tensors = [t for spec, value in parts.values() for t in tensors_for(spec, value)]
        assert self._traces is not None
        key = (
            self.is_compiled,
            tuple(parts),
            pickle.dumps(plain) if plain else None,
            *map(id, symbols),
        )
        if (trace := self._traces.get(key)) is None:
            specs = {path: spec for path, (spec, _) in parts.items()}
            trace = self._traces[key] = self.traced(specs, plain, symbols)
        self.latest = trace
        trace.store.unused.clear()
        found = iter(trace.call(tensors))
        results, self.watched_values = mapped(
            lambda leaf: leaf and to_numpy(next(found)), trace.layout
        )
        return results

    def traced(
        self, specs: dict[tuple[Any, ...], Any], plain: dict[str, Any], symbols: Sequence[Any] = ()
    ) -> _Trace:
        layout, kept = None, None

        def flat(*tensors: Any) -> list[Any]:
            nonlocal layout, kept
            left, ends = iter(tensors), list[Any]()
            given = {path: joined(spec, left) for path, spec in specs.items()}
            with entered(traced={compact: self._parts, declared: given}, memory=None):
                for path, spec in specs.items():
                    note_twins(store().symbols.get(id(spec), (None, spec))[1], given[path])
                arguments = {
                    name: filled(spec, (name,), given, self.is_selective)
                    for name, spec in self._inputs.items()
                }
                read_early(symbols)
                returned = self.function(**arguments, **plain)
                layout = mapped(lambda leaf: _noted(leaf, ends), [returned, in_this_step(symbols)])
                refuse_lacking_summaries(ends)
                kept = _needed_ops(ends) if self.is_selective else _ops_but_for_examples(ends)
            return [end for end in ends if not isinstance(end, tf.Operation)]

        flat.__name__ = self.function.__name__
        signature = [part for spec in specs.values() for part in signature_of(spec)]

        def trace(jit_compile: bool | None = None) -> Any:
            function = tf.function(flat, autograph=False, jit_compile=jit_compile)
            concrete = function.get_concrete_function(*signature)
            return concrete if kept is None else cut_down(concrete, kept)

        with _tracing:
            concrete = trace()
            is_compiled = self.is_compiled and not tf.config.list_logical_devices("GPU")
            call = compiled(concrete, trace) if is_compiled else internals.flat_call(concrete)
        ends = concrete.structured_outputs
        if all(isinstance(end, tf.Tensor) for end in ends):
            return _Trace(concrete, layout, store(), call)
        packed = functools.partial(tf.nest.pack_sequence_as, ends, expand_composites=True)
        return _Trace(concrete, layout, store(), lambda tensors: packed(call(tensors)))


def jit_compile(step: Step) -> Step:
    """Has XLA compile a step's arithmetic on a CPU, where that was timed to be quicker."""
    step.is_compiled = True
    return step


class SelectiveStep(Step):
    """Runs only what its results need, and so may be called without the inputs of the rest."""

    is_selective = True


def _noted(leaf: Any, ends: list[Any]) -> bool | None:
    if leaf is None:
        return None
    if is_symbol(leaf) and leaf.graph is store().scratch:  # A framework made it, as its summary.
        (leaf,) = in_this_step([leaf])
    is_whole = isinstance(leaf, tf.Operation | tf.SparseTensor | tf.IndexedSlices)
    ends.append(leaf if is_whole else tf.identity(leaf))
    return None if isinstance(leaf, tf.Operation) else True


def _needed_ops(ends: list[Any]) -> list[tf.Operation]:
    return ops_behind(filter(is_symbol, tf.nest.flatten(ends, expand_composites=True)))


def leave_to_a_pipeline(ends: Sequence[Any]) -> None:
    """Says that a pipeline computes these for each example, so that the step need not."""
    if (traced := current().traced) is not None:
        traced.setdefault(leave_to_a_pipeline, []).extend(filter(is_symbol, ends))


def _ops_but_for_examples(ends: list[Any]) -> list[tf.Operation] | None:
    if not (examples := (current().traced or {}).get(leave_to_a_pipeline)):
        return None
    theirs = {op for op in ops_behind(examples) if internals.is_stateful(op)}
    theirs -= {op for op in theirs if op.type == "ReadVariableOp"}
    effects = []
    for op in internals.current_graph().get_operations():
        if op in theirs or any(tensor.op in theirs for tensor in op.inputs):
            theirs.add(op)
        elif internals.is_stateful(op):
            effects.append(op)
    return _needed_ops([*ends, *effects])


def _decorator(kind: type[Step], specs: Any) -> Any:
    if len(specs) == 1 and inspect.isfunction(specs[0]) and specs[0].__name__ != "<lambda>":
        return kind(specs[0], ())
    return lambda function: kind(function, specs)


def step(*specs: Any) -> Any:
    """Makes a `Step` of a function, with one spec for each of its parameters.

    For a method, give a function from `self` to the specs. Bare, it takes the attributes that are
    named as the parameters are.
    """
    return _decorator(Step, specs)


def selective_step(*specs: Any) -> Any:
    """Like `step`, for a function that writes down more than each call is to run."""
    return _decorator(SelectiveStep, specs)


def chosen(wanted: Any, /, **results: Any) -> Any:
    """Returns `wanted` with each name replaced by that result. `"losses/2"` names a part of one."""

    def find(key: Any) -> Any:
        name, *steps = key.split("/")
        if name not in results:
            not_ported(f"A step is asked for {name}, which the recorded settings do not build.")
        found = results[name]
        for step in steps:
            found = found[step if isinstance(found, dict) and step in found else int(step)]
        return found

    return mapped(lambda key: key and find(key), wanted)


def as_symbol(value: Any) -> Any:
    """Returns the symbolic tensor or op for what a hook or a framework is given or names."""
    if isinstance(value, str):
        try:
            return store().scratch.as_graph_element(value if ":" in value else f"{value}:0")
        except KeyError:
            not_ported(f"A tensor is asked for by the name {value}, which none has now.")
    if is_symbol(value):
        return value
    known = store().symbols
    if id(value) not in known:
        with building():
            known[id(value)] = value, tf.identity(value)
    return known[id(value)][1]


def step_for(results: Any, name: str) -> Step:
    """Returns a step that computes what was built, with no inputs, as an Estimator's is."""
    symbols = dict[Any, Any]()

    def note(leaf: Any) -> Any:
        if leaf is None:
            return None
        symbol = as_symbol(leaf)
        symbols[key_of_symbol(symbol)] = symbol
        return symbol

    def for_each(change: Callable[[Any], Any], leaf: Any) -> Any:
        is_composite = isinstance(leaf, tf.SparseTensor | tf.IndexedSlices)
        return tf.nest.map_structure(change, leaf, expand_composites=is_composite)

    layout = mapped(lambda leaf: for_each(note, leaf), results)

    def compute() -> Any:
        found = dict(zip(symbols, in_this_step(list(symbols.values())), strict=True))

        def twin_of(symbol: Any) -> Any:
            return None if symbol is None else found[key_of_symbol(symbol)]

        return mapped(lambda leaf: for_each(twin_of, leaf), layout)

    compute.__name__ = name
    return Step(compute, ())
