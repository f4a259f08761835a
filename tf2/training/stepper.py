"""A trainer as traces and comparisons drive it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from lockstep_common.checkpoints.record import Position
from lockstep_common.tensors import Array, Computed, Feed, TensorInfo
from tf2.checkpoints.name_map import layout_of
from tf2.internals import sums_in_fixed_order
from tf2.training.trainer import Trainer


class TrainerStepper:
    """Implements `lockstep_common.runs.stepper.Stepper` on one device."""

    def __init__(self, trainer: Trainer[Any]) -> None:
        self._trainer = trainer
        self._variables = trainer.name_map()
        compile_ = tf.function(input_signature=[trainer.batch_spec()], autograph=False)
        self._infer, self._step = compile_(trainer.infer), compile_(trainer.step)

    def layout(self) -> dict[str, TensorInfo]:
        return layout_of(self._variables)

    def read(self, name: str) -> Array:
        return np.asarray(self._variables[name].numpy())

    def write(self, name: str, value: Array) -> None:
        self._variables[name].assign(value)

    def feeds(self, position: Position) -> Iterator[Feed]:
        return map(_arrays, self._trainer.batches(position))

    def trace_inference(self, feed: Feed) -> Computed:
        return Computed(*map(_arrays, self._infer(dict(feed))))

    def trace_step(self, feed: Feed) -> Computed:
        with sums_in_fixed_order():
            return Computed(*map(_arrays, self._step(dict(feed))))

    def close(self) -> None:
        self._variables.clear()


def _arrays(tensors: Any) -> dict[str, Array]:
    return {name: _array(tf.convert_to_tensor(value)) for name, value in tensors.items()}


def _array(tensor: tf.Tensor) -> Array:
    return np.asarray(tf.cast(tensor, tf.float32) if tensor.dtype == tf.bfloat16 else tensor)
