"""Runs a migrated program for a few steps, or loads a port, to learn what it can serve."""

import ast
import inspect
import re
import sys
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from converters.generate.port_file import CAPTURE, FIGURES
from converters.serving.signatures import Candidate
from lockstep_common import op_kinds
from tf2.faithful.program.checkpoints import load
from tf2.faithful.program.copying import copied, ops_behind
from tf2.faithful.trainer.batches import read_arrays

_MOST_CALLS, _MOST_STEPS, _MOST_SECONDS = 300, 100, 30


class Gatherer:
    """A loop that trains is ended once it has evaluated something, or else after a few steps."""

    def __init__(self, faithful: Any, stop: Callable[[], Any]) -> None:
        self._package, self._stop = faithful.__name__, stop
        self.training_calls, self._calls, self._deadline = 0, 0, float("inf")
        self._candidates: dict[str, Candidate] = {}
        self._batches: dict[Any, Any] = {}
        self._saver: dict[str, Any] = {}
        self._estimator: Any = None
        self._keras: Any = None
        for name, hooks, hook in (
            ("steps", "interceptors", self._step),
            ("data", "substitutes", self._noted),
            ("checkpoints", "observers", self._note_saver),
            ("estimator", "observers", self._note_estimator),
        ):
            getattr(self._module(name), hooks, []).append(hook)

    def leaves_loop(self) -> bool:
        is_late = time.monotonic() > self._deadline - _MOST_SECONDS / 2
        return bool(self._candidates) or self.training_calls >= _MOST_STEPS or is_late

    def candidates(self, checkpoint: str) -> list[Candidate]:
        """Returns what the program computes without training, with this checkpoint's weights."""
        self._module("steps").interceptors[:] = [self._step_unlimited]
        if self._estimator:
            return [self._of_the_estimator(checkpoint)]
        if self._keras:
            steps, inputs = self._keras
            steps.model.load_weights(checkpoint)
            self._candidates.clear()
            steps.take("predict", (inputs, [], []))
            (found,) = self._candidates.values()
            names = dict(zip(found.inputs, steps.input_names, strict=True))
            return [
                Candidate(
                    "predict",
                    {names[name]: own for name, own in found.inputs.items()},
                    dict(zip(steps.output_names, found.outputs.values(), strict=True)),
                    {names[name]: own for name, own in found.example.items()},
                )
            ]
        if self._candidates:
            self._restore(checkpoint)
        return list(self._candidates.values())

    def _module(self, name: str) -> Any:
        return sys.modules.get(f"{self._package}.{name}")

    def _restore(self, checkpoint: str) -> None:
        """Takes the names that the program restores by, which may be those of averages."""
        graphs = (next(iter(own.outputs.values())).graph for own in self._candidates.values())
        used = {id(outer) for graph in graphs for outer, _ in graph.captures}
        stored = {id(each): name for name, each in self._saver.items()}
        weights = {
            stored.get(id(each)) or getattr(each, "stored_as", each.name[:-2]): each
            for each in self._weights
            if id(each.handle) in used and each not in self._locals
        }
        load(checkpoint, weights)

    def _note_saver(self, path: str, weights: dict[str, Any]) -> bool:
        self._saver = weights
        return False

    def _note_estimator(self, estimator: Any, features: Any) -> None:
        if not self._estimator:
            flat = tf.nest.flatten(features)
            with tf.init_scope():
                values = tf.function(lambda: copied(flat, {}), autograph=False)()
            example = tf.nest.pack_sequence_as(features, [own.numpy() for own in values])
            self._estimator = estimator, features, example

    def _of_the_estimator(self, checkpoint: str) -> Candidate:
        estimator, features, example = self._estimator
        named = features if isinstance(features, dict) else {"input": features}
        values = example if isinstance(features, dict) else {"input": example}

        def receive() -> Any:
            inputs = {
                name: tf.raw_ops.Placeholder(dtype=own.dtype, shape=[None, *own.shape[1:]])
                for name, own in named.items()
            }
            return dict(inputs) if isinstance(features, dict) else inputs["input"], inputs

        inputs, spec, _ = estimator.predicting(receive, checkpoint)
        found = spec.predictions
        outputs = found if isinstance(found, dict) else {"output": found}
        return Candidate("predict", inputs, outputs, {n: np.asarray(v) for n, v in values.items()})

    def _noted(self, tensors: list[Any]) -> list[Any]:
        def note(*values: Any) -> Any:
            self._batches.update(zip((own.ref() for own in passed), values, strict=True))
            return values

        if any(tensor.dtype == tf.variant for tensor in tensors):
            return tensors
        kinds = [tensor.dtype for tensor in tensors]
        made = tf.nest.flatten(tf.numpy_function(note, tensors, kinds))
        passed = [tf.ensure_shape(new, old.shape) for new, old in zip(made, tensors, strict=True)]
        return passed

    def _step(self, step: Any, given: dict[str, Any], run: Callable[[], Any]) -> Any:
        self._calls, self._deadline = (
            self._calls + 1,
            min(self._deadline, time.monotonic() + _MOST_SECONDS),
        )
        if self._candidates and (self._calls > _MOST_CALLS or time.monotonic() > self._deadline):
            self._stop()
        return self._step_unlimited(step, given, run)

    def _step_unlimited(self, step: Any, given: dict[str, Any], run: Callable[[], Any]) -> Any:
        results, trace = run(), step.latest
        graph, parts = trace.function.graph, step.parts_of(given)
        if steps := vars(step).get("of_keras"):
            self._keras = steps, given["x"]
        trained = {id(each.handle) for each in trace.store.weights.values() if each.trainable}
        inner = {inner.ref() for outer, inner in graph.captures if id(outer) in trained}
        writes = (op for op in graph.get_operations() if op_kinds.writes_a_variable(op.type))
        step.is_last = any(op.inputs[0].ref() in inner for op in writes)
        self.training_calls += step.is_last
        if not step.is_last and (found := self._candidate(step, parts, graph)).outputs:
            self._candidates[found.name] = found
            self._weights = list(trace.store.weights.values())
            self._locals = [entry.value for entry in trace.store.collections["local_variables"]]
        return results

    def _candidate(self, step: Any, parts: dict[Any, Any], graph: Any) -> Candidate:
        """Leaves out the results that need a sparse input, which a signature cannot take."""
        inputs, example, sparse, tensors = {}, {}, set(), iter(graph.inputs)
        for path, (spec, value) in parts.items():
            if isinstance(spec, tf.SparseTensorSpec):
                sparse |= {next(tensors).op for _ in ("indices", "values", "shape")}
                continue
            name = re.sub(r"\W", "_", "_".join(map(str, path)))
            inputs[name], example[name] = (
                next(tensors),
                np.asarray(value, spec.dtype.as_numpy_dtype),
            )
        taken = (t for op in graph.get_operations() for t in op.outputs)
        for tensor in (tensor for tensor in taken if tensor.op.type == "EnsureShape"):
            if (value := self._batches.get(self._original(step, tensor))) is not None:
                name = f"batch_{len(inputs)}"
                inputs[name], example[name] = tensor, np.asarray(value)
        results = [own for own in graph.structured_outputs if isinstance(own, tf.Tensor)]
        sources = [own.op.inputs[0] for own in results]  # A trace's outputs wait for its effects.
        named = zip(_names_of_results(step, len(results)), sources, strict=True)
        outputs = {name: own for name, own in named if sparse.isdisjoint(ops_behind([own]))}
        return Candidate(step.function.__name__, inputs, outputs, example)

    def _original(self, step: Any, tensor: Any) -> Any:
        """A step that was cut down has copies of the tensors that it first had."""
        whole = getattr(step.latest.function, "whole", step.latest.function).graph
        return whole.get_tensor_by_name(tensor.name).ref()


