"""Cuts a traced computation down to a signature that takes any number of examples."""

import dataclasses
import functools
import gc
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from converters.serving.checking import EXPECTED, MODEL
from lockstep_common import op_kinds
from lockstep_common.tensors import Array
from tf2.faithful.program import serving
from tf2.faithful.program.copying import ops_behind


@dataclasses.dataclass
class Candidate:
    """Symbolic tensors by name, with the value that each input had in one call."""

    name: str
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    example: dict[str, Array]

    def cut_down(self, wanted: Any = None) -> "Candidate":
        """Leaves out summaries, whatever changes a variable or takes a batch, and unused inputs."""
        given = {tensor.ref() for tensor in self.inputs.values()}
        outputs = {
            name: tensor
            for name, tensor in self.outputs.items()
            if (wanted is None or name in wanted) and all(map(_serves, ops_behind([tensor], given)))
        }
        used = {t.ref() for op in ops_behind(outputs.values(), given) for t in op.inputs}
        used |= {tensor.ref() for tensor in outputs.values()}
        inputs = {name: tensor for name, tensor in self.inputs.items() if tensor.ref() in used}
        return Candidate(self.name, inputs, outputs, {name: self.example[name] for name in inputs})


def _serves(op: Any) -> bool:
    is_of_the_loop = "Summary" in op.type or op.type in op_kinds.READERS | op_kinds.PYTHON_CALLS
    return not is_of_the_loop and not op_kinds.writes_a_variable(op.type)


class Signature:
    """A scalar input, such as a rate of dropout, keeps the value that the program gave it."""

    def __init__(self, candidate: Candidate) -> None:
        self.example = {n: own for n, own in candidate.example.items() if np.ndim(own)}
        whole = serving.between(candidate.inputs, candidate.outputs)

        def compute(**given: Any) -> dict[str, tf.Tensor]:
            values = candidate.example | given
            return whole(
                *(tf.convert_to_tensor(values[n], t.dtype) for n, t in candidate.inputs.items())
            )

        self.results = _numpy(compute(**self.example))
        self.is_random = not _are_same(self.results, _numpy(compute(**self.example)))
        sizes = {len(own) for own in self.example.values()}
        rows = sizes.pop() if len(sizes) == 1 else None
        self.per_example = [n for n, own in self.results.items() if own.shape[:1] == (rows,)]
        shapes = {
            name: _shape_of(candidate.inputs[name], own) for name, own in self.example.items()
        }
        self.is_free = bool(rows) and self._takes_more_rows(compute, shapes)
        if rows and not self.is_free and len(self.per_example) == len(self.results):
            compute, self.is_free = functools.partial(_in_batches, compute, rows), True
            shapes = {name: [None, *shape[1:]] for name, shape in shapes.items()}
        self.shapes = shapes
        specs = {
            n: tf.TensorSpec(shape, candidate.inputs[n].dtype, n) for n, shape in shapes.items()
        }
        self.function = tf.function(compute, autograph=False).get_concrete_function(**specs)

    def _takes_more_rows(self, compute: Any, shapes: dict[str, Any]) -> bool:
        if any(shape[0] is not None for shape in shapes.values()):
            return False
        try:
            found = compute(
                **{name: np.concatenate([own, own[:1]]) for name, own in self.example.items()}
            )
        except tf.errors.InvalidArgumentError:
            return False
        return all(len(found[name]) == len(self.results[name]) + 1 for name in self.per_example)


def _shape_of(tensor: Any, example: Array) -> list[int | None]:
    return [None] * example.ndim if tensor.shape.rank is None else tensor.shape.as_list()


def _numpy(results: dict[str, Any]) -> dict[str, Array]:
    return {name: np.asarray(tensor.numpy()) for name, tensor in results.items()}


def _are_same(first: dict[str, Array], second: dict[str, Array]) -> bool:
    return all(first[name].tolist() == second[name].tolist() for name in first)


def _in_batches(compute: Any, rows: int, /, **given: tf.Tensor) -> dict[str, tf.Tensor]:
    """Serves a network whose batch size is fixed. The last batch is filled with the first rows."""
    count = tf.shape(next(iter(given.values())))[0]
    places = tf.reshape(tf.range(-(-count // rows) * rows) % count, [-1, rows])

    def one_batch(own: tf.Tensor) -> dict[str, tf.Tensor]:
        return compute(**{name: tf.gather(tensor, own) for name, tensor in given.items()})

    traced = tf.function(one_batch, autograph=False).get_concrete_function(
        tf.TensorSpec([rows], tf.int32)
    )
    kinds = {name: tensor.dtype for name, tensor in traced.structured_outputs.items()}
    found = tf.map_fn(traced, places, fn_output_signature=kinds)
    return {
        name: tf.reshape(own, tf.concat([[-1], tf.shape(own)[2:]], 0))[:count]
        for name, own in found.items()
    }


def write(candidates: list[Candidate], folder: Path) -> bool:
    """Leaves the model and what it must give in `folder`. Returns whether there is one."""
    cut = [own for own in (each.cut_down() for each in candidates) if _is_of_use(own)]
    signatures = {own.name: Signature(own) for own in cut}
    if not signatures:
        return False
    served = [own.cut_down(signatures[own.name].per_example) for own in reversed(cut)]
    default = min((own for own in served if own.outputs), key=_arrays_in, default=cut[-1])
    signatures[serving.DEFAULT] = Signature(default)
    kinds = tf.Variable | tf.saved_model.experimental.TrackableResource
    holders = [own for own in gc.get_objects() if issubclass(type(own), kinds)]
    serving.save(folder / MODEL, {name: own.function for name, own in signatures.items()}, holders)
    facts = ("shapes", "example", "results", "is_random", "is_free", "per_example")
    expected = {name: {fact: vars(own)[fact] for fact in facts} for name, own in signatures.items()}
    (folder / EXPECTED).write_bytes(pickle.dumps(expected))
    return True


def _is_of_use(candidate: Candidate) -> bool:
    """A scalar that needs no input, such as the learning rate, is no prediction."""
    return any(candidate.inputs or own.shape.rank != 0 for own in candidate.outputs.values())


def _arrays_in(candidate: Candidate) -> int:
    return sum(np.ndim(own) > 0 for own in candidate.example.values())
