"""Horovod for one process, in which every exchange gives back what it was given."""

import os
from types import SimpleNamespace
from typing import Any

import tensorflow.compat.v1 as tf

Compression = SimpleNamespace(none=None, fp16=None)


def init(comm: Any = None) -> None:
    names = ("HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
    if any(int(os.environ.get(name, "1")) > 1 for name in names):
        raise RuntimeError("`lockstep run` supplies Horovod for one process. Start only one.")


def size() -> int:
    return 1


def rank() -> int:
    return 0


def shutdown() -> None:
    pass


def DistributedOptimizer(optimizer: Any, *_: Any, compression: Any = None, **__: Any) -> Any:
    return optimizer


def allreduce(tensor: Any, *_: Any, **__: Any) -> Any:
    return tensor


def broadcast_global_variables(root_rank: int) -> Any:
    return tf.no_op()


def BroadcastGlobalVariablesHook(root_rank: int, device: str = "") -> Any:
    return tf.train.SessionRunHook()


def _idle_callback(*_: Any, **__: Any) -> Any:
    return tf.keras.callbacks.Callback()


local_size, local_rank = size, rank
DistributedGradientTape, allgather, broadcast = DistributedOptimizer, allreduce, allreduce
callbacks = SimpleNamespace(
    BroadcastGlobalVariablesCallback=_idle_callback, MetricAverageCallback=_idle_callback
)