def _names_of_results(step: Any, count: int) -> list[str]:
    """Names them as the step's last line does."""
    value = _returned_by(step.function)
    parts = value.keys if isinstance(value, ast.Dict) else getattr(value, "elts", [value])
    names = [
        re.sub(r"\W+", "_", ast.unparse(part).removeprefix("self.")).strip("_")
        for part in parts
        if part
    ]
    layouts = step.latest.layout[0] if isinstance(value, ast.Tuple) else []
    if len(layouts) == len(names):  # A result may have parts, as a cell's state does.
        sizes = [sum(map(bool, tf.nest.flatten(own))) for own in layouts]
        names = [
            f"{name}_{part}" if size > 1 else name
            for name, size in zip(names, sizes, strict=True)
            for part in range(size)
        ]
    is_usable = len(set(names)) == count and not isinstance(value, ast.Call)
    return names if is_usable else [f"output_{number}" for number in range(count)]


def _returned_by(function: Any) -> Any:
    """Returns the expression of its last line, or that of the part which this calls."""
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    value = getattr(definition.body[-1], "value", None)
    if not isinstance(value, ast.Call):
        return value
    name, seen = ast.unparse(value.func), inspect.getclosurevars(function)
    owner = getattr(function, "__self__", None)
    part = {**seen.globals, **seen.nonlocals}.get(name)
    part = part or getattr(owner, name.removeprefix("self."), None)
    return _returned_by(part.function) if part and hasattr(part, "builds") else value


def candidates_of_port(trainer: Any, folder: Path) -> list[Candidate]:
    if not hasattr(trainer, "predict"):
        return []
    graph = trainer.predict.get_concrete_function().graph
    names = list(inspect.signature(type(trainer).predict.python_function).parameters)[1:]
    inputs = dict(zip(names, graph.inputs, strict=False))
    figures = (
        read_arrays(folder / CAPTURE / FIGURES) if (folder / CAPTURE / FIGURES).exists() else {}
    )
    example = {
        name: figures.get(f"predict/input/{name}", _made_up(own)) for name, own in inputs.items()
    }
    return [Candidate("predict", inputs, dict(graph.structured_outputs), example)]


def _made_up(tensor: Any) -> Any:
    shape = [size or 2 for size in tensor.shape.as_list()] if tensor.shape.rank else []
    return tf.zeros(shape, tensor.dtype).numpy()
