"""Runs the code that was written, as one side of a comparison."""

import contextlib
import importlib
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from converters.compare.step.results import StepResult
from converters.compare.step.watch import Watch
from converters.generate.assembly import Assembly
from converters.generate.emit.trainer import Source
from converters.generate.ir.structure import Function, UnsupportedPattern
from converters.graphs.calls import Call
from converters.graphs.stateful import Draw
from converters.internals import checkpoint_keys, replacing_draws
from lockstep_common.optimizers import OPTIMIZERS
from lockstep_common.tensors import Array, Feed
from tf2.faithful.noise import Replay

_OWN_MODULES = ("train", "model", "faithful", "cpu_kernels")
_SPARING_ABSENT_ROWS = [kind for kind, spec in OPTIMIZERS.items() if spec.spares_absent_rows]


@contextlib.contextmanager
def imported(folder: Path) -> Iterator[Any]:
    """Yields a port's `train` module, and leaves the process's own modules of its names alone."""

    def take_out() -> dict[str, Any]:
        names = [name for name in sys.modules if name.partition(".")[0] in _OWN_MODULES]
        return {name: sys.modules.pop(name) for name in names}

    others, writes_nothing = take_out(), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield importlib.import_module("train")
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = writes_nothing
        take_out()
        sys.modules |= others


@contextlib.contextmanager
def rejections() -> Iterator[None]:
    """Takes TensorFlow's refusal of the code as unsupported. Other errors are the generator's."""
    try:
        yield
    except AttributeError as error:
        if error.name not in ("indices", "values", "dense_shape"):
            raise
        raise UnsupportedPattern(
            "a tape gives a dense gradient where the graph had a sparse one"
        ) from error
    except (tf.errors.OpError, ValueError, TypeError, LookupError, NotImplementedError) as error:
        if isinstance(error, KeyError | IndexError):  # Only a missing gradient is a lookup's.
            raise
        raise UnsupportedPattern(getattr(error, "message", str(error))) from error


class TrainerSide:
    def __init__(self, trainer: Any, assembly: Assembly, source: Source) -> None:
        self._trainer, self._assembly = trainer, assembly
        # These expressions are the generator's own, and hold no text from the graph.
        self.variables = {n: eval(code, {"self": trainer}) for n, code in source.variables.items()}
        self._optimizers = [eval(code, {"self": trainer}) for code in source.optimizers]
        self.offsets: Mapping[str, Array] = {}
        self._watch, self._replay = Watch(), Replay()

    def keys(self) -> dict[str, str]:
        """Returns each variable's key in the trainer's checkpoints."""
        found = {id(item): key for item, key in checkpoint_keys(self._trainer.checkpoint)}
        return {node: found[id(variable)] for node, variable in self.variables.items()}

    def value(self, node: str) -> Array:
        return self._as_tf1(node, self.variables[node].numpy())

    def write(self, state: Mapping[str, Array]) -> None:
        for node, variable in self.variables.items():
            variable.assign(np.reshape(state[node], variable.shape))

    def trace_step(self, call: Call, reference: StepResult) -> StepResult:
        taken = self.run(self._assembly.steps[call.step], call.feed, reference.draws)
        seen = {node: id(v) for node, v in self.variables.items() if id(v) in self._watch.applied}
        taken.applied = {
            n: self._as_tf1(n, self._watch.applied[key]) for n, key in seen.items()
        } or None
        taken.by_hand = set(reference.applied or ()) - seen.keys()
        taken.settings = {node: self._watch.settings[key] for node, key in seen.items()}
        # Batches in which every row occurs would not show this difference.
        for update in (u for u in call.step.updates if u.kind in _SPARING_ABSENT_ROWS):
            node = update.nodes["var"]
            if node in seen and self._watch.sparse[seen[node]] != ("indices" in update.inputs):
                raise UnsupportedPattern(
                    f"{update.kind} spared the rows of {node} that a batch does not look up, and "
                    "a tape does not tell which those are, as for a lookup inside a loop"
                )
        return taken

    def run(self, function: Function, feed: Feed, draws: list[Draw]) -> StepResult:
        self._watch.clear()
        self._replay.load((kind, values) for kind, _, values in draws)
        with replacing_draws(self._replay.instead_of), self._watch.optimizers(self._optimizers):
            method, arguments = (
                getattr(self._trainer, function.name),
                self.arguments(function, feed),
            )
            with rejections():
                results = method(**arguments)
        outputs = {tensor: np.asarray(results[key]) for tensor, key in function.outputs.items()}
        state = {node: self.value(node) for node in self.variables}
        unused = [draws[index] for index in self._replay.unused()]
        return StepResult(outputs, state, draws=unused, unmatched=self._replay.unmatched())

    def arguments(self, function: Function, feed: Feed) -> dict[str, Array]:
        tensors = (node.name for node in function.inputs())
        return {self._assembly.arguments[t]: feed[t] for t in tensors if t in feed}

    def _as_tf1(self, node: str, value: Array) -> Array:
        return np.reshape(value, self._assembly.task.graph.shape_of_variable(node))
